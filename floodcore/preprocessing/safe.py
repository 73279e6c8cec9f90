"""Discovery and validation of Sentinel-1 GRD products in the SAFE layout, as zips or directories."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import shapely
from shapely import affinity

from floodcore.errors import InputError
from floodcore.io import files, limits
from floodcore.io.files import InputFile
from floodcore.preprocessing.annotation import get_text, open_xml
from floodcore.preprocessing.calibration import Calibration
from floodcore.preprocessing.geometry import RadarGeometry
from floodcore.preprocessing.noise import ThermalNoise, compute_noise_scale
from floodcore.sar.units import DUAL_POLARISATIONS
from floodcore.types import Paths

MANIFEST_NAME = "manifest.safe"
MAX_PASS_DURATION = timedelta(minutes=30)
# Paths within a product. They match ESA's names, COG_SAFE's, and the short names of cloud catalogues.
FILE_PATTERNS = {
    "annotation": r"annotation/([^/]*-)?{}(-[^/]*)?\.xml",
    "calibration": r"annotation/calibration/calibration-([^/]*-)?{}(-[^/]*)?\.xml",
    "noise": r"annotation/calibration/noise-([^/]*-)?{}(-[^/]*)?\.xml",
    "measurement": r"measurement/([^/]*-)?{}(-[^/]*)?\.tiff?",
}


@dataclass(frozen=True)
class Channel:
    """One polarisation of a slice. `noise` is None if ESA has already subtracted it."""

    measurement: InputFile
    calibration: Calibration
    noise: ThermalNoise | None


@dataclass(frozen=True)
class Slice:
    """One GRD product, which is about 25 s of a pass. `ipf_version` is that of ESA's processor, times 100."""

    name: str
    mission: str
    relative_orbit: int
    direction: str
    ipf_version: int
    geometry: RadarGeometry
    channels: dict[str, Channel]

    @property
    def start_time(self) -> datetime:
        return self.geometry.start_time

    @property
    def polarisations(self) -> tuple[str, ...]:
        return tuple(self.channels)

    @property
    def footprint(self) -> Any:
        return self.geometry.footprint


def _iter_files(path: Path) -> Iterator[InputFile]:
    if path.is_dir():
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith(".") and (entry.is_file() or entry.is_dir() and not entry.is_symlink()):
                yield from _iter_files(entry)
    elif path.suffix.lower() == ".zip" and path.is_file():
        # An image that is mostly nodata has any compression ratio. Its size is checked against its annotation.
        yield from files.list_zip_members(path, check_ratio=False)
    else:
        yield from files.collect_files(path)


def _list_files(path: Path) -> list[InputFile]:
    root = path.parent if path.name == MANIFEST_NAME else path
    try:
        return list(itertools.islice(_iter_files(root), limits.MAX_FILES))
    except OSError as error:
        raise InputError("path_unreadable", path.name, reason=error.strerror) from error


def is_raw_product(paths: Paths) -> bool:
    """Return whether any of `paths` is or contains a SAFE product. An unreadable path gives False."""
    try:
        return any(file.name == MANIFEST_NAME for path in files.to_path_list(paths) for file in _list_files(path))
    except InputError:
        return False


def _open_slice(manifest: InputFile, input_files: list[InputFile]) -> Slice:
    name = manifest.path.name if manifest.member else manifest.directory.name
    files_by_path = {
        (file.directory / file.name).relative_to(manifest.directory).as_posix().lower(): file
        for file in input_files
        if file.directory.is_relative_to(manifest.directory)
    }

    def find_file(kind: str, polarisation: str) -> InputFile | None:
        pattern = FILE_PATTERNS[kind].format(polarisation.lower())
        return next((file for path, file in files_by_path.items() if re.fullmatch(pattern, path)), None)

    def require_file(kind: str, polarisation: str) -> InputFile:
        if not (file := find_file(kind, polarisation)):
            raise InputError("raw_file_missing", name, kind=kind, polarisation=polarisation)
        return file

    with open_xml(manifest, name) as root:
        _check_product_type(name, get_text(root, ".//{*}productType"))
        polarisations = [element.text or "" for element in root.iterfind(".//{*}transmitterReceiverPolarisation")]
        if polarisations and "VV" not in polarisations or find_file("annotation", "HH"):
            raise InputError("raw_not_vv", name, polarisations="+".join(polarisations))
        ipf_version = round(100 * float(root.findall(".//{*}software[@name='Sentinel-1 IPF']")[0].attrib["version"]))
        relative_orbit = int(get_text(root, ".//{*}relativeOrbitNumber"))
    with open_xml(require_file("annotation", "VV"), name) as root:
        _check_product_type(name, get_text(root, "adsHeader/productType"))
        mission, mode = get_text(root, "adsHeader/missionId"), get_text(root, "adsHeader/mode")
        direction = get_text(root, "generalAnnotation/productInformation/pass").lower()
        is_denoised = root.findtext("imageAnnotation/processingInformation/thermalNoiseCorrectionPerformed") == "true"
        geometry = RadarGeometry.from_annotation(root)

    def open_channel(polarisation: str) -> Channel:
        measurement = require_file("measurement", polarisation)
        with open_xml(require_file("calibration", polarisation), name) as root:
            calibration = Calibration.from_annotation(root)
        if is_denoised:
            return Channel(measurement, calibration, None)
        with open_xml(require_file("noise", polarisation), name) as root:
            noise = ThermalNoise.from_annotation(root, compute_noise_scale(ipf_version, mode, calibration.dn_gain))
        return Channel(measurement, calibration, noise)

    channels = {
        polarisation: open_channel(polarisation)
        for polarisation in DUAL_POLARISATIONS
        if polarisation == "VV" or find_file("measurement", polarisation)
    }
    return Slice(name, mission, relative_orbit, direction, ipf_version, geometry, channels)


def _check_product_type(name: str, product_type: str) -> None:
    if product_type != "GRD":
        raise InputError("raw_not_grd", name, product_type=product_type)


def open_passes(paths: Paths) -> list[list[Slice]]:
    """Return the GRD products in `paths` in order of time, grouped by pass."""
    slices = []
    for path in files.to_path_list(paths):
        input_files = _list_files(path)
        if not (manifests := [file for file in input_files if file.name == MANIFEST_NAME]):
            raise InputError("not_raw_product", path.name)
        slices += [_open_slice(manifest, input_files) for manifest in manifests]
    if not slices:
        raise InputError("not_raw_product", files.describe_paths(paths))
    passes: list[list[Slice]] = []
    for item in sorted(slices, key=lambda item: item.start_time):
        first = passes[-1][0] if passes else None
        if not first or item.mission != first.mission or item.start_time - first.start_time > MAX_PASS_DURATION:
            passes.append([])
        passes[-1].append(item)
    return passes


def open_slices(paths: Paths) -> list[Slice]:
    """Return the GRD products in `paths` in order of time. Raise InputError unless they are slices of one pass."""
    slices, *other_passes = open_passes(paths)
    if other_passes:
        raise InputError("raw_passes_differ", slices[0].name, other=other_passes[0][0].name)
    return slices


def get_footprint(slices: Sequence[Slice]) -> Any:
    """Return the union of the footprints of `slices`. Its longitudes are continuous, so they may exceed 180."""
    reference_lon = slices[0].footprint.centroid.x
    return shapely.union_all(
        [
            affinity.translate(item.footprint, 360 * round((reference_lon - item.footprint.centroid.x) / 360))
            for item in slices
        ]
    )
