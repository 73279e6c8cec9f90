"""Classify the bands of a file as backscatter, an 8-bit image or a mask."""

import numpy as np

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.io.raster import RasterReader
from floodcore.sar.units import DUAL_POLARISATIONS, GRAYSCALE_BAND
from floodcore.scenes import grayscale, masks
from floodcore.scenes.autodetect import filenames, scaling, statistics
from floodcore.scenes.autodetect.polarisations import check_polarisations
from floodcore.scenes.autodetect.providers import SceneProvider, find_provider
from floodcore.scenes.band import BackscatterBand
from floodcore.scenes.granule import Granule
from floodcore.scenes.masks import OVERRIDE_MASK_RULES, MaskBand
from floodcore.scenes.options import SKIP_BAND, Override
from floodcore.types import Array


def _create_grayscale_granule(raster: RasterReader, sample: Array, source: str, selected_indexes: list[int]) -> Granule:
    if not selected_indexes:
        grayscale.check_grayscale(raster, sample)
    index = selected_indexes[0] if selected_indexes else 1
    values = sample[index - 1]
    values = values[np.isfinite(values) & (values != raster.nodata)].astype("float64")
    has_alpha = raster.count in (2, 4) and statistics.is_mask(sample[-1])
    return Granule(
        raster,
        [BackscatterBand(index, values, GRAYSCALE_BAND, source, GRAYSCALE_BAND, source)],
        [MaskBand(raster, raster.count, "nonzero")] if has_alpha else [],
        grayscale.infer_grayscale_mapping(raster, index, values, has_alpha),
    )


def _create_unpacked_band(
    raster: RasterReader, index: int, raw: Array, encoding: scaling.ScaleOffset
) -> BackscatterBand:
    def unpack_values(values: Array) -> Array:
        return np.asarray(values * np.float64(encoding.scale) + encoding.offset)

    corner_fills = [
        value
        for value in raster.find_constant_corners(index)
        if statistics.is_plausible_fill(float(unpack_values(np.array(value))))
    ]
    fill_values = (*corner_fills, *scaling.get_integer_fill_values(raster))
    valid_values = raw[(raw != raster.nodata) & ~np.isin(raw.astype("float32"), np.array([0, *fill_values], "float32"))]
    sample = statistics.select_valid_values(unpack_values(valid_values), None)
    return BackscatterBand(
        index,
        sample,
        scale=encoding.scale,
        offset=encoding.offset,
        fill_values=fill_values,
        clip_limits=scaling.find_clip_limits(sample),
        is_speckled=np.unique(sample[:: sample.size // 2000 + 1]).size > 30,
    )


def _create_backscatter_band(
    raster: RasterReader, index: int, raw: Array, override: Override, provider: SceneProvider
) -> BackscatterBand | None:
    """Return band `index`, or None if `raw` cannot be backscatter. Declared units apply only if they are plausible."""
    encoding = scaling.infer_scale_offset(raster, index, raw, override, provider)
    band = _create_unpacked_band(raster, index, raw, encoding)
    possible_units = [
        units
        for units in statistics.UNITS
        if not band.sample.size or statistics.is_plausible_backscatter(band.sample, units)
    ]
    if not possible_units:
        return None
    if override.units and override.units not in possible_units:
        raise InputError("units_impossible", raster.file.name, median=np.median(band.sample), units=override.units)

    description = raster.descriptions[index - 1]
    tags = raster.band_tags[index - 1]
    lowercase_tags = {key.lower(): value for key, value in (raster.tags | tags).items()}
    db_description = description if "db" in str(description).lower() else None
    unit_candidates = [
        ("you", override.units),
        (encoding.units_source, encoding.units),
        ("metadata", filenames.parse_units(raster.units[index - 1], lowercase_tags.get("units"), db_description)),
        ("name", filenames.parse_units(description, raster.file.stem)),
        ("name", provider.units),
        ("values", "db" if possible_units == ["db"] else None),
    ]
    band.units_source, band.units = next(
        ((source, units) for source, units in unit_candidates if units in possible_units), ("", None)
    )
    if not band.units:
        speckle_units = (
            None if band.offset else statistics.infer_units_from_speckle(raster.read_sample_windows(index, 30))
        )
        band.likely_units = filenames.parse_likely_units(description, raster.file.stem) or speckle_units
    polarisation_tag = next(
        (value for key, value in tags.items() if key.lower() in ("polarization", "polarisation")), None
    )
    if name := filenames.parse_polarisation(
        description, polarisation_tag, lowercase_tags.get("polarization") if raster.count == 1 else None
    ):
        band.name = name
        band.name_source = "metadata"
    return band


def _parse_band_override(raster: RasterReader, override: Override, candidates: list[int]) -> dict[int, str]:
    """Return the polarisations in `override.bands` by band index. It lists either all bands or only `candidates`."""
    band_names = set(override.bands)
    if (
        not band_names <= {*DUAL_POLARISATIONS, *OVERRIDE_MASK_RULES, SKIP_BAND}
        or len(override.bands) > raster.count
        or band_names.isdisjoint(DUAL_POLARISATIONS)
    ):
        raise InputError("bad_band_list", raster.file.name, count=raster.count, bands=",".join(override.bands))
    indexes = candidates if len(override.bands) == len(candidates) else range(1, raster.count + 1)
    return {index: name for index, name in zip(indexes, override.bands, strict=False) if name in DUAL_POLARISATIONS}


def _is_optical(raster: RasterReader, first_band: Array) -> bool:
    """Return whether the file or band names of `raster` are optical and `first_band` is not in dB."""
    stem = raster.file.stem
    descriptions = [text or "" for text in raster.descriptions]
    has_optical_name = filenames.OPTICAL_FILE_PATTERN.search(stem) and not filenames.parse_polarisation(stem)
    has_optical_bands = raster.count > 2 and any(map(filenames.OPTICAL_BAND_PATTERN.search, descriptions))
    values = statistics.select_valid_values(first_band, raster.nodata)
    is_db = values.size and statistics.is_plausible_backscatter(values, "db") or np.mean(first_band < 0) > 0.9
    return bool(
        (has_optical_name or has_optical_bands) and not filenames.parse_polarisation(*descriptions) and not is_db
    )


def _find_grayscale_evidence(
    raster: RasterReader, sample: Array, override: Override, provider: SceneProvider
) -> str | None:
    """Return the evidence that `raster` is an 8-bit image ("you", "name" or "metadata"), or None."""
    if override.units or override.is_packed:
        return "you" if override.units == GRAYSCALE_BAND else None
    finite = sample[np.isfinite(sample)]
    if provider.is_rendered and finite.size and finite.min() >= 0 and finite.max() <= 1:
        return "name"
    is_scaled = raster.scales[0] != 1 or raster.offsets[0] != 0
    return "metadata" if raster.dtype == "uint8" and not is_scaled else None


def _classify_bands(raster: RasterReader, sample: Array, override: Override, provider: SceneProvider) -> Granule:
    granule = Granule(raster)
    override_names = override.bands if len(override.bands) == raster.count else ("",) * raster.count
    for index, (description, raw, name) in enumerate(zip(raster.descriptions, sample, override_names, strict=True), 1):
        if name not in DUAL_POLARISATIONS:
            if valid_rule := OVERRIDE_MASK_RULES.get(name) or masks.infer_band_rule(
                raster, index, sample, provider, name == SKIP_BAND
            ):
                granule.masks.append(MaskBand(raster, index, valid_rule))
            is_flags = raster.count > 1 and statistics.is_mask(raw) and raw.any()
            if (
                valid_rule
                or name == SKIP_BAND
                or is_flags
                or filenames.AUXILIARY_BAND_PATTERN.search(description or "")
            ):
                continue
        if band := _create_backscatter_band(raster, index, raw, override, provider):
            granule.bands.append(band)
    return granule


def _create_no_backscatter_error(raster: RasterReader, sample: Array, override: Override) -> InputError:
    name = raster.file.name
    if raster.count >= 3 and raster.dtype.kind in "iu" and not (override.units or override.is_packed):
        return InputError("optical", name)
    raw = sample[0][np.isfinite(sample[0]) & (sample[0] != 0) & (sample[0] != raster.nodata)]
    if not raw.size:
        return InputError("blank_scene", name)
    median = float(np.median(raw)) * (override.scale or 1) + (override.offset or 0)
    return AmbiguousInputError("not_backscatter", name, median=median)


def _check_not_rescaled(granule: Granule, override: Override) -> None:
    sampled_bands = [band for band in granule.bands if band.sample.size]
    if override.is_packed or not sampled_bands:
        return
    if not override.units and all(scaling.is_clipped_image(band.sample) for band in sampled_bands):
        raise AmbiguousInputError("clipped_to_one", granule.raster.file.name)
    if any(scaling.is_rescaled(granule.raster, band) for band in sampled_bands):
        raise AmbiguousInputError("rescaled", granule.raster.file.name)


def _infer_band_names(granule: Granule) -> None:
    file = granule.raster.file
    if any(band.name for band in granule.bands):
        # SNAP keeps Sigma0_VV beside Sigma0_VV_db: one of each is enough, but a stack of dates is not one date.
        named_bands = {(band.name, band.units): band for band in granule.bands if band.name}
        if len(named_bands) < sum(bool(band.name) for band in granule.bands):
            raise AmbiguousInputError("repeated_polarisation", file.name)
        granule.bands = list({band.name: band for band in named_bands.values()}.values())
    if any(band.sample.size for band in granule.bands):
        granule.bands = [band for band in granule.bands if band.sample.size]
    first_band = granule.bands[0]
    if len(granule.bands) > 2 and not first_band.name and first_band.sample.size:
        raise AmbiguousInputError("many_unnamed_bands", file.name, count=len(granule.bands))
    directory_name = file.directory.name if file.directory.name.upper() in DUAL_POLARISATIONS else None
    normalized_stem = file.stem.upper().replace("-", "_").replace("+", "_")
    has_both_polarisations = normalized_stem.endswith(("VV_VH", "VH_VV")) and "+" not in file.stem[:-5]
    if (
        len(granule.bands) == 1
        and not first_band.name
        and not has_both_polarisations
        and (name := filenames.parse_polarisation(file.stem, directory_name))
    ):
        first_band.name = name
        first_band.name_source = "name"


def _apply_band_override(granule: Granule, override: Override) -> None:
    names_by_index = _parse_band_override(granule.raster, override, [band.index for band in granule.bands])
    granule.bands = [band for band in granule.bands if band.index in names_by_index]
    if len(granule.bands) < len(names_by_index):
        raise InputError("named_band_not_backscatter", granule.raster.file.name)
    for band in granule.bands:
        band.name = names_by_index[band.index]
        band.name_source = "you"


def detect_provider(raster: RasterReader) -> SceneProvider:
    return find_provider(raster.file.stem, raster.tags.get("PROJECT"), *raster.descriptions)


def interpret_raster(raster: RasterReader, override: Override) -> Granule:
    """Return `raster` as a granule. Units and polarisations may be left unset, to be inferred with other files."""
    if raster.has_control_points and override.units != GRAYSCALE_BAND:
        raise InputError("raw_product", raster.file.name)
    sample = raster.sample_values(should_search=True)
    provider = detect_provider(raster)
    selected_indexes = list(_parse_band_override(raster, override, [])) if override.bands else []
    if not (override.units or override.bands) and _is_optical(raster, sample[0]):
        raise InputError("optical", raster.file.name)
    if evidence := _find_grayscale_evidence(raster, sample, override, provider):
        granule = _create_grayscale_granule(raster, sample, evidence, selected_indexes)
        if not override.bands:
            check_polarisations(granule)
        return granule
    granule = _classify_bands(raster, sample, override, provider)
    if not granule.bands:
        raise _create_no_backscatter_error(raster, sample, override)
    if override.bands:
        _apply_band_override(granule, override)
    else:
        _infer_band_names(granule)
        check_polarisations(granule)
    _check_not_rescaled(granule, override)
    return granule
