"""Checks that two sources are comparable. `check_*` functions can raise, and `iter_*` functions yield warnings."""

from collections.abc import Iterator

import cv2
import numpy as np
from affine import Affine

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.messages.catalog import Message
from floodcore.sar.chip import Chip
from floodcore.sar.orbits import is_consecutive_orbit
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.scenes.autodetect import filenames
from floodcore.scenes.autodetect.filenames import Acquisition
from floodcore.scenes.pair import ScenePair
from floodcore.scenes.registration import estimate_shift
from floodcore.scenes.scene import Scene
from floodcore.scenes.source import BackscatterSource
from floodcore.utils import dates

TRAINED_PIXEL_RANGE_M = (7, 35)
MAX_MISREGISTRATION_PX = 1.6
TIME_OF_DAY_TOLERANCE_S = 240  # neighbouring orbits pass about eight minutes apart


def format_pair_name(before: BackscatterSource, after: BackscatterSource) -> str:
    return f"{before.name} and {after.name}"


def check_comparable(before: BackscatterSource, after: BackscatterSource) -> None:
    pair_name = format_pair_name(before, after)
    if (before.bands == (GRAYSCALE_BAND,)) != (after.bands == (GRAYSCALE_BAND,)):
        grayscale_source, calibrated_source = (before, after) if before.bands == (GRAYSCALE_BAND,) else (after, before)
        raise InputError("picture_with_calibrated", grayscale_source.name, other=calibrated_source.name)
    if not set(before.bands) & set(after.bands):
        raise InputError("no_common_band", pair_name, before="+".join(before.bands), after="+".join(after.bands))
    if bool(before.grid.crs) != bool(after.grid.crs):
        raise InputError("one_georeference", pair_name)
    if not after.grid.crs and before.grid.window != after.grid.window:
        raise InputError("sizes_differ", pair_name)
    if max(sizes := (before.grid.pixel_m, after.grid.pixel_m)) > 6.5 * min(sizes):
        raise InputError("pixel_sizes_differ", pair_name, before=sizes[0], after=sizes[1])


def check_transforms_match(scenes: list[Scene]) -> None:
    """Raise InputError if `scenes` have no CRS, and so would be overlaid, but their world files differ."""
    rasters = [granule.raster for scene in scenes for granule in scene.granules]
    transforms = [
        (raster.file.name, raster.transform_without_crs) for raster in rasters if raster.transform_without_crs
    ]
    for name, transform in transforms[1:]:
        if not (~transforms[0][1] @ transform).almost_equals(Affine.identity(), 0.01):
            raise InputError("no_coordinate_system", f"{transforms[0][0]} and {name}")


def check_name_order(before: Scene, after: Scene, allow_any_order: bool) -> list[Message]:
    """Raise if the file names suggest swapped roles and a date is unknown; with `allow_any_order`, return a warning."""
    files = (scene.granules[0].raster.file for scene in (before, after))
    roles = [filenames.parse_role(file.stem, file.directory.name) for file in files]
    if before.date and after.date or roles != ["after", "before"]:
        return []
    if not allow_any_order:
        raise AmbiguousInputError("names_reversed", format_pair_name(before, after))
    return [Message("names_reversed_on_purpose")]


def check_date_order(before: str | None, after: str | None, subject: str, allow_any_order: bool) -> list[Message]:
    """Raise InputError if the date `before` is later than `after`; with `allow_any_order`, return a warning."""
    if not dates.is_later(before, after):
        return []
    if not allow_any_order:
        raise InputError("dates_reversed", subject, before=before, after=after)
    return [Message("reversed_on_purpose", before=before, after=after)]


def check_composite(scenes: list[Scene], after: Scene) -> None:
    """Raise InputError if `scenes` include `after`, as when a directory of all dates is passed as the before input."""
    for scene in scenes:
        bands = tuple(band for band in after.bands if band in scene.bands)
        identical_count = observed_count = 0
        windows = (after.grid.window & after.grid.compute_window(scene.grid)).sample_windows(16, 5) if bands else []
        for window in windows:
            if observed_count - identical_count > 0.1 * sum(other_window.size for other_window in windows):
                break  # the remaining windows cannot make 90% identical
            pre_pixels, post_pixels = (source.read(after.grid, window, bands) for source in (scene, after))
            is_jointly_observed = pre_pixels.observed & post_pixels.observed
            identical_count += int(
                np.count_nonzero(
                    np.abs(pre_pixels.backscatter[0] - post_pixels.backscatter[0])[is_jointly_observed] < 1e-3
                )
            )
            observed_count += int(np.count_nonzero(is_jointly_observed))
        if (
            identical_count > 0.9 * observed_count
            or scene.date
            and scene.date == after.date
            and not scene.override_date
        ):
            raise InputError("after_in_baseline", scene.granules[0].raster.file.name)


def has_different_orbits(pre_acquisition: Acquisition, post_acquisition: Acquisition) -> bool:
    if (
        pre_acquisition.direction
        and post_acquisition.direction
        and pre_acquisition.direction != post_acquisition.direction
    ):
        return True
    if (
        pre_acquisition.time
        and post_acquisition.time
        and pre_acquisition.has_time_of_day
        and post_acquisition.has_time_of_day
    ):
        difference_s = (post_acquisition.time - pre_acquisition.time).total_seconds() % 86400
        if min(difference_s, 86400 - difference_s) > TIME_OF_DAY_TOLERANCE_S:
            return True
        if (
            pre_acquisition.orbit
            and post_acquisition.orbit
            and is_consecutive_orbit(pre_acquisition.orbit, post_acquisition.orbit)
        ):
            return False  # the next orbit would be 99 minutes later, so these are two parts of one
    return bool(pre_acquisition.orbit and post_acquisition.orbit and pre_acquisition.orbit != post_acquisition.orbit)


def iter_pixel_warnings(pair: ScenePair, chips: list[Chip]) -> Iterator[Message]:
    if all(np.allclose(chip.before[:, chip.valid], chip.after[:, chip.valid], atol=1e-3) for chip in chips):
        yield Message("same_image")
    elif (shift := estimate_shift(pair, chips)) > MAX_MISREGISTRATION_PX:
        yield Message("misregistered", pixels=shift)
    if chips[0].is_grayscale:
        yield Message("pictures")
        return
    change_db = np.concatenate(
        [cv2.blur(np.where(chip.valid, chip.after[-1] - chip.before[-1], 0), (7, 7))[chip.valid] for chip in chips]
    )
    if np.mean(change_db > 6) > max(0.01, 5 * np.mean(change_db < -6)):
        yield Message("much_brightening_in_vv" if chips[0].bands == ("VV",) else "much_brightening")
    if abs(offset_db := float(np.median(change_db))) > 4:
        yield Message("level_offset", offset_db=offset_db)


def iter_scene_warnings(scene: Scene, role: str) -> Iterator[Message]:
    """Yield warnings about the pixel size, dates and bands of `scene`. `role` is "before" or "after"."""
    if scene.grid.crs and not TRAINED_PIXEL_RANGE_M[0] <= scene.grid.pixel_m <= TRAINED_PIXEL_RANGE_M[1]:
        yield Message("untrained_pixel_size", metres=f"{scene.grid.pixel_m:.3g}")
    if (times := scene.times) and (times[-1] - times[0]).days:
        yield Message(f"mosaic_{role}", first=times[0].date(), last=times[-1].date())
    is_inferred = any(band.name_source == "values" for granule in scene.granules for band in granule.bands)
    if len(scene.bands) == 1 and is_inferred:
        yield Message(f"unnamed_band_{role}", band=scene.bands[0])
