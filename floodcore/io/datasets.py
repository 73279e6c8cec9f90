"""The files on disk that make up an input: the file itself with its sidecars, or the data files of a directory."""

import glob
from pathlib import Path

from floodcore.io import drivers, files

SIDECAR_SUFFIXES = (
    *(".aux.xml" if suffix == ".xml" else suffix for suffix in drivers.SIDECAR_SUFFIXES),
    *(".dbf", ".shx", ".cpg", ".pngw", ".jpgw", ".jpegw", ".tiffw", ".bpw", ".bmpw", ".igw", ".gpkg-wal"),
)
DATA_SUFFIXES = (
    *drivers.LAYER_SUFFIXES,
    *files.SCENE_SUFFIXES,
    *files.VECTOR_SUFFIXES,
    *files.TEXT_TABLE_SUFFIXES,
    *files.WORKBOOK_SUFFIXES,
    *files.GZIP_SUFFIXES,
    *SIDECAR_SUFFIXES,
    *(".zip", ".dim", ".safe", ".xml", ".qml"),
)


def _list_directory_files(directory: Path) -> list[Path]:
    paths = set[Path]()
    for file in files.collect_files(directory):
        if file.path.name == files.GEODATABASE_CATALOG:
            paths.update(path for path in file.path.parent.iterdir() if path.is_file())
        elif file.path.name.lower().endswith(DATA_SUFFIXES):
            paths.add(file.path)
    return sorted(paths)


def list_dataset_files(path: Path) -> list[Path]:
    """Return the files that reading the input `path` can open. All are under the parent of `path`."""
    if path.is_dir():
        return _list_directory_files(path)
    siblings = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    sidecars = [sibling for sibling in siblings if sibling != path and sibling.name.lower().endswith(SIDECAR_SUFFIXES)]
    data_directory = path.with_suffix(".data")
    snap_files = _list_directory_files(data_directory) if path.suffix.lower() == ".dim" else []
    return [path, *filter(Path.is_file, sidecars), *snap_files]
