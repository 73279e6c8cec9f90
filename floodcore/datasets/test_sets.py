"""The real scenes that models are scored on. They are never used for training or checkpoint selection."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from floodcore.datasets import labeled, layouts
from floodcore.datasets.labeled import LabeledRegion
from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.layers.reference.reader import ReferenceLabels, open_reference
from floodcore.scenes.arrays import SceneInput
from floodcore.scenes.options import Override, Reading
from floodcore.scenes.pairing import open_pair

TestSets = dict[str, list[LabeledRegion]]
CANOAS = "Canoas"
FLOODED_STREETS = "Canoas, flooded streets"
DRY_PAIRS = "Dry pairs"
PUERTO_RICO = "Puerto Rico"
NO_FLOOD_SETS = ("Puerto Rico, no flood", "From another orbit", "To another orbit", "SEN12-FLOOD", "OPERA", "Open sea")
GRAYSCALE_SETS = {
    "OMBRIA test": "ombria/test",
    "OMBRIA France 2021": "ombria/2021-france",
    "OMBRIA Timor 2021": "ombria/2021-timor",
    "Bern": "bern",
}
WATER_SET = "Sen1Floods11 water"
WATER_CHIPS = ("Spain_7370579", "Mekong", "Pakistan")
SEA_WINDOW = PixelWindow(0, 0, 100, 1054)  # the part of Puerto Rico's cells 06 and 07 that is all open sea
CANOAS_OVERRIDE = Override("db", ("VV", "VH", "-", "-"), scale=30 / 255, offset=0.5 * 30 / 255 - 30)
CITIES_OVERRIDE = Override("db", scale=30, offset=-25)
WORLDCEREAL_MONTHS = ("2020-11", "2020-12", *(f"2021-{month:02}" for month in range(1, 11)))


def _open_dry_region(name: str, pre: SceneInput, post: SceneInput, reading: Reading | None = None) -> LabeledRegion:
    pair = open_pair(pre, post, reading=reading)
    return LabeledRegion(name, pair, ReferenceLabels.create_all_dry(pair.grid), pair.grid.window)


def _iter_dry_pairs(directory: Path) -> Iterator[LabeledRegion]:
    """Yield a flood-free region for every two consecutive dates of each site in `directory`."""
    for site_directory in sorted(directory.glob("california-*")):
        days = sorted({path.name.split("_")[4][:8] for path in site_directory.glob("*.tif")})
        for days_of_pair in itertools.pairwise(days):
            pre, post = (sorted(site_directory.glob(f"*IW?_{day}T*.tif")) for day in days_of_pair)
            yield _open_dry_region(f"{site_directory.name} {days_of_pair[1]}", pre, post)
    for pre_path in sorted(directory.glob("cities/*_t1.tif")):
        yield _open_dry_region(
            pre_path.stem,
            pre_path,
            pre_path.with_name(pre_path.name.replace("_t1", "_t2")),
            Reading(CITIES_OVERRIDE, CITIES_OVERRIDE),
        )
    jeddah_pre, jeddah_post = sorted(directory.glob("jeddah/*.tif"))
    amplitude = Override("amplitude", ("VV",))
    yield _open_dry_region("jeddah", jeddah_pre, jeddah_post, Reading(amplitude, amplitude))
    series = directory / "worldcereal.nc"
    for number, months in enumerate(itertools.pairwise(WORLDCEREAL_MONTHS), 2):
        yield _open_dry_region(f"worldcereal month {number}", series, series, Reading().override_dates(*months))


def _open_no_flood_sets(data_directory: Path) -> TestSets:
    patterns = [
        ("puerto-rico/preflood1_0[1-5].tiff", "puerto-rico/preflood3_0[1-5].tiff"),
        ("puerto-rico/preflood2_03.tiff", "puerto-rico/preflood3_03.tiff"),
        ("puerto-rico/preflood1_03.tiff", "puerto-rico/preflood2_03.tiff"),
        ("no-flood/sen12flood/2019_01_16", "no-flood/sen12flood/2019_01_28"),
        ("no-flood/opera/*_20240123T08*", "no-flood/opera/*_20240204T08*"),
        ("puerto-rico/preflood3_0[67].tiff", "puerto-rico/postflood1_0[67].tiff"),
    ]
    test_sets = {
        name: [_open_dry_region(name, sorted(data_directory.glob(pre)), sorted(data_directory.glob(post)))]
        for name, (pre, post) in zip(NO_FLOOD_SETS, patterns, strict=True)
    }
    test_sets["Open sea"][0].window &= SEA_WINDOW
    return test_sets


def _open_canoas_sets(data_directory: Path) -> TestSets:
    pair = open_pair(
        data_directory / "canoas/before",
        data_directory / "canoas/after",
        reading=Reading(CANOAS_OVERRIDE, CANOAS_OVERRIDE),
    )
    return {
        name: [LabeledRegion(name, pair, open_reference(data_directory / "canoas" / file, pair.grid), pair.grid.window)]
        for name, file in ((CANOAS, "reference.tif"), (FLOODED_STREETS, "flooded-streets.tif"))
    }


def open_dry_sets(data_directory: Path) -> TestSets:
    """Return the test sets that contain no flood, by name."""
    return {DRY_PAIRS: list(_iter_dry_pairs(data_directory / "dry/test"))} | _open_no_flood_sets(data_directory)


def open_test_sets(data_directory: Path) -> TestSets:
    if not (data_directory / "dry/test").is_dir():
        raise InputError("no_test_data", data_directory)

    def open_labeled_regions(directory: str, name_filter: Callable[[str], bool] = bool) -> list[LabeledRegion]:
        return [
            labeled.open_tile(tile)
            for tile in layouts.find_tiles(data_directory / directory, "test")
            if name_filter(tile.name)
        ]

    (puerto_rico,) = open_labeled_regions("puerto-rico")
    return {
        **_open_canoas_sets(data_directory),
        **open_dry_sets(data_directory),
        PUERTO_RICO: [puerto_rico],
        f"{PUERTO_RICO}, VV alone": [replace(puerto_rico, pair=puerto_rico.pair.select_bands(("VV",)))],
        **{name: open_labeled_regions(directory) for name, directory in GRAYSCALE_SETS.items()},
        WATER_SET: open_labeled_regions("sen1floods11", lambda name: name.startswith(WATER_CHIPS)),
    }
