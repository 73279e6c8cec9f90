"""Population rasters: units, bands, demographic groups and overlapping tiles."""

import json

import numpy as np
import pytest
from affine import Affine
from scipy import ndimage

import floodcore
from floodcore.cli.main import run_command
from tests.support.layers import (
    compute_mapped_total,
    get_impact_error_code,
    get_warning_codes,
)
from tests.support.scenes import UTM, write_image, write_pair

MAP_KM2 = 12.6
HECTARE_GEOREFERENCE = UTM | {"transform": UTM["transform"] @ Affine.scale(10)}
COUNTS = np.random.default_rng(0).gamma(2, 2, (30, 42)).astype("float32")


def make_lonlat_georeference(step):
    """Return the georeference of a longitude-latitude grid of `step` degrees that starts north-west of the map."""
    return {"crs": "EPSG:4326", "transform": Affine(step, 0, 43.87, 0, -step, 36.25)}


@pytest.mark.parametrize(
    ("name", "band", "value", "step"),
    [
        ("irq_pd_2020_1km", None, 500, 1 / 120),
        ("PopulationDensity", None, 500, 1 / 1200),
        ("gpw_v4_population_density_rev11_2020_30_min", None, 500, 1 / 2),
        ("export", "population_density", 500, 1 / 24),
        ("export", "people per km2", 500, 1 / 120),
        ("IRQ_pph_v2b_2020", None, 5, 1 / 1200),
    ],
)
def test_open_population_converts_declared_density(result, tmp_path, name, band, value, step):
    path = write_image(
        tmp_path / f"{name}.tif",
        np.full((99, 99), value, "float32"),
        band and (band,),
        georeference=make_lonlat_georeference(step),
    )
    assert compute_mapped_total(result, "people", population=path) == pytest.approx(500 * MAP_KM2, 0.005)


@pytest.fixture
def implausible_population(tmp_path):
    return write_image(tmp_path / "people.tif", np.full((30, 42), 900, "float32"), georeference=HECTARE_GEOREFERENCE)


def test_impact_rejects_implausible_population(result, implausible_population):
    assert get_impact_error_code(result, population=implausible_population) == "population_not_credible"


def test_impact_accepts_implausible_population_with_units(result, implausible_population):
    assert compute_mapped_total(
        result, "people", population=implausible_population, population_units="people"
    ) == pytest.approx(900 * 30 * 42)


def test_impact_command_population_units(result, implausible_population, capsys):
    options = ["--population", str(implausible_population), "--population-units", "density", "--json"]
    assert run_command(["impact", str(result.folder), *options]) == 0
    assert json.loads(capsys.readouterr().out)["totals"]["people"]["mapped"] == pytest.approx(900 * MAP_KM2, 0.005)


@pytest.mark.parametrize("order", [0, 1, 3], ids=["nearest", "bilinear", "cubic"])
def test_open_population_resampled_counts_require_units(result, tmp_path, order):
    path = write_image(
        tmp_path / "people.tif", ndimage.zoom(COUNTS / 10, 10, order=order, grid_mode=True, mode="nearest")
    )
    assert get_impact_error_code(result, population=path) == "population_resampled"
    total = compute_mapped_total(result, "people", population=path, population_units="per_hectare")
    assert total == pytest.approx(COUNTS.sum() / 10, 0.01)


def test_open_population_three_arcsecond_units(result, tmp_path):
    original = write_image(
        tmp_path / "a.tif", np.full((99, 99), 4, "float32"), georeference=make_lonlat_georeference(1 / 1200)
    )
    resampled = write_image(tmp_path / "b.tif", np.full((300, 420), 4, "float32"))
    total = compute_mapped_total(result, "people", population=resampled, population_units="per_3_arcsec")
    assert total == pytest.approx(compute_mapped_total(result, "people", population=original), 0.005)


def test_open_population_uniform_counts_on_buildings(result, tmp_path):
    is_built = np.random.default_rng(0).random((100, 140)) < 0.3
    values = np.where(is_built, 1.5 + np.arange(140) // 20, np.nan)
    path = write_image(
        tmp_path / "irq_general_2020.tif", values, georeference=UTM | {"transform": UTM["transform"] @ Affine.scale(3)}
    )
    assert compute_mapped_total(result, "people", population=path) == pytest.approx(np.nansum(values))


AGES = (0, 1, *range(5, 65, 5))
GROUPS = {
    "ages and sexes": {f"irq_{sex}_{age}_2020": 1 / 28 for sex in "fm" for age in AGES},
    "with their totals": {"irq_T_F_2025": 0.5, "irq_T_M_2025": 0.5, "irq_f_00_2025": 0.1, "irq_t_00_2025": 0.2},
    "with everyone": {"irq_general_2020": 1, "irq_women_2020": 0.5, "irq_youth_15_24_2020": 0.2},
    "sexes and others": {"men": 0.5, "women": 0.5, "children_under_five": 0.1, "women_of_reproductive_age_15_49": 0.3},
    "ranges": {"age_0_14": 0.3, "age_15_64": 0.6, "age_65_plus": 0.1},
}


@pytest.mark.parametrize("form", ["files", "bands"])
@pytest.mark.parametrize("groups", GROUPS)
def test_open_population_sums_disjoint_groups(result, tmp_path, groups, form):
    fractions = GROUPS[groups]
    if form == "bands":
        write_image(
            tmp_path / "all.tif",
            np.stack([COUNTS * fraction for fraction in fractions.values()]),
            tuple(fractions),
            georeference=HECTARE_GEOREFERENCE,
        )
    for name, fraction in fractions.items() if form == "files" else ():
        write_image(tmp_path / f"{name}.tif", COUNTS * fraction, georeference=HECTARE_GEOREFERENCE)
    assert compute_mapped_total(result, "people", population=tmp_path) == pytest.approx(COUNTS.sum(), 1e-5)
    assert get_warning_codes(result, population=tmp_path) == []


def test_open_population_warns_of_partial_groups(result, tmp_path):
    path = write_image(tmp_path / "women_2020.tif", COUNTS, georeference=HECTARE_GEOREFERENCE)
    assert get_warning_codes(result, population=path) == ["population_partial"]


@pytest.mark.parametrize("other_name", ["under_five", "women_2021"])
def test_open_population_rejects_overlapping_groups(result, tmp_path, other_name):
    paths = [
        write_image(tmp_path / f"{name}.tif", COUNTS, georeference=HECTARE_GEOREFERENCE)
        for name in ("women_2020", other_name)
    ]
    assert get_impact_error_code(result, population=paths) == "population_groups_overlap"


@pytest.fixture
def two_band_population(tmp_path):
    return write_image(
        tmp_path / "people.tif", np.stack([COUNTS, 2 * COUNTS]), ("2015", "2020"), georeference=HECTARE_GEOREFERENCE
    )


@pytest.mark.parametrize(("bands", "expected"), [((), "population_bands_unclear"), ((3,), "no_such_population_band")])
def test_open_population_invalid_bands(result, two_band_population, bands, expected):
    assert get_impact_error_code(result, population=two_band_population, population_bands=bands) == expected


@pytest.mark.parametrize(("bands", "factor"), [((2,), 2), ((1, 2), 3)])
def test_open_population_selected_bands(result, two_band_population, bands, factor):
    assert compute_mapped_total(
        result, "people", population=two_band_population, population_bands=bands
    ) == pytest.approx(factor * COUNTS.sum())


def test_open_population_rejects_two_years(result, tmp_path):
    villages = np.where(COUNTS > 10, COUNTS, 0)
    years = [
        write_image(tmp_path / f"{year}.tif", villages * year, georeference=HECTARE_GEOREFERENCE) for year in (1, 2)
    ]
    assert get_impact_error_code(result, population=years) == "population_conflict"


def test_open_population_sums_adjacent_countries(result, tmp_path):
    west = np.arange(42) < 20
    countries = [
        write_image(tmp_path / f"{n}.tif", COUNTS * mask, georeference=HECTARE_GEOREFERENCE)
        for n, mask in (("a", west), ("b", ~west))
    ]
    assert compute_mapped_total(result, "people", population=countries) == pytest.approx(COUNTS.sum())


@pytest.mark.parametrize(
    ("crs", "transform", "shape", "cell_km2"),
    [
        ("EPSG:4326", Affine(1 / 120, 0, -180, 0, -1 / 120, -16.9), (40, 43200), 0.8184),
        ("ESRI:54009", Affine(1000, 0, -18_041_000, 0, -1000, -2_070_000), (60, 36082), 1),
    ],
    ids=["degrees", "Mollweide"],
)
def test_resample_population_across_antimeridian(flood, tmp_path, crs, transform, shape, cell_km2):
    fiji = {"crs": "EPSG:32760", "transform": Affine(10, 0, 817_400, 0, -10, 8_118_000)}
    paths = write_pair(tmp_path, flood, fiji)
    result = floodcore.detect(paths["pre"], paths["post"], tmp_path / "run", "otsu")
    west, _, east, _ = result.grid.lonlat_bounds
    assert east - west < 1 and (west < 180 < east or west < -180 < east)
    world = write_image(
        tmp_path / "world.tif", np.full(shape, 100, "uint8"), georeference={"crs": crs, "transform": transform}
    )
    assert compute_mapped_total(result, "people", population=world) == pytest.approx(100 * MAP_KM2 / cell_km2, 0.01)
