"""A streaming writer of uint8 cloud-optimised GeoTIFFs.

GDAL's COG driver can only copy a complete raster, which adds half of the inference time for a swath. This writer
compresses each tile as soon as it is complete, and uses GDAL only to encode the tags.
"""

import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree.ElementTree import SubElement, fromstring, tostring

import cv2
import numpy as np
import rasterio
from isal import isal_zlib

from floodcore.geo.grid import Grid, allow_missing_georeference
from floodcore.geo.window import PixelWindow
from floodcore.types import Array, Colour

TILE_SIZE_PX = 512
MAX_CLASSIC_TIFF_BYTES = 4_000_000_000  # a larger file must be a BigTIFF
SUBFILE_TYPE, WIDTH, HEIGHT, TILE_OFFSETS, TILE_BYTES, NODATA = 254, 256, 257, 324, 325, 42113
GDAL_METADATA = 42112
FIRST_GEO_TAG = 33550  # overviews omit the tags from this ID upwards, except NODATA
TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 12: 8, 16: 8}
# The name, `GDALRATFieldType` and `GDALRATFieldUsage` of each column.
ATTRIBUTE_TABLE_FIELDS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
STRUCTURAL_METADATA = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)


class TiffTag(NamedTuple):
    type: int
    data: bytes

    @staticmethod
    def from_integers(numbers: list[int], is_64_bit: bool = False) -> TiffTag:
        return TiffTag(16 if is_64_bit else 4, np.array(numbers, "<u8" if is_64_bit else "<u4").tobytes())


class PyramidLevel:
    """One resolution level. Each complete tile is compressed to `spool`, and downsampled into `next_level`."""

    def __init__(self, window: PixelWindow, spool: IO[bytes], nodata: int, is_averaged: bool) -> None:
        self.window = window
        self.spool = spool
        self.nodata = nodata
        self.is_averaged = is_averaged
        self.partial_tiles: dict[PixelWindow, tuple[Array, int]] = {}  # pixels, and the count of unwritten ones
        self.spooled_tiles: dict[PixelWindow, tuple[int, int]] = {}  # offset in `spool`, and size in bytes
        self.next_level = (
            PyramidLevel(PixelWindow(0, 0, *window.get_decimated_shape(2)), spool, nodata, is_averaged)
            if max(window.shape) > TILE_SIZE_PX
            else None
        )

    def write(self, values: Array, window: PixelWindow) -> None:
        for tile in window.align(TILE_SIZE_PX).iter_tiles(TILE_SIZE_PX) if window.size else ():
            overlap = tile & window
            pixels, missing_count = (
                self.partial_tiles.pop(tile) if tile in self.partial_tiles else self._create_empty_tile(tile)
            )
            pixels[overlap.get_slices_in(tile)] = values[overlap.get_slices_in(window)]
            if missing_count > overlap.size:
                self.partial_tiles[tile] = pixels, missing_count - overlap.size
            else:
                self._flush_tile(tile, pixels)

    def _create_empty_tile(self, tile: PixelWindow) -> tuple[Array, int]:
        return np.full((TILE_SIZE_PX, TILE_SIZE_PX), self.nodata, "uint8"), (tile & self.window).size

    def _flush_tile(self, tile: PixelWindow, pixels: Array) -> None:
        compressed = isal_zlib.compress(pixels.data, 1)
        self.spooled_tiles[tile] = self.spool.tell(), len(compressed)
        self.spool.write(compressed)
        if self.next_level:
            halved = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST)
            if self.is_averaged:
                nodata_count = cv2.resize(
                    (pixels == self.nodata) * np.uint8(4), halved.shape, interpolation=cv2.INTER_AREA
                )
                np.copyto(
                    halved, cv2.resize(pixels, halved.shape, interpolation=cv2.INTER_AREA), where=nodata_count == 0
                )
            self.next_level.write(halved, PixelWindow(*(edge // 2 for edge in tile)) & self.next_level.window)

    def list_tile_ranges(self) -> list[tuple[int, int]]:
        """Return the spool offset and size of each tile, in row-major order."""
        return [self.spooled_tiles[tile] for tile in self.window.align(TILE_SIZE_PX).iter_tiles(TILE_SIZE_PX)]


def _build_template_tags(
    grid: Grid, colours: dict[int, Colour] | None, nodata: int, metadata: dict[str, str]
) -> dict[int, TiffTag]:
    """Return the TIFF tags that GDAL writes for a one-pixel raster with these settings."""
    layout = {
        "tiled": True,
        "blockxsize": TILE_SIZE_PX,
        "blockysize": TILE_SIZE_PX,
        "compress": "deflate",
        "endianness": "little",
    }
    with allow_missing_georeference(), rasterio.MemoryFile() as memory_file:
        profile = grid.crop(PixelWindow(0, 0, 1, 1)).profile
        with memory_file.open(driver="GTiff", count=1, dtype="uint8", nodata=nodata, **layout, **profile) as dataset:
            if colours:
                dataset.write_colormap(1, colours)
            dataset.update_tags(**metadata)
        content = memory_file.read()
    (start,) = struct.unpack_from("<I", content, 4)
    (count,) = struct.unpack_from("<H", content, start)
    tags = {}
    for entry in range(start + 2, start + 2 + 12 * count, 12):
        tag_id, field_type, value_count, offset = struct.unpack_from("<HHII", content, entry)
        size = value_count * TYPE_BYTES[field_type]
        value_offset = offset if size > 4 else entry + 8
        tags[tag_id] = TiffTag(field_type, content[value_offset : value_offset + size])
    return tags


def _add_attribute_table(metadata_tag: TiffTag, class_names: dict[int, str], colours: dict[int, Colour]) -> TiffTag:
    """Return `metadata_tag` with a raster attribute table, which GDAL reads from 3.12 and QGIS uses as the legend."""
    root = fromstring(metadata_tag.data.rstrip(b"\0"))
    item = SubElement(root, "Item", name="DEFAULT_RASTER_ATTRIBUTE_TABLE", sample="0", role="rat")
    table = SubElement(item, "GDALRasterAttributeTable", tableType="thematic")
    for index, (name, field_type, usage) in enumerate(ATTRIBUTE_TABLE_FIELDS):
        field = SubElement(table, "FieldDefn", index=str(index))
        for tag, value in {"Name": name, "Type": field_type, "Usage": usage}.items():
            SubElement(field, tag).text = str(value)
    for index, (pixel_value, name) in enumerate(class_names.items()):
        row = SubElement(table, "Row", index=str(index))
        for value in (pixel_value, name, *colours[pixel_value][:3]):
            SubElement(row, "F").text = str(value)
    return metadata_tag._replace(data=tostring(root, "unicode").encode() + b"\0")


def _encode_ifd(tags: dict[int, TiffTag], start: int, is_last: bool, is_bigtiff: bool) -> bytes:
    """Encode `tags` as an image file directory at offset `start`, followed by its out-of-line values."""
    count_format, offset_format = ("Q", "Q") if is_bigtiff else ("H", "I")
    offset_bytes = struct.calcsize(offset_format)
    entries = struct.pack(f"<{count_format}", len(tags))
    end = start + len(entries) + len(tags) * (4 + 2 * offset_bytes) + offset_bytes
    values = b""
    for tag_id, (field_type, data) in sorted(tags.items()):
        entries += struct.pack(f"<HH{offset_format}", tag_id, field_type, len(data) // TYPE_BYTES[field_type])
        if len(data) <= offset_bytes:
            entries += data.ljust(offset_bytes, b"\0")
        else:
            entries += struct.pack(f"<{offset_format}", end + len(values))
            values += data + b"\0" * (len(data) % 2)
    return entries + struct.pack(f"<{offset_format}", 0 if is_last else end + len(values)) + values


def _encode_header(
    levels: list[PyramidLevel], template: dict[int, TiffTag], data_start: int, is_bigtiff: bool
) -> bytes:
    """Encode the header and all IFDs, for tiles stored smallest overview first. `data_start` does not affect size."""
    ghost_area = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(STRUCTURAL_METADATA), STRUCTURAL_METADATA)
    ghost_area += b"\0" * (len(ghost_area) % 2)
    header = struct.pack("<2sHHHQ", b"II", 43, 8, 0, 16 + len(ghost_area)) if is_bigtiff else b""
    header = (header or struct.pack("<2sHI", b"II", 42, 8 + len(ghost_area))) + ghost_area
    sizes = [[size for _, size in level.list_tile_ranges()] for level in levels]
    for index, level in enumerate(levels):
        level_start = data_start + sum(size + 8 for coarser_sizes in sizes[index + 1 :] for size in coarser_sizes)
        offsets = level_start + 4 + np.cumsum([0, *(size + 8 for size in sizes[index][:-1])])
        tags = {
            tag_id: tag for tag_id, tag in template.items() if not index or tag_id < FIRST_GEO_TAG or tag_id == NODATA
        }
        tags |= {SUBFILE_TYPE: TiffTag.from_integers([1])} if index else {}
        tags |= {
            WIDTH: TiffTag.from_integers([level.window.right]),
            HEIGHT: TiffTag.from_integers([level.window.bottom]),
        }
        tags |= {
            TILE_OFFSETS: TiffTag.from_integers(offsets.tolist(), is_bigtiff),
            TILE_BYTES: TiffTag.from_integers(sizes[index]),
        }
        header += _encode_ifd(tags, len(header), level is levels[-1], is_bigtiff)
    return header


@contextmanager
def open_cog_writer(
    path: Path,
    grid: Grid,
    colours: dict[int, Colour] | None,
    nodata: int = 255,
    *,
    class_names: dict[int, str] | None = None,
    **metadata: str,
) -> Iterator[PyramidLevel]:
    """Yield a writer that must receive each pixel of `grid` once. Overviews are averaged unless there are `colours`."""
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        levels = [PyramidLevel(grid.window, spool, nodata, is_averaged=not colours)]
        while levels[-1].next_level:
            levels.append(levels[-1].next_level)
        yield levels[0]
        template = _build_template_tags(grid, colours, nodata, metadata)
        if class_names and colours:
            template[GDAL_METADATA] = _add_attribute_table(template[GDAL_METADATA], class_names, colours)
        is_bigtiff = spool.tell() > MAX_CLASSIC_TIFF_BYTES
        with path.open("wb") as file:
            file.write(
                _encode_header(levels, template, len(_encode_header(levels, template, 0, is_bigtiff)), is_bigtiff)
            )
            for start, size in (tile for level in reversed(levels) for tile in level.list_tile_ranges()):
                spool.seek(start)
                compressed = spool.read(size)
                file.write(struct.pack("<I", size) + compressed + compressed[-4:])
