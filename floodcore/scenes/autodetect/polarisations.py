"""Detect a product whose polarisations are not VV or VH, where its bands are not individually named."""

import re

from floodcore.errors import InputError
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.sar.units import DUAL_POLARISATIONS
from floodcore.scenes.autodetect import filenames
from floodcore.scenes.granule import Granule

POLARISATION_TAG_PATTERN = re.compile(
    r"polari[sz]|(?<![a-z])pol(s|ar)?$|band_?names?$|long_name$|^description$", re.IGNORECASE
)
# Circular transmit. "ch1" and "ch_2" are channels.
COMPACT_POLARISATION_PATTERN = re.compile(r"(?<![a-z])([crl][hv]|r[rl])\1?(?![a-z]|[_ ]?\d\d?(?!\d))", re.IGNORECASE)
COMPACT_MISSION_PATTERN = re.compile(r"(?<![a-z])(rcm|risat|eos-?0?4|nisar|sigma0|gamma0)(?![a-z])", re.IGNORECASE)
# The polarisation mode in a product's name.
PRODUCT_MODES = {
    r"(?<![a-z0-9])[12][sa]DH(?![a-z0-9])|_DH[PRO]_RTC|^S1.*_DH(_|$)|^NISAR.*_DH(DH|SH|NA)_": {"HH", "HV"},
    r"(?<![a-z0-9])[12][sa]SH(?![a-z0-9])|_SH[PRO]_RTC|^S1.*_SH(_|$)|^NISAR.*_SH(SH|NA)_": {"HH"},
    r"^RCM\d.*_(\w+CP[A-D]?|\d+MCP\d*)(_|$)": {"CH", "CV"},
}


def _list_compact_polarisations(text: str) -> set[str]:
    return {name.upper() for name in COMPACT_POLARISATION_PATTERN.findall(text)}


def _list_metadata_polarisations(raster: RasterReader) -> set[str]:
    tags = [item for tags in (raster.tags, *raster.band_tags) for item in tags.items()]
    text = "; ".join(
        [*filter(None, raster.descriptions), *(value for key, value in tags if POLARISATION_TAG_PATTERN.search(key))]
    )
    return filenames.list_polarisations(text) or _list_compact_polarisations(text)


def _list_compact_name_polarisations(file: InputFile) -> set[str]:
    """Return the compact polarisations in the name of `file`.

    CH and CV are also country codes, so they count only with a mission name or with their counterpart.
    """
    compact = _list_compact_polarisations(file.stem)
    counterpart = COMPACT_POLARISATION_PATTERN.sub(
        lambda match: match[0].translate(str.maketrans("HVhv", "VHvh")), file.name
    )
    has_counterpart = len(compact) > 1 or counterpart != file.name and file.find_sibling(counterpart)
    return compact if has_counterpart or COMPACT_MISSION_PATTERN.search(file.stem) else set()


def _list_path_polarisations(file: InputFile) -> set[str]:
    directory = file.directory.name
    polarisations = filenames.list_polarisations(file.stem) or _list_compact_name_polarisations(file)
    if filenames.POLARISATION_RUN.fullmatch(re.sub(r"[-_+ ]", "", directory)):
        polarisations = polarisations or filenames.list_polarisations(directory)
    for pattern, mode in PRODUCT_MODES.items():
        if any(re.search(pattern, name, re.IGNORECASE) for name in (file.stem, directory)):
            polarisations = polarisations or mode
    return polarisations


def check_polarisations(granule: Granule) -> None:
    """Raise InputError if the product has other polarisations, and nothing identifies these bands as VV or VH."""
    if any(band.name in DUAL_POLARISATIONS and band.name_source == "metadata" for band in granule.bands):
        return
    polarisations = _list_metadata_polarisations(granule.raster) or _list_path_polarisations(granule.raster.file)
    unsupported = polarisations.difference(DUAL_POLARISATIONS)
    if unsupported and granule.bands[0].name not in polarisations.intersection(DUAL_POLARISATIONS):
        raise InputError("unsupported_polarisation", granule.raster.file.name, bands="+".join(sorted(unsupported)))
