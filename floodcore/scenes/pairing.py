"""Open a before and an after input as a validated pair."""

import numpy as np

from floodcore.errors import InputError
from floodcore.geo import geometry
from floodcore.layers.aoi import open_aoi
from floodcore.messages.catalog import Message
from floodcore.sar.chip import compute_normalization_stats
from floodcore.scenes import coverage, tags, validation
from floodcore.scenes.arrays import SceneInput
from floodcore.scenes.composite import to_source
from floodcore.scenes.loader import open_pre_and_post
from floodcore.scenes.options import Reading
from floodcore.scenes.pair import ScenePair
from floodcore.types import Paths
from floodcore.utils import dates


def open_pair(
    pre: SceneInput, post: SceneInput, area: Paths | None = None, reading: Reading | None = None
) -> ScenePair:
    """Read and check a pair without mapping it.

    Args:
        pre: The scene before the flood, or several earlier dates, in any form that `detect` takes.
        post: The scene after it.
        area: Polygons or a mask to crop the pair to.
        reading: Read options that override what is inferred from the files.

    Returns:
        The pair, whose `describe()` says how each file is read.

    Example:
        >>> floodcore.open_pair("before.tif", "after.tif").describe()["coverage"]
    """
    reading = reading or Reading()
    scenes, after = open_pre_and_post(pre, post, (reading.pre, reading.post))
    for scene in (*scenes, after):
        if scene.override_date and scene.date:
            dates.validate_observation_date(scene.date)
    before = to_source(scenes)
    for source in scenes if not after.grid.crs else [before]:
        validation.check_comparable(source, after)
    validation.check_transforms_match([*scenes, after])
    warnings = validation.check_date_order(
        scenes[-1].date, after.date, validation.format_pair_name(before, after), reading.any_order
    )
    warnings += validation.check_name_order(scenes[-1], after, reading.any_order)
    if len(scenes) > 1:
        validation.check_composite(scenes, after)
    pair = ScenePair(before, after, after.grid, tuple(band for band in after.bands if band in before.bands))
    if area:
        aoi, pair.aoi_outside_m2 = open_aoi(area, after.grid)
        window = geometry.compute_bounding_window(aoi)
        pair.grid = after.grid.crop(window)
        pair.area = geometry.translate_shape(aoi, -window.top, -window.left)
    if not (chips := coverage.estimate_coverage(pair)):
        raise InputError("no_overlap", validation.format_pair_name(before, after))
    if pair.is_grayscale:
        pair.normalization_stats = (
            compute_normalization_stats(np.concatenate([chip.before[0][chip.valid] for chip in chips])),
            compute_normalization_stats(np.concatenate([chip.after[0][chip.valid] for chip in chips])),
        )
    if any(validation.has_different_orbits(scene.acquisition, after.acquisition) for scene in scenes):
        warnings.append(Message("different_orbits"))
    warnings += validation.iter_pixel_warnings(pair, chips)
    warnings += [warning for scene in scenes for warning in validation.iter_scene_warnings(scene, "before")]
    warnings += [
        *validation.iter_scene_warnings(after, "after"),
        *coverage.iter_coverage_warnings(pair, tags.is_fetched(after)),
    ]
    warnings += tags.read_warnings(after)
    pair.warnings = list(dict.fromkeys(warnings))
    return pair
