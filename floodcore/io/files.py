"""Expansion of input files, directories and zips into a flat list of files, without extracting zips."""

import functools
import gzip
import itertools
import os
import urllib.parse
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from floodcore.errors import InputError
from floodcore.io import limits
from floodcore.types import Paths
from floodcore.utils import hashing

RASTER_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp", ".img")
NETCDF_SUFFIXES = (".nc", ".nc4")
SCENE_SUFFIXES = RASTER_SUFFIXES + NETCDF_SUFFIXES
GEOJSON_SUFFIXES = (".geojson", ".json", ".geojsonl", ".geojsons", ".geojsonseq", ".ndjson", ".jsonl")
PARQUET_SUFFIXES = (".parquet", ".geoparquet")
VECTOR_SUFFIXES = (
    *GEOJSON_SUFFIXES,
    *PARQUET_SUFFIXES,
    ".gpkg",
    ".shp",
    ".fgb",
    ".gdb",
    ".kml",
    ".kmz",
    ".pbf",
    ".osm",
)
TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")
GZIP_SUFFIXES = tuple(f"{suffix}.gz" for suffix in (*GEOJSON_SUFFIXES, *TEXT_TABLE_SUFFIXES, ".gpkg", ".osm"))
GEODATABASE_CATALOG = "a00000001.gdbtable"  # represents its .gdb directory, whose other files are not listed


@dataclass(frozen=True)
class InputFile:
    """A file on disk or a member of a zip."""

    path: Path
    member: str = ""  # the member name, if `path` is a zip
    size: int = 0
    is_explicit: bool = False  # named by the user, rather than discovered in a directory or a zip
    signature: tuple[int, int] | None = None  # the size and modification time of `path` when it was listed

    @property
    def _virtual_path(self) -> PurePosixPath:
        return PurePosixPath(self.path.as_posix()) / self.member.lstrip("/")

    @property
    def is_gzipped(self) -> bool:
        return self._virtual_path.name.lower().endswith(GZIP_SUFFIXES)

    @property
    def _dataset(self) -> PurePosixPath:
        return self._virtual_path.parent if self._virtual_path.name == GEODATABASE_CATALOG else self._virtual_path

    @property
    def name(self) -> str:
        return self._dataset.name

    @functools.cached_property
    def _content_name(self) -> PurePosixPath:
        return PurePosixPath(self._dataset.stem if self.is_gzipped else self.name)

    @property
    def stem(self) -> str:
        return self._content_name.stem

    @property
    def suffix(self) -> str:
        """The extension of the content: `.csv` for `sites.csv.gz`."""
        return self._content_name.suffix.lower()

    @property
    def directory(self) -> PurePosixPath:
        return self._dataset.parent

    @property
    def gdal_path(self) -> str:
        return f"/vsizip/{{{escape_braces(str(self.path))}}}/{self.member}" if self.member else str(self.path)

    def check_unchanged(self) -> None:
        """Raise InputError if the file changed since it was listed, so that a map never mixes two versions."""
        if self.signature and self.signature != hashing.get_file_signature(self.path):
            raise InputError("file_changed", self.path.name)

    def find_sibling(self, name: str) -> InputFile | None:
        """Return the file `name` in the same directory, or None."""
        if self.member:
            member = self.member.removesuffix(self.name) + name
            return InputFile(self.path, member) if member in _list_member_names(self.path, self.signature) else None
        path = self.path.parent / name
        if not os.path.isfile(path):
            return None
        if path.resolve().parent not in (self.path.parent.resolve(), self.path.resolve().parent):
            raise InputError("sidecar_elsewhere", name)
        return InputFile(path)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Yield the decompressed content as a binary stream."""
        try:
            with (zipfile.Path(self.path, self.member) if self.member else self.path).open("rb") as stream:
                yield gzip.GzipFile(fileobj=stream) if self.is_gzipped else stream
        except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError("file_unreadable", self.name) from error

    def read_bytes(self, count: int = -1) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(count))


def escape_braces(path: str) -> str:
    """Return a GDAL name for `path` to go inside /vsizip/{...}, which has no escape for its delimiters."""
    return f"/vsicached?file={urllib.parse.quote(path)}" if "{" in path or "}" in path else path


def quote_ogr_path(path: str | Path) -> str:
    """Return a read-only GDAL name for `path` that pyogrio does not parse as a URI, where `!` and `;` are syntax.

    pyogrio passes any /vsi name on unchanged, and a subfile from offset 0 is the whole file. Sidecars are still found.
    """
    from pyogrio.util import vsi_path

    name = str(path)
    return name if vsi_path(name) == name else f"/vsisubfile/0,{name}"


@functools.lru_cache(8)
def _list_member_names(path: Path, signature: object) -> frozenset[str]:
    """Return the member names of the zip `path`. `signature` invalidates the cache when the file changes."""
    return frozenset(file.member for file in list_zip_members(path))


def to_path_list(paths: Paths | None) -> list[Path]:
    input_paths = [paths] if isinstance(paths, str | os.PathLike) else paths or []
    return [Path(path).expanduser().absolute() for path in input_paths]


def _is_hidden_path(components: Sequence[str]) -> bool:
    """Return whether a path is hidden, an Office lock file, or an internal file of a geodatabase."""
    if len(components) > 1 and components[-2].lower().endswith(".gdb") and components[-1] != GEODATABASE_CATALOG:
        return True
    return any(
        component.startswith((".", "~$")) and component != "." or component == "__MACOSX" for component in components
    )


def list_zip_members(path: Path, check_ratio: bool = True) -> list[InputFile]:
    """Return the visible members of the zip `path`. Without `check_ratio`, the caller must bound what it reads."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError("zip_damaged", path.name) from error
    exceeds_ratio = check_ratio and any(
        m.file_size > max(limits.MAX_ZIP_RATIO * m.compress_size, limits.MIN_RATIO_CHECK_BYTES) for m in members
    )
    if (
        exceeds_ratio
        or len(members) > limits.MAX_FILES
        or sum(member.file_size for member in members) > limits.MAX_ZIP_BYTES
    ):
        raise InputError(
            "zip_too_large",
            path.name,
            files=limits.MAX_FILES,
            gb=limits.MAX_ZIP_BYTES >> 30,
            zip_ratio=limits.MAX_ZIP_RATIO,
        )
    if any(
        ".." in member.filename.replace("\\", "/").split("/") or member.filename.startswith("/") for member in members
    ):
        raise InputError("zip_escapes", path.name)
    signature = hashing.get_file_signature(path)
    visible_members = [member for member in members if not _is_hidden_path(member.filename.split("/"))]
    return [InputFile(path, member.filename, member.file_size, signature=signature) for member in visible_members]


def _expand_path(path: Path, is_explicit: bool) -> Iterator[InputFile]:
    if path.suffix.lower() == ".gdb" and (path / GEODATABASE_CATALOG).is_file():
        yield from _expand_path(path / GEODATABASE_CATALOG, is_explicit)
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            is_input_directory = entry.is_dir() and not entry.is_symlink() and not (entry / "probability.tif").exists()
            # A subdirectory that holds a result is not an input.
            if not _is_hidden_path([entry.name]) and (entry.is_file() or is_input_directory):
                yield from _expand_path(entry, False)
    elif not path.is_file():
        raise InputError("no_such_file", path)
    elif path.suffix.lower() in (".zip", ".kmz"):
        yield from list_zip_members(path)
    elif path.suffix.lower() == ".dim" and is_explicit:
        yield from _expand_path(path.with_suffix(".data"), False)
    else:
        yield InputFile(
            path, size=path.stat().st_size, is_explicit=is_explicit, signature=hashing.get_file_signature(path)
        )


def collect_files(paths: Paths) -> list[InputFile]:
    files_by_path: dict[str, InputFile] = {}
    for path in to_path_list(paths):
        try:
            files_by_path |= {
                file.gdal_path: file for file in itertools.islice(_expand_path(path, True), limits.MAX_FILES + 1)
            }
        except OSError as error:
            raise InputError("path_unreadable", path.name, reason=error.strerror) from error
        if len(files_by_path) > limits.MAX_FILES:
            raise InputError("too_many_files", path.name, files=limits.MAX_FILES)
    # GDAL must be allowed to read an ENVI image's sidecars, and these types can reference arbitrary files.
    envi_stems = tuple(f"{file.directory / file.stem}." for file in files_by_path.values() if file.suffix == ".img")
    sibling_paths = [
        sibling
        for file in files_by_path.values()
        if file.suffix == ".img" and not file.member
        for sibling in file.path.parent.iterdir()
    ]
    for name in [
        *(str(file.directory / file.name) for file in files_by_path.values()),
        *(path.as_posix() for path in sibling_paths),
    ]:
        if name.lower().endswith((".msk", ".ovr", ".aux")) and name.lower().startswith(
            tuple(map(str.lower, envi_stems))
        ):
            raise InputError("unsafe_sidecar", Path(name).name)
    return list(files_by_path.values())


def describe_paths(paths: Paths) -> str:
    """Return a short description of `paths` for messages."""
    names = [path.name for path in to_path_list(paths)] or ["(no file)"]
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
