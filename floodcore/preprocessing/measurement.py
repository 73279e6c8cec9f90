"""Reading the pixels of a slice as denoised, calibrated radar brightness."""

import copy
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal import isal_zlib

from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.preprocessing import noise
from floodcore.preprocessing.safe import Slice
from floodcore.types import Array

CHUNK_BYTES = 2**22
MAX_BYTES_PER_PIXEL = 8  # four times that of the uint16 samples, which allows for overviews and tile padding
MAX_HEADER_BYTES = 2**24


def _iter_member_chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield the content of `member`, and verify its checksum. ISA-L inflates about three times as fast as zlib."""
    if member.compress_type != zipfile.ZIP_DEFLATED:
        with archive.open(member) as stream:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")
        return
    compressed_member = copy.copy(member)
    compressed_member.compress_type, compressed_member.file_size = zipfile.ZIP_STORED, member.compress_size
    del compressed_member.CRC  # which is that of the inflated bytes
    decompressor, checksum, size_bytes = isal_zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
    with archive.open(compressed_member) as stream:
        while not decompressor.eof and size_bytes <= member.file_size:
            compressed = decompressor.unconsumed_tail or stream.read(CHUNK_BYTES)
            chunk = decompressor.decompress(compressed, CHUNK_BYTES)
            if not compressed and not chunk:
                break
            checksum, size_bytes = isal_zlib.crc32(chunk, checksum), size_bytes + len(chunk)
            yield chunk
    if (checksum, size_bytes) != (member.CRC, member.file_size):
        raise zipfile.BadZipFile(f"bad CRC-32 or size for {member.filename}")


def _extract_member(file: InputFile, directory: Path, on_bytes: Callable[[int], None]) -> InputFile:
    """Extract the zip member `file` to `directory`, as a sparse file. A deflated stream has no random access."""
    directory.mkdir(parents=True, exist_ok=True)
    if file.size > shutil.disk_usage(directory).free:
        raise InputError("disk_full", file.path.name)
    path, zeros = directory / file.name, bytes(CHUNK_BYTES)
    try:
        with zipfile.ZipFile(file.path) as archive, path.open("wb") as output:
            for chunk in _iter_member_chunks(archive, archive.getinfo(file.member)):
                if zeros.startswith(chunk):
                    output.seek(output.tell() + len(chunk))
                else:
                    output.write(chunk)
                on_bytes(len(chunk))
            output.truncate()
    except (EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError("zip_damaged", file.path.name) from error
    return InputFile(path, size=file.size)


def _find_outer_edges(grd_slice: Slice, slices: Sequence[Slice]) -> frozenset[str]:
    """Return the edges of `grd_slice` that no other of `slices` continues."""
    edges = {"top", "left", "bottom", "right"}
    for other in slices:
        offset_s = (other.start_time - grd_slice.start_time).total_seconds()
        tolerance_s = 2 * other.geometry.line_interval_s
        if abs(offset_s + other.geometry.duration_s) < tolerance_s:
            edges.discard("top")
        if abs(offset_s - grd_slice.geometry.duration_s) < tolerance_s:
            edges.discard("bottom")
    return frozenset(edges)


@dataclass(frozen=True)
class SliceReader:
    """A reader of the `rasters` of a slice by polarisation. `noisy_edges` are those that may have border noise."""

    grd_slice: Slice
    rasters: dict[str, RasterReader]
    noisy_edges: frozenset[str]

    def _read_intensity(self, polarisation: str, window: PixelWindow) -> tuple[Array, Array]:
        """Return the amplitude in `window`, and its square without thermal noise, which may be negative."""
        amplitude = self.rasters[polarisation].read([1], window)[0]
        intensity = np.square(amplitude, dtype="float32")
        if thermal_noise := self.grd_slice.channels[polarisation].noise:
            intensity -= thermal_noise.interpolate(window)
        return amplitude, intensity

    def read_beta0(self, window: PixelWindow) -> tuple[list[Array], Array]:
        """Return the beta0 of each polarisation in `window`, and the mask of valid pixels. Others are 0."""
        bands, is_valid = [], np.ones(window.shape, bool)
        for polarisation in self.rasters:
            amplitude, intensity = self._read_intensity(polarisation, window)
            is_valid &= amplitude > 0
            bands.append(self.grd_slice.channels[polarisation].calibration.to_beta0(intensity, window))
        for edge, border in noise.get_border_windows(window, self.grd_slice.geometry.extent, self.noisy_edges).items():
            is_noise = noise.find_border_noise(*self._read_intensity("VV", border), edge)
            overlap = border & window
            is_valid[overlap.get_slices_in(window)] &= ~is_noise[overlap.get_slices_in(border)]
        for band in bands:
            np.copyto(band, 0, where=~is_valid)
        return bands, is_valid


def open_readers(
    slices: Sequence[Slice], polarisations: Sequence[str], scratch_directory: Path, on_progress: Callable[[float], None]
) -> list[SliceReader]:
    """Return a reader for each of `slices`. Zipped images are extracted to `scratch_directory` first."""
    measurements = [item.channels[polarisation].measurement for item in slices for polarisation in polarisations]
    total_bytes, extracted_bytes = sum(file.size for file in measurements if file.member), 0

    def count_bytes(byte_count: int) -> None:
        nonlocal extracted_bytes
        extracted_bytes += byte_count
        on_progress(min(extracted_bytes / max(total_bytes, 1), 1))

    def open_raster(index: int, polarisation: str) -> RasterReader:
        file, extent = slices[index].channels[polarisation].measurement, slices[index].geometry.extent
        if file.size <= MAX_BYTES_PER_PIXEL * extent.size + MAX_HEADER_BYTES:
            directory = scratch_directory / str(index)
            raster = RasterReader(_extract_member(file, directory, count_bytes) if file.member else file)
            if raster.grid.window == extent:
                return raster
        raise InputError("raw_size_differs", slices[index].name, file=file.name)

    return [
        SliceReader(
            item,
            {polarisation: open_raster(index, polarisation) for polarisation in polarisations},
            _find_outer_edges(item, slices) if item.ipf_version < noise.FIRST_CLEAN_BORDER_IPF else frozenset(),
        )
        for index, item in enumerate(slices)
    ]
