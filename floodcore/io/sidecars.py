"""Parsing of raster sidecar files: world files, .prj and GDAL's .aux.xml.

GDAL would follow references in a sidecar to other files, so this module parses only the required values itself.
"""

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree

from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError

from floodcore.errors import InputError
from floodcore.io import drivers
from floodcore.io.files import InputFile

MAX_SIDECAR_BYTES = 2**24
FILE_REFERENCE_PATTERN = re.compile(r"PARAMETERFILE|GRIDS|\+init|\+file", re.IGNORECASE)


@dataclass(frozen=True)
class SidecarBandMetadata:
    nodata: float | None = None
    description: str | None = None
    units: str | None = None
    scale: float = 1.0
    offset: float = 0.0


@dataclass
class SidecarMetadata:
    crs: CRS | None = None
    transform: Affine | None = None
    bands: dict[int, SidecarBandMetadata] = field(default_factory=dict)


def _find_first_sibling(file: InputFile, stem: str, suffixes: list[str]) -> InputFile | None:
    suffix_variants = (suffix_variant for suffix in suffixes for suffix_variant in (suffix, suffix.upper()))
    return next(filter(None, (file.find_sibling(stem + suffix) for suffix in suffix_variants)), None)


def _find_world_file(file: InputFile) -> InputFile | None:
    suffix = file.suffix
    return _find_first_sibling(file, file.stem, [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"])


def find_sidecars(file: InputFile) -> dict[str, InputFile]:
    """Return the sidecars of the raster `file`, keyed by type."""
    candidates = {
        "notes": _find_first_sibling(file, file.name, [".aux.xml"]),
        "world": _find_world_file(file),
        "projection": _find_first_sibling(file, file.stem, [".prj"]),
    }
    return {kind: sidecar for kind, sidecar in candidates.items() if sidecar}


def check_driver_sidecars(file: InputFile) -> None:
    """Refuse a sidecar that the driver of `file` would read itself, if it can refer to another file."""
    allowed_drivers = drivers.get_drivers(file)
    if allowed_drivers is drivers.DEFAULT_DRIVERS:
        return
    projection = _find_first_sibling(file, file.stem, [".prj"])
    if projection and FILE_REFERENCE_PATTERN.search(projection.read_bytes(MAX_SIDECAR_BYTES).decode("latin-1")):
        raise InputError("sidecar_damaged", projection.name)
    if drivers.RAW_DRIVERS.intersection(allowed_drivers):
        for stem in (file.name, file.stem):
            if sidecar := _find_first_sibling(file, stem, [".msk", ".ovr", ".aux"]):
                raise InputError("unsafe_sidecar", sidecar.name)


def _parse_crs(text: str) -> CRS:
    if FILE_REFERENCE_PATTERN.search(text):
        raise ValueError(f"the CRS definition references another file: {text[:200]!r}")
    epsg_match = re.fullmatch(r"EPSG:(\d+)", text.strip(), re.IGNORECASE)
    return CRS.from_epsg(int(epsg_match[1])) if epsg_match else CRS.from_wkt(text.strip())


def _parse_world_file(text: str) -> Affine:
    """Return the transform in `text`. A world file locates the centre of the first pixel, not its corner."""
    a, d, b, e, x, y = (float(number.replace(",", ".")) for number in text.split())
    return Affine(a, b, x, d, e, y) @ Affine.translation(-0.5, -0.5)


def _parse_band_metadata(band: ElementTree.Element) -> SidecarBandMetadata:
    nodata = band.findtext("NoDataValue")
    return SidecarBandMetadata(
        nodata=float(nodata) if nodata else None,
        description=band.findtext("Description"),
        units=band.findtext("UnitType"),
        scale=float(band.findtext("Scale") or 1),
        offset=float(band.findtext("Offset") or 0),
    )


def _parse_aux_xml(metadata: SidecarMetadata, content: bytes, needs_georeference: bool) -> None:
    root = ElementTree.fromstring(content)
    metadata.bands = {int(band.get("band", 1)): _parse_band_metadata(band) for band in root.findall("PAMRasterBand")}
    if needs_georeference and (srs := root.findtext("SRS")):
        metadata.crs = _parse_crs(srs)
    if needs_georeference and (numbers := root.findtext("GeoTransform")):
        x, a, b, y, d, e = map(float, numbers.split(","))
        metadata.transform = Affine(a, b, x, d, e, y)


def read_sidecars(file: InputFile, needs_georeference: bool) -> SidecarMetadata:
    """Return the metadata in the sidecars of `file`. As in GDAL, an .aux.xml takes precedence over a world file."""
    metadata = SidecarMetadata()
    for kind, sidecar in find_sidecars(file).items():
        try:
            if kind == "notes":
                _parse_aux_xml(metadata, sidecar.read_bytes(MAX_SIDECAR_BYTES), needs_georeference)
            elif needs_georeference and kind == "world" and not metadata.transform:
                metadata.transform = _parse_world_file(sidecar.read_bytes(MAX_SIDECAR_BYTES).decode("utf-8-sig"))
            elif needs_georeference and kind == "projection" and not metadata.crs:
                metadata.crs = _parse_crs(sidecar.read_bytes(MAX_SIDECAR_BYTES).decode("utf-8-sig"))
        except (ValueError, LookupError, CRSError, ElementTree.ParseError) as error:
            raise InputError("sidecar_damaged", sidecar.name) from error
    return metadata
