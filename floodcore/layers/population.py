"""Population layers: selection of the bands and files that sum to the total, and unit inference."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np
from affine import Affine

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.geo.window import PixelWindow
from floodcore.io import drivers, files
from floodcore.io.vector import reader
from floodcore.io.vector.features import normalize_name
from floodcore.layers import demographics, population_resampling
from floodcore.layers.census import CensusLayer, open_census
from floodcore.layers.config import Layers, PopulationUnits
from floodcore.layers.counts import FeatureCount
from floodcore.layers.providers import population
from floodcore.layers.raster import LayerRaster, compute_covering_windows, open_intersecting_rasters
from floodcore.messages.catalog import Message
from floodcore.types import Array, Paths

UNIT_AREAS_M2 = {"density": 1e6, "per_hectare": 1e4}
UNIT_ARCSECONDS = {"per_1_arcsec": 1, "per_3_arcsec": 3, "per_30_arcsec": 30}
MAX_FINE_CELL_SIZE_M = 35  # no published count product below this cell size is smooth
SAMPLE_SIZE_PX = 512
# For an area of 10 km². Only central Dhaka, Mumbai and Manila approach it, and larger areas are less dense.
MAX_PLAUSIBLE_DENSITY_PER_KM2 = 60_000


class PopulationBand(NamedTuple):
    raster: LayerRaster
    number: int

    @property
    def description(self) -> str:
        return self.raster.descriptions[self.number - 1] or ""

    @property
    def label(self) -> str:
        """The band description or file name that identifies the demographic group."""
        has_band_label = self.raster.count > 1 or population.parse_demographic_group(self.description)
        return self.description if has_band_label and self.description else self.raster.file.stem

    @property
    def declared_units(self) -> PopulationUnits | None:
        tags = self.raster.tags | self.raster.band_tags[self.number - 1]
        declared_units = [value for key, value in tags.items() if key.lower() in ("unit", "units", "long_name")]
        unit_tags = [self.raster.units[self.number - 1] or "", *declared_units]
        if units := next(filter(None, map(population.parse_population_units, unit_tags)), None):
            return units
        names = (self.description, self.raster.file.stem)
        is_count = any(re.fullmatch(population.COUNT_UNIT_PATTERN, normalize_name(tag)) for tag in unit_tags)
        return next(filter(None, map(population.parse_population_units, names)), "people" if is_count else None)

    @property
    def is_unit_known(self) -> bool:
        """Whether the unit is declared or implied. Data by age or sex are always published as counts."""
        names = (self.description, self.raster.file.stem)
        is_count_product = any(re.search(population.COUNT_PRODUCT_PATTERN, normalize_name(name)) for name in names)
        return bool(self.declared_units or is_count_product or population.parse_demographic_group(self.label))

    def read(self, window: PixelWindow) -> Array:
        values = self.raster.read_values(window, index=self.number)
        return np.where(np.isfinite(values) & (values > 0), values, 0).astype(float)


@dataclass(frozen=True)
class PopulationTile:
    """Bands on one grid whose sum is the total population."""

    bands: list[PopulationBand]
    units: PopulationUnits
    is_unit_assumed: bool = False

    @property
    def raster(self) -> LayerRaster:
        return self.bands[0].raster

    @property
    def grid(self) -> Grid:
        return self.raster.grid

    def read_values(self, window: PixelWindow) -> Array:
        return np.asarray(sum(band.read(window) for band in self.bands))

    def read_counts(self, window: PixelWindow) -> Array:
        """Return the population of each cell of `window`, converted from `units`."""
        if self.units == "people":
            return self.read_values(window)
        rows = np.arange(window.top, window.bottom)
        cols = np.full(len(rows), (window.left + window.right) / 2)
        if self.units in UNIT_AREAS_M2:
            unit_m2 = np.full(len(rows), UNIT_AREAS_M2[self.units])
        else:
            source_grid = Grid(LONLAT_CRS, Affine.scale(UNIT_ARCSECONDS[self.units] / 3600), 1, 1)
            unit_m2 = source_grid.compute_pixel_area_m2(
                *source_grid.to_pixels(*self.grid.to_lonlat(cols, rows + 0.5), LONLAT_CRS)
            )
        units_in_cell = np.nan_to_num(self.grid.compute_pixel_area_m2(cols, rows) / unit_m2)
        return np.asarray(self.read_values(window) * units_in_cell[:, None])

    def select_sample_window(self, grid: Grid) -> PixelWindow:
        """Return the sample window under `grid` that has the most populated cells."""
        covering_windows = [
            covering_window.pad(64) & self.grid.window for covering_window in compute_covering_windows(self.grid, grid)
        ]
        windows = [
            window
            for covering_window in covering_windows
            for window in covering_window.sample_windows(SAMPLE_SIZE_PX, 3)
        ]
        return max(windows, key=lambda window: np.count_nonzero(self.bands[0].read(window)))


@dataclass(frozen=True)
class PopulationLayer:
    name: str
    tiles: list[PopulationTile]
    warnings: list[Message]
    is_confirmed: bool  # the user specified the units, or the source is polygons
    census: CensusLayer | None = None  # instead of `tiles`

    @property
    def feature_count(self) -> FeatureCount | None:
        """The polygon counts of a census, or None for rasters."""
        return self.census.feature_count if self.census else None

    def check_plausible_density(self, total: float, area_km2: float) -> None:
        max_density = MAX_PLAUSIBLE_DENSITY_PER_KM2 * (10 / max(area_km2, 1)) ** 0.25
        if not self.is_confirmed and total > max_density * area_km2:
            raise AmbiguousInputError("population_not_credible", self.name, people=total, km2=area_km2)


def _is_mask(band: PopulationBand, sample: Array) -> bool:
    is_flat = set(np.unique(sample).tolist()) <= {0, 255} and not band.description
    return (
        band.number in band.raster.alpha_indexes or band.number > 1 and (is_flat or band.description.lower() == "mask")
    )


def _select_bands(raster: LayerRaster, selected_bands: tuple[int, ...]) -> list[PopulationBand]:
    """Return `selected_bands`, else the total band of `raster`, else its bands by age and sex."""
    bands = [PopulationBand(raster, number) for number in range(1, raster.count + 1)]
    band_listing = ", ".join(f"{band.number} {band.description}".strip() for band in bands[:12])
    if selected_bands:
        if not all(1 <= number <= raster.count for number in selected_bands):
            raise InputError("no_such_population_band", raster.file.name, bands=band_listing)
        return [PopulationBand(raster, number) for number in dict.fromkeys(selected_bands)]
    if raster.count > 1:
        bands = [band for band, sample in zip(bands, raster.sample_values(), strict=True) if not _is_mask(band, sample)]
    totals = [band for band in bands if population.is_total_population(band.description)]
    if len(totals) == 1:
        return totals
    if len(bands) > 1 and not all(population.parse_demographic_group(band.description) for band in bands):
        raise AmbiguousInputError("population_bands_unclear", raster.file.name, bands=band_listing)
    return bands


def _group_bands(
    rasters: list[LayerRaster], selected_bands: tuple[int, ...], subject: str
) -> tuple[list[list[PopulationBand]], list[Message]]:
    """Return each set of bands of `rasters`, which share a grid, that sums to the population, and any warnings."""
    if selected_bands:
        return [_select_bands(raster, selected_bands) for raster in rasters], []
    bands = [band for raster in rasters for band in _select_bands(raster, ())]
    demographic_bands = [(group, band) for band in bands if (group := population.parse_demographic_group(band.label))]
    other_bands = [band for band in bands if not population.parse_demographic_group(band.label)]
    if not demographic_bands or (
        other_bands and all(population.is_total_population(band.label) for band in other_bands)
    ):
        return [[band] for band in other_bands], []
    selection = demographics.select_disjoint_groups([group for group, _ in demographic_bands])
    if other_bands or not selection:
        raise AmbiguousInputError("population_groups_overlap", subject)
    groups, is_complete = selection
    summed_bands = [band for group, band in demographic_bands if group in groups]
    labels = ", ".join(band.label for band in summed_bands[:4]) + ", …" * (len(summed_bands) > 4)
    return [summed_bands], [] if is_complete else [Message("population_partial", groups=labels)]


def _build_tile(bands: list[PopulationBand], grid: Grid) -> PopulationTile:
    """Return a tile in the declared units of `bands`. Raise `AmbiguousInputError` if counts appear resampled."""
    declared_units = {band.declared_units or "people" for band in bands}
    tile = PopulationTile(bands, min(declared_units))
    name = tile.raster.file.name
    if len(declared_units) > 1:
        raise AmbiguousInputError("population_groups_overlap", name)
    window = tile.select_sample_window(grid)
    with np.errstate(invalid="ignore"):  # the border of a global grid has no valid coordinates
        cell_m = tile.grid.crop(window).pixel_m
    is_one_arcsecond = np.isclose(abs(tile.grid.transform.a), 1 / 3600, rtol=1e-3)
    if tile.units == "density" and is_one_arcsecond and not tile.raster.units[0]:
        raise AmbiguousInputError("population_density_in_name_only", name)
    if tile.units == "people":
        values = bands[0].read(window)
        if population_resampling.is_repeated(values) or (
            cell_m < MAX_FINE_CELL_SIZE_M and population_resampling.is_interpolated(values)
        ):
            raise AmbiguousInputError("population_resampled", name, cell_m=cell_m)
    is_one_km2 = abs(cell_m - 1000) < 10  # a count and a density are then equal
    return replace(tile, is_unit_assumed=not (is_one_km2 or all(band.is_unit_known for band in bands)))


def _check_agreement(first: PopulationTile, second: PopulationTile, grid: Grid) -> None:
    """Raise if two tiles overlap with different counts. Tiles of adjacent countries overlap only in empty cells."""
    covering_windows = [
        overlap_window & first.grid.compute_window(second.grid).pad(-1)
        for overlap_window in compute_covering_windows(first.grid, grid)
    ]
    for window in (
        window
        for overlap_window in covering_windows
        if overlap_window.size
        for window in overlap_window.sample_windows(SAMPLE_SIZE_PX, 2)
    ):
        rows, cols = np.mgrid[window.top : window.bottom, window.left : window.right] + 0.5
        cols, rows = np.floor(second.grid.to_pixels(*first.grid.to_world(cols, rows), first.grid.crs))
        second_window = PixelWindow.from_points(cols, rows).pad(1) & second.grid.window
        is_inside = (
            (rows >= second_window.top)
            & (rows < second_window.bottom)
            & (cols >= second_window.left)
            & (cols < second_window.right)
        )
        if not is_inside.any():
            continue
        first_counts = first.read_counts(window)[is_inside]
        second_counts = second.read_counts(second_window)[
            rows[is_inside].astype(int) - second_window.top, cols[is_inside].astype(int) - second_window.left
        ]
        is_different = (first_counts > 0) & (second_counts > 0) & ~np.isclose(first_counts, second_counts, rtol=1e-3)
        if np.count_nonzero(is_different) > 0.25 * np.count_nonzero(first_counts + second_counts):
            raise AmbiguousInputError("population_conflict", second.raster.file.name)


def _is_vector_layer(paths: Paths) -> bool:
    """Return whether `paths` has vector files and no raster. A raster download may include a vector tile index."""
    inputs = files.collect_files(paths)
    has_raster = any(drivers.is_raster_layer(file) and file.suffix not in reader.AUXILIARY_SUFFIXES for file in inputs)
    return not has_raster and any(map(reader.is_vector, inputs))


def open_population(layers: Layers, grid: Grid) -> PopulationLayer:
    """Open `layers.population`, which is rasters or polygons with a count."""
    paths, units = layers.population or (), layers.population_units
    if units and units not in get_args(PopulationUnits):
        raise InputError(
            "unknown_layer_units", f"population units {units}", choices=", ".join(get_args(PopulationUnits))
        )
    name = files.describe_paths(paths)
    if _is_vector_layer(paths):
        census = open_census(paths, grid, layers.population_column, units)
        return PopulationLayer(name, [], census.warnings, True, census)
    rasters = open_intersecting_rasters(paths, grid)
    rasters_by_grid = defaultdict(list)
    for raster in rasters:
        rasters_by_grid[raster.grid].append(raster)
    tiles = []
    warnings: list[Message] = []
    for grid_rasters in rasters_by_grid.values():
        band_groups, group_warnings = _group_bands(grid_rasters, layers.population_bands, name)
        tiles += [
            PopulationTile(summed_bands, units) if units else _build_tile(summed_bands, grid)
            for summed_bands in band_groups
        ]
        warnings += group_warnings
    if any(tile.is_unit_assumed for tile in tiles):
        warnings.append(Message("population_units_assumed", subject=name))
    finest_first = sorted(
        tiles,
        key=lambda tile: -sum(covering_window.size for covering_window in compute_covering_windows(tile.grid, grid)),
    )
    for first, second in itertools.combinations(finest_first, 2):
        _check_agreement(first, second, grid)
    return PopulationLayer(name, tiles, list(dict.fromkeys(warnings)), units is not None)
