"""The real files that the bundled weights are trained on, and their validation split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio

from floodcore.datasets import layouts
from floodcore.datasets.canoas import read_tile
from floodcore.datasets.test_sets import WATER_CHIPS
from floodcore.errors import InputError
from floodcore.geo.grid import allow_missing_georeference
from floodcore.sar.chip import UNLABELLED, LabeledChip, create_grayscale_chip
from floodcore.sar.units import to_db
from floodcore.simulation.sources import UNCERTAIN_LABEL, SimulationAssets, SiteTimeSeries
from floodcore.simulation.textures import apply_gaussian_blur
from floodcore.types import Array

VALIDATION_TILE_INTERVAL = 12  # every 12th training tile of OMBRIA is used for validation
VALIDATION_SITES = (
    "california-292321-IW1",
    "california-292322-IW2",
    "aguasclaras",
    "coast-9",
    "porto-alegre tile_5_2",
    "averaged 958",
    "averaged north_america225",
)
REGIONAL_VALIDATION_SITES = (
    *VALIDATION_SITES,
    "India_1018327",
    "India_399883",
    "Paraguay_868895",
    "Sri-Lanka_649970",
    "USA_67102",
    "Lima_0503",
)
URBAN_SITES = ("Lima", "aguasclaras", "rennes", "valencia")
SEA_SITE_SUFFIXES = ("IW1", "coast-6")
COASTAL_SITE_KEYWORDS = ("coast", "hongkong", "brasilia", "north_america")  # sites whose always-dark pixels are water


def _read_raster(path: Path) -> Array:
    with allow_missing_georeference(), rasterio.open(path) as source:
        return source.read()[:2].astype("float32")


def _create_site(
    name: str, dates_db: list[Array], weight: float, is_averaged: bool = False, is_coarse: bool = False
) -> SiteTimeSeries:
    """Return a site with water labelled from the mean of `dates_db`. Pixels dark on only some dates are uncertain."""
    stack = np.clip(np.nan_to_num(np.stack(dates_db), nan=-15), -40, 20)
    smooth = np.stack([apply_gaussian_blur(date[0], 2) for date in stack])
    water = np.where(smooth.min(0) < -18.5, UNCERTAIN_LABEL, 0)
    if any(keyword in name for keyword in COASTAL_SITE_KEYWORDS):
        water[apply_gaussian_blur(smooth.mean(0), 2) < -18] = 1
    if name.endswith(SEA_SITE_SUFFIXES):
        water[:] = 1
    return SiteTimeSeries(name, stack, water.astype("float32"), is_averaged, is_coarse, weight)


def _iter_dry_series(directory: Path) -> Iterator[SiteTimeSeries]:
    """Yield the flood-free time series in `directory`, decoding each source's encoding to dB."""
    for site_directory in sorted(directory.glob("california-*")):
        paths = [(vv, vv.with_name(vv.name.replace("_VV", "_VH"))) for vv in sorted(site_directory.glob("*_VV.tif"))]
        dates = [to_db(np.maximum(np.concatenate([_read_raster(vv), _read_raster(vh)]), 1e-4)) for vv, vh in paths]
        yield _create_site(
            site_directory.name, dates, 1.5 if site_directory.name.endswith(SEA_SITE_SUFFIXES) else 4, is_coarse=True
        )
    for site_directory in sorted(directory.glob("coast-*")):
        yield _create_site(
            site_directory.name, [_read_raster(path) for path in sorted(site_directory.glob("*.tif"))], 1.5
        )
    cities = defaultdict(list)
    for path in sorted(directory.glob("cities/*.tif")):
        cities[path.name.split("_")[1]].append(_read_raster(path) * 30 - 25)
    for name, dates in cities.items():
        yield _create_site(name, dates, len(dates), is_averaged=True)
    for before in sorted(directory.glob("porto-alegre/before/*.png")):
        dates = [read_tile(path) for path in (before, before.parents[1] / "after" / before.name)]
        yield _create_site(f"porto-alegre {before.stem}", dates, 4)


def _load_chip_site(path: Path, scale: float = 1, offset: float = 0) -> SiteTimeSeries:
    backscatter_db = np.clip(np.nan_to_num(_read_raster(path) * scale + offset, nan=-15), -40, 20)
    water = np.where(apply_gaussian_blur(backscatter_db[1], 2) < -21.5, UNCERTAIN_LABEL, 0)
    label_path = path.with_name(path.name.replace("S1Hand", "LabelHand"))
    if label_path != path and label_path.exists():
        label = _read_raster(label_path)[0]
        water = np.where(label < 0, water, label)
    weight = 3 if 0.02 < np.mean(water == 1) < 0.9 else 0.8  # real floodwater is scarce
    return SiteTimeSeries(
        path.stem.removesuffix("_S1Hand"), backscatter_db[None], water.astype("float32"), weight=weight
    )


def _iter_sites(data_directory: Path) -> Iterator[SiteTimeSeries]:
    yield from _iter_dry_series(data_directory / "dry/train")
    for vv in sorted(data_directory.glob("land-averaged/*_vv.tif")):
        power = np.concatenate([_read_raster(vv), _read_raster(vv.with_name(vv.name.replace("_vv", "_vh")))])
        name = f"averaged {vv.stem.removesuffix('_snippet_vv')}"
        yield _create_site(name, [to_db(np.maximum(power, 1e-4))], 0.3 if "america" in name else 1, is_averaged=True)
    for path in sorted(data_directory.glob("land/*.tif")) + sorted(data_directory.glob("sen1floods11/*_S1Hand.tif")):
        if not path.name.startswith(WATER_CHIPS):
            yield _load_chip_site(path)


def _load_ombria_tiles(data_directory: Path, is_validation: bool) -> list[list[Array]]:
    role_paths = [
        sorted((data_directory / "ombria/train" / name).glob("*.png")) for name in ("BEFORE", "AFTER", "MASK")
    ]
    if not role_paths[0]:
        raise InputError("no_training_data", data_directory)
    return [
        [np.asarray(cv2.imdecode(np.fromfile(path, "uint8"), cv2.IMREAD_GRAYSCALE)) for path in tile]
        for index, tile in enumerate(zip(*role_paths, strict=True))
        if (index % VALIDATION_TILE_INTERVAL == 0) == is_validation
    ]


def load_simulation_assets(data_directory: Path, is_validation: bool) -> SimulationAssets:
    """Load the simulator's training or validation assets, which are split by site and by tile."""
    tiles = _load_ombria_tiles(data_directory, is_validation)
    return SimulationAssets(
        sites=[site for site in _iter_sites(data_directory) if (site.name in VALIDATION_SITES) == is_validation],
        textures=[before for before, _, _ in tiles],
        masks=[(mask > 127).astype("uint8") for _, _, mask in tiles],
    )


def load_regional_assets(data_directory: Path, is_validation: bool) -> SimulationAssets:
    """Return the assets of `load_simulation_assets`, with real floodwater and a dense city, for `simulate_region`."""
    assets = load_simulation_assets(data_directory, is_validation)
    paths = [*sorted(data_directory.glob("floodwater/*/*_S1Hand.tif")), *sorted(data_directory.glob("lima/*.tif"))]
    chips = [replace(_load_chip_site(path, 0.5, -40), weight=1.2) for path in paths]
    sites = assets.sites + [chip for chip in chips if (chip.name in REGIONAL_VALIDATION_SITES) == is_validation]
    return SimulationAssets(
        sites=[replace(site, is_urban=site.name.startswith(URBAN_SITES)) for site in sites],
        textures=[np.pad(texture, len(texture) // 2, "reflect") for texture in assets.textures[::4]],
        masks=assets.masks,
    )


def load_grayscale_examples(data_directory: Path, is_validation: bool) -> list[LabeledChip]:
    return [
        LabeledChip(
            create_grayscale_chip(before, after, np.ones(mask.shape, bool)),
            (mask > 127).astype("int8"),
            np.full(mask.shape, UNLABELLED, "int8"),
        )
        for before, after, mask in _load_ombria_tiles(data_directory, is_validation)
    ]


def list_labeled_tiles(data_directory: Path) -> list[layouts.DatasetTile]:
    """Return the labelled tiles that trained the bundled weights, on which a score would be inflated."""
    chips = layouts.find_tiles(data_directory / "sen1floods11", "train")
    return [
        *layouts.find_tiles(data_directory / "ombria", "train"),
        *(tile for tile in chips if not tile.name.startswith(WATER_CHIPS)),
        *layouts.find_tiles(data_directory / "floodwater", "train"),
    ]
