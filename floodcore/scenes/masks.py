"""Validity and layover masks, and inference of which values mark valid pixels, which differs by provider."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from floodcore.errors import AmbiguousInputError
from floodcore.geo.window import PixelWindow
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader, open_external_mask
from floodcore.scenes.autodetect import filenames, statistics
from floodcore.scenes.autodetect.providers import MaskRule, SceneProvider
from floodcore.scenes.source import PixelStatus
from floodcore.types import Array

OVERRIDE_MASK_RULES: dict[str, MaskRule] = {"VALID": "nonzero", "LAYOVER": "zero"}  # in a user's list of bands
VALID_VALUES = {"zero": 0, "one": 1}


@dataclass(frozen=True)
class MaskBand:
    """A raster band that flags the valid pixels of a granule."""

    raster: RasterReader
    index: int
    valid_rule: MaskRule

    def read(self, masked_raster: RasterReader, window: PixelWindow, step: int) -> Array:
        """Return the `PixelStatus` of each pixel in `window` of `masked_raster`, decimated by `step`."""
        if self.raster is masked_raster:
            return self._decode_status(masked_raster.read([self.index], window, step=step)[0])
        grid = masked_raster.grid.crop(window).downsample(step)
        return self._decode_status(self.raster.warp(grid, grid.window, np.nan, self.index))

    def _decode_status(self, flags: Array) -> Array:
        """Convert `flags` to `PixelStatus`. The "nonzero" rule marks only nodata; the others also mark layover."""
        if self.valid_rule == "nonzero":
            return (~(flags > 0)).view("uint8")
        valid_value = VALID_VALUES[self.valid_rule]
        status = (flags != valid_value).view("uint8")
        status[(flags > valid_value) & (flags < 255)] = PixelStatus.LAYOVER_OR_SHADOW
        return status


class MaskedRaster(RasterReader):
    """A scene file with its GDAL mask band applied, whether that is internal or in a .msk sidecar."""

    def __init__(self, file: InputFile) -> None:
        super().__init__(file)
        self._external_mask = open_external_mask(self)
        self.has_mask = self.has_mask or bool(self._external_mask)

    def read_mask(self, window: PixelWindow, step: int = 1) -> Array:
        if mask := self._external_mask:  # it has one band, or one for each band of the scene
            return np.asarray(mask.read(range(1, mask.count + 1), window, step=step).all(0))
        return super().read_mask(window, step)

    def read(self, indexes: Sequence[int], window: PixelWindow, dtype: str | None = None, step: int = 1) -> Array:
        """Read with masked pixels set to nodata, so that they cannot affect the inferred units and polarisations."""
        values = super().read(indexes, window, dtype, step)
        if self.has_mask and self.dtype != "uint8":
            values[:, ~self.read_mask(window, step)] = np.nan if self.dtype.kind == "f" else 0
        return values


def infer_rule_from_name(name: str) -> MaskRule | None:
    if "ls_map" in name.lower():
        return "one"
    if "layover" in name.lower() or "shadow" in name.lower():
        return "zero"
    return "nonzero" if filenames.VALIDITY_PATTERN.fullmatch(name) else None


def infer_rule_from_flags(flags: Array, provider: SceneProvider) -> MaskRule | None:
    """Infer the rule of a band named only "mask" from its `flags` at measured pixels, most of which are valid."""
    if provider.mask and (not flags.size or np.any(flags == VALID_VALUES.get(provider.mask, 1))):
        return provider.mask
    if not flags.any():
        return "zero"
    if np.mean(flags == 1) > 0.5:
        return "one"
    return "nonzero" if np.mean(flags > 3) > 0.5 else None


def infer_band_rule(
    raster: RasterReader, index: int, sample: Array, provider: SceneProvider, is_skipped: bool
) -> MaskRule | None:
    """Return the mask rule of band `index`, or None if it is not a validity or layover mask (a water mask is not).

    If `is_skipped`, the user excluded the band, and it is used only if it marks nothing but nodata.
    """
    description = raster.descriptions[index - 1] or ""
    flags = sample[index - 1]
    if filenames.parse_polarisation(description) and not statistics.is_mask(flags):
        return None
    if valid_rule := infer_rule_from_name(description):
        return None if is_skipped and valid_rule != "nonzero" else valid_rule
    is_named_mask = description.lower() == "mask"
    is_unnamed_mask = (
        filenames.UNNAMED_BAND_PATTERN.fullmatch(description) and statistics.is_mask(flags) and flags.any()
    )
    if raster.count == 1 or not (is_named_mask or is_unnamed_mask):
        return None

    backscatter = sample[1 if index == 1 else 0]
    is_measured = np.isfinite(backscatter) & (backscatter != 0) & (backscatter != raster.nodata)
    observed_flags = flags[is_measured & np.isfinite(flags)]
    valid_rule = infer_rule_from_flags(observed_flags, provider) if is_named_mask else None
    # An OPERA mask, as Earth Engine exports it.
    if not valid_rule and is_named_mask and np.isin(observed_flags, (2, 3)).any():
        valid_rule = "zero" if np.mean(observed_flags == 0) > np.mean(observed_flags == 1) else "one"
    if valid_rule:
        return None if is_skipped and valid_rule == "zero" else valid_rule
    masks_only_fill = np.unique(backscatter[is_measured & (flags == 0)]).size <= 1
    if masks_only_fill or np.mean(observed_flags != 0) > 0.4:
        return "nonzero"
    if is_skipped:
        return None
    raise AmbiguousInputError("unexplained_mask_band", raster.file.name, index=index)
