"""Open user inputs as scenes: infer polarisations and units, and group the granules by date."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.io import limits
from floodcore.scenes.arrays import SceneInput
from floodcore.scenes.autodetect import units
from floodcore.scenes.autodetect.conflicts import ConflictIndex
from floodcore.scenes.autodetect.product import InputProduct, open_product
from floodcore.scenes.granule import Granule
from floodcore.scenes.options import Override
from floodcore.scenes.scene import Scene

MAX_TEMPORAL_CHANGE_DB = 4.0  # two dates of one polarisation seldom differ by more, and VV and VH seldom by less


def _split_stacked_dates(granule: Granule) -> Iterator[Granule]:
    """Yield one granule per date of `granule`, which stacks several dates if the user repeated a band name."""
    bands = granule.bands
    while bands:
        first_bands = list({band.name or band.index: band for band in reversed(bands)}.values())[::-1]
        yield replace(granule, bands=first_bands)
        bands = [band for band in bands if band.index not in {first_band.index for first_band in first_bands}]


def _check_consistent_types(granules: list[Granule]) -> None:
    first_granule = granules[0]
    for granule in granules:
        if granule.is_grayscale != first_granule.is_grayscale or bool(granule.raster.grid.crs) != bool(
            first_granule.raster.grid.crs
        ):
            raise InputError("mixed_kinds", f"{first_granule.raster.file.name} and {granule.raster.file.name}")


def _infer_dual_polarisations(product: InputProduct, min_gap_db: float) -> None:
    sampled_granules = [granule for granule in product.granules if granule.bands[0].sample.size]
    units.infer_dual_polarisations(sampled_granules, min_gap_db)
    units.check_polarisations(
        [granule for granule in sampled_granules if any(band.name in ("HH", "HV") for band in granule.bands)]
    )


def _infer_single_polarisations(products: list[InputProduct]) -> None:
    """Name the unnamed single bands of `products`, using the named bands of the other product as a reference."""
    for product in products:
        other_granules = [
            granule for other_product in products if other_product is not product for granule in other_product.granules
        ]
        units.infer_single_polarisations(product.granules, other_granules, product.name)
        units.check_polarisations([granule for granule in product.granules if granule.bands[0].sample.size])
        _check_consistent_types(product.granules)
        product.granules = [
            single_date_granule for granule in product.granules for single_date_granule in _split_stacked_dates(granule)
        ]


def _create_scene(product: InputProduct, granules: list[Granule]) -> Scene:
    return Scene(product.name, granules, product.paths, product.ignored)


def _create_single_date_scene(product: InputProduct) -> Scene:
    if conflict := ConflictIndex(product.granules).find_first_conflict():
        first_granule, second_granule = (product.granules[index] for index in conflict)
        if first_granule.acquisition.count_days_from(second_granule.acquisition):
            first, last = Scene("", [first_granule, second_granule]).times
            raise AmbiguousInputError("several_dates", product.name, first=first.date(), last=last.date())
        raise AmbiguousInputError(
            "same_ground_twice", f"{first_granule.raster.file.name} and {second_granule.raster.file.name}"
        )
    return _create_scene(product, product.granules)


def _group_by_date(product: InputProduct) -> list[Scene]:
    """Return the scenes of `product`, oldest first. Granules of one day that do not conflict form one scene."""
    granules = product.granules
    conflicts = ConflictIndex(granules)
    if not conflicts.find_first_conflict():
        return [_create_scene(product, granules)]
    groups: list[list[int]] = []

    def can_join_group(index: int, group: list[int]) -> bool:
        is_same_day = not granules[index].acquisition.count_days_from(granules[group[0]].acquisition)
        return is_same_day and not conflicts.has_conflict(index, group)

    for index in sorted(range(len(granules)), key=lambda index: granules[index].acquisition.time or datetime.min):
        if group := next((group for group in groups if can_join_group(index, group)), None):
            group.append(index)
        elif len(groups) < limits.MAX_DATES:
            groups.append([index])
        else:
            raise InputError("too_many_dates", product.name, most=limits.MAX_DATES)
    return [_create_scene(product, [granules[index] for index in group]) for group in groups]


def _infer_units_by_date(scenes: list[Scene], after: Scene, use_hint: bool) -> None:
    """Infer units for each of `scenes` separately, since their providers may differ.

    With `use_hint`, the units that were inferred for all of them together count as a prior.
    """
    for scene in scenes:
        for band in (band for granule in scene.granules for band in granule.bands):
            if band.units_source == "values" and band.units != "db":
                band.likely_units = band.likely_units or (band.units if use_hint else None)
                band.units = None
        name = scene.granules[0].raster.file.name
        units.raise_if_units_ambiguous(units.infer_units([(name, scene.granules), (after.name, after.granules)]))


def open_scenes(scene_input: SceneInput, override: Override) -> list[Scene]:
    """Return the scenes in `scene_input`, oldest first, without a second date to compare them with."""
    product = open_product(scene_input, override, "scene")
    _infer_dual_polarisations(product, 0)
    units.raise_if_units_ambiguous(units.infer_units([(product.name, product.granules)]))
    _infer_single_polarisations([product])
    scenes = _group_by_date(product)
    scenes[-1].override_date = override.date
    return scenes


def open_pre_and_post(
    pre: SceneInput, post: SceneInput, overrides: tuple[Override, Override]
) -> tuple[list[Scene], Scene]:
    """Return the scenes of `pre`, oldest first, and the scene of `post`."""
    post_product = open_product(post, overrides[1], "after")
    pre_product = open_product(
        pre, overrides[0], "before", end_date=Scene("", post_product.granules).date or overrides[1].date
    )
    _infer_dual_polarisations(post_product, 0)
    is_dual = len({band.name for granule in post_product.granules for band in granule.bands}) > 1
    _infer_dual_polarisations(
        pre_product,
        units.MIN_POLARISATION_GAP_DB if is_dual and len(pre_product.granules) == 2 else MAX_TEMPORAL_CHANGE_DB,
    )
    ambiguous_names = units.infer_units([(product.name, product.granules) for product in (pre_product, post_product)])
    if len(pre_product.granules) == 1 or post_product.name in ambiguous_names:
        units.raise_if_units_ambiguous(ambiguous_names)
    _infer_single_polarisations([pre_product, post_product])
    scenes = _group_by_date(pre_product)
    after = _create_single_date_scene(post_product)
    if len(scenes) > 1:
        _infer_units_by_date(scenes, after, use_hint=not ambiguous_names)
    else:
        units.raise_if_units_ambiguous(ambiguous_names)
    scenes[-1].override_date = overrides[0].date
    after.override_date = overrides[1].date
    return scenes, after
