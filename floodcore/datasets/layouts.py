"""Discover the labelled tiles of a dataset, in the directory layouts that flood datasets use."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from floodcore.errors import InputError
from floodcore.io import files

ROLE_DIRECTORY_NAMES = {
    "pre": ("a", "pre", "before"),
    "post": ("b", "post", "after"),
    "reference": ("label", "labels", "gt", "mask", "masks"),
}
ROLE_PATTERNS = {
    "pre": "pre(?:flood)?|before",
    "post": "post(?:flood)?|after",
    "reference": "reference|labels?|mask|gt|truth",
}


@dataclass(frozen=True)
class DatasetTile:
    """The files of one labelled pair. For a single-date tile, `pre` equals `post`."""

    name: str
    group: str  # the event; its tiles all go to the same subset of a split
    pre: list[Path]
    post: list[Path]
    reference: list[Path]


def _strip_role(stem: str, role: str) -> str | None:
    remainder, count = re.subn(rf"(?i)(?<![a-z])(?:im)?(?:{ROLE_PATTERNS[role]})(?![a-z])", "", stem)
    return remainder.strip("_-. ") if count else None


def _match_tiles_by_directory(children: dict[str, Path]) -> Iterator[DatasetTile]:
    role_directories = [
        next((children[name] for name in names if name in children and children[name].is_dir()), None)
        for names in ROLE_DIRECTORY_NAMES.values()
    ]
    if not all(role_directories):
        return
    paths_by_name: dict[str, dict[str, Path]] = defaultdict(dict)
    for role, role_directory in zip(ROLE_DIRECTORY_NAMES, filter(None, role_directories), strict=True):
        for path in sorted(role_directory.glob("[!.]*")):
            if path.suffix.lower() in files.RASTER_SUFFIXES:
                paths_by_name[(_strip_role(path.stem, role) or path.stem).replace("__", "_")][role] = path
    if not any(len(roles) == 3 for roles in paths_by_name.values()):
        return
    for name, roles in paths_by_name.items():
        if missing := [role for role in ROLE_DIRECTORY_NAMES if role not in roles]:
            path = next(iter(roles.values()))
            raise InputError("tile_incomplete", Path(*path.parts[-3:]), roles=" or ".join(missing))
        yield DatasetTile(name, "", *([roles[role]] for role in ROLE_DIRECTORY_NAMES))


def _match_tiles_by_name(directory: Path, children: dict[str, Path]) -> Iterator[DatasetTile]:
    paths_by_name: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    suffix_roles = {"_1": "pre", "_2": "post"} if any(path.stem.endswith("_gt") for path in children.values()) else {}
    for path in children.values():
        if path.is_dir() or path.suffix.lower() in (*files.RASTER_SUFFIXES, *files.VECTOR_SUFFIXES, ".zip"):
            role_matches = [
                (role, remainder) for role in ROLE_PATTERNS if (remainder := _strip_role(path.stem, role)) is not None
            ]
            role_matches = role_matches[-1:] or [
                (role, path.stem[:-2]) for suffix, role in suffix_roles.items() if path.stem.endswith(suffix)
            ]
            for role, remainder in role_matches:
                paths_by_name[re.sub(r"(?i)[_\-. ]*v[vh]\b", "", remainder).strip("_-. ")][role].append(path)
    for name, roles in paths_by_name.items():
        if len(roles) == 3:
            yield DatasetTile(name or directory.name, "", *(roles[role] for role in ROLE_PATTERNS))


def _discover_tiles(directory: Path) -> Iterator[DatasetTile]:
    children = {path.name.lower(): path for path in sorted(directory.glob("[!.]*"))}
    if (directory / "postflood1_01.tiff").exists():  # the Puerto Rico sample
        pre, post = (sorted(directory.glob(f"{date}_0[1-5].tiff")) for date in ("preflood3", "postflood1"))
        yield DatasetTile(directory.name, "", pre, post, [directory / "reference"])
    elif tiles := list(_match_tiles_by_directory(children)) or list(_match_tiles_by_name(directory, children)):
        yield from tiles
    else:
        for child in children.values():
            yield from _discover_tiles(child) if child.is_dir() and not child.is_symlink() else ()


def _find_split_directories(directory: Path, split_name: str) -> list[Path]:
    """Return the directories named `split_name` at any depth, since datasets are often nested or split per event."""
    children = [child for child in sorted(directory.glob("[!.]*")) if child.is_dir()]
    matches = [child for child in children if child.name.lower() == split_name]
    return matches or [
        split_directory
        for child in children
        if not child.is_symlink()
        for split_directory in _find_split_directories(child, split_name)
    ]


def _list_tiles(directory: Path) -> list[DatasetTile]:
    labels = {path.name.replace("LabelHand", "S1Hand"): path for path in directory.rglob("*_LabelHand.tif")}
    chips = [path for path in sorted(directory.rglob("*_S1Hand.tif")) if path.name in labels]
    single_dates = [
        DatasetTile(path.stem, path.name.split("_")[0], [path], [path], [labels[path.name]]) for path in chips
    ]
    return single_dates or list(_discover_tiles(directory))


def find_tiles(dataset: Path, split_name: str) -> list[DatasetTile]:
    """Return the tiles of `dataset`: only those in `split_name` ("train" or "test") directories, if it has any."""
    if not dataset.is_dir():
        raise InputError("no_dataset_folder", dataset)
    search_directories = _find_split_directories(dataset, split_name) or [dataset]
    tiles = [tile for directory in search_directories for tile in _list_tiles(directory)]
    if not tiles:
        raise InputError("empty_dataset", dataset.absolute().name / search_directories[0].relative_to(dataset))
    if split_name == "train":  # exclude `test` even when there is no `train` directory
        test_directories = set(_find_split_directories(dataset, "test"))
        return [tile for tile in tiles if test_directories.isdisjoint(tile.post[0].parents)] or tiles
    return tiles
