"""Sample datasets: one simulated, and real ones read from FLOODCORE_DATA or downloaded from pinned URLs."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from filelock import FileLock

from floodcore.datasets import canoas
from floodcore.errors import CatalogError, InputError
from floodcore.utils import filesystem, hashing
from floodcore.utils.paths import get_data_directory, get_home_directory

SIMULATED = "simulated-river"
SIMULATED_VERSION = 3
CANOAS = "canoas"
THUMBNAIL_DIRECTORY = Path(__file__).parent / "previews"
_PUERTO_RICO_URL = "https://raw.githubusercontent.com/Rakeshcrypto18/Puerto_Rics_flood_detection/ce75d92f1f7db93377e393e286f0f42aa613366e"
_OMBRIA_URL = "https://raw.githubusercontent.com/geodrak/OMBRIA/38a490355f76da8ce27ed051138f03f3492a6e46"
_CANOAS_URL = (
    "https://raw.githubusercontent.com/JoaoLucasMBC/flood-segmentation-nvidia/790baa01992aba1d57749f45af275cf91a28589e"
)
SOURCE_URLS = {
    "canoas/before": f"{_CANOAS_URL}/stats/data/canoas/s1_no_flood",
    "canoas/after": f"{_CANOAS_URL}/stats/data/canoas/s1",
    "canoas/optical-after": f"{_CANOAS_URL}/stats/data/canoas/s2",
    "puerto-rico": f"{_PUERTO_RICO_URL}/geo_tiffs",
    "puerto-rico/dem": f"{_PUERTO_RICO_URL}/dem_tifs",
    "puerto-rico/reference": f"{_PUERTO_RICO_URL}/testing_shapes",
    **{f"ombria/test/{kind}": f"{_OMBRIA_URL}/OmbriaS1/test/{kind}" for kind in ("BEFORE", "AFTER", "MASK")},
}
CHECKSUMS = dict(line.split() for line in (Path(__file__).parent / "checksums.txt").read_text("ascii").splitlines())


@hashing.register_key_name("Sample", description="about")
@dataclass(frozen=True)
class SampleDataset:
    title: str
    description: str
    files: dict[str, list[str]] = field(default_factory=dict)  # by role, relative to the data directory
    pre_date: str | None = None  # as precise as the publisher states it
    post_date: str | None = None


def _list_cell_files(name: str, cells: range) -> list[str]:
    return [f"puerto-rico/{name}_0{cell}.tiff" for cell in cells]


_MARIA_DESCRIPTION = "Real Sentinel-1 scenes, September 2017, from the Hydrowatchers project."
SAMPLES = {
    SIMULATED: SampleDataset(
        "Simulated river flood", "Made up, with simulated people, roads and districts. Needs no network."
    ),
    CANOAS: SampleDataset(
        "Canoas, Brazil",
        "Real Sentinel-1 scenes of the May 2024 flood in and around a large town, from the Open Flood project. Its"
        " reference, if you have it, is model-labelled and covers only plain cases.",
        {"pre": canoas.list_tile_names("before"), "post": canoas.list_tile_names("after")},
        post_date="2024-05",
    ),
    "puerto-rico": SampleDataset(
        "Puerto Rico, Hurricane Maria",
        f"{_MARIA_DESCRIPTION} Its reference leaves out flooding along the rivers.",
        {
            "pre": _list_cell_files("preflood3", range(1, 6)),
            "post": _list_cell_files("postflood1", range(1, 6)),
            "reference": [name for name in CHECKSUMS if "/reference/" in name],
            "dem": _list_cell_files("dem/dem", range(1, 6)),
        },
        "2017-09-13/2017-09-16",
        "2017-09-20/2017-09-24",
    ),
    "puerto-rico-later": SampleDataset(
        "Puerto Rico, the next pass",
        f"{_MARIA_DESCRIPTION} Compare it with the first pass to see the water recede.",
        {
            "pre": _list_cell_files("preflood3", range(3, 5)),
            "post": _list_cell_files("postflood2", range(3, 5)),
            "dem": _list_cell_files("dem/dem", range(3, 5)),
        },
        "2017-09-13/2017-09-16",
    ),
    **{
        f"ombria-{tile}": SampleDataset(
            f"OMBRIA tile {tile}",
            "A real pair as pictures with no georeference, from Drakonakis et al., 2022.",
            {
                role: [f"ombria/test/{kind.upper()}/S1_{kind}_{tile}.png"]
                for role, kind in (("pre", "before"), ("post", "after"), ("reference", "mask"))
            },
        )
        for tile in ("0172", "0376", "0658")
    },
}


def _download_file(name: str) -> Path:
    """Return the file `name` from FLOODCORE_DATA, which is read-only, or else download it to FLOODCORE_HOME."""
    if (data_directory := os.environ.get("FLOODCORE_DATA")) and (Path(data_directory) / name).is_file():
        return (Path(data_directory) / name).absolute()
    import pooch

    relative_path = PurePosixPath(name)
    pooch.get_logger().setLevel("WARNING")
    try:
        url = f"{SOURCE_URLS[str(relative_path.parent)]}/{relative_path.name}"
        return Path(
            pooch.retrieve(
                url,
                CHECKSUMS[name],
                relative_path.name,
                get_home_directory() / "data" / relative_path.parent,
            )
        )
    except ValueError as error:
        raise CatalogError("sample_damaged", name=relative_path.name) from error
    except OSError as error:
        raise CatalogError("sample_unreachable", name=relative_path.name) from error


def _build_cached_directory(name: str, build: Callable[[Path], None]) -> Path:
    directory = get_home_directory() / "data" / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            with filesystem.atomic_directory(directory) as staging_directory:
                build(staging_directory)
    return directory


def _prepare_simulated_sample() -> dict[str, list[str]]:
    from floodcore.simulation import river

    directory = _build_cached_directory(f"{SIMULATED}-{SIMULATED_VERSION}", river.write_sample)
    scenes = {"pre": "simulated_before.tif", "post": "simulated_after.tif", "reference": "reference.tif"}
    return {role: [str(directory / file)] for role, file in scenes.items()} | river.get_layer_paths(directory)


def _prepare_canoas_sample() -> dict[str, list[str]]:
    """Return the Canoas files by role. The reference is unpublished, so it is included only if present locally."""

    def join_tiles(directory: Path) -> None:
        for role, tiles in SAMPLES[CANOAS].files.items():
            canoas.write_scene([_download_file(tile) for tile in tiles], directory / f"canoas_{role}.tif")

    def join_optical_tiles(directory: Path) -> None:
        paths = [_download_file(tile) for tile in canoas.list_tile_names("optical-after")]
        canoas.write_optical_image(paths, directory / "canoas_optical.tif")

    directory = _build_cached_directory("canoas-mosaic", join_tiles)
    scenes = {role: [str(directory / f"canoas_{role}.tif")] for role in SAMPLES[CANOAS].files}
    with suppress(CatalogError):  # scenes that are already cached must still open offline
        optical_directory = _build_cached_directory("canoas-optical", join_optical_tiles)
        scenes["optical"] = [str(optical_directory / "canoas_optical.tif")]
    reference = get_data_directory() / "canoas" / "reference.tif"
    return scenes | ({"reference": [str(reference)]} if reference.exists() else {})


def sample_files(name: str) -> dict[str, list[str]]:
    """Return the files of a sample, generating or downloading them on first use.

    Args:
        name: Such as "simulated-river", "canoas" or "puerto-rico".

    Returns:
        Paths by role: "pre", "post", and any "reference" and layers.

    Example:
        >>> sample = floodcore.sample_files("simulated-river")
        >>> floodcore.detect(sample["pre"], sample["post"])
    """
    if name not in SAMPLES:
        raise InputError("no_such_sample", name, names=", ".join(SAMPLES))
    if name in (SIMULATED, CANOAS):
        return _prepare_simulated_sample() if name == SIMULATED else _prepare_canoas_sample()
    return {
        role: [str(_download_file(file)) for file in role_files] for role, role_files in SAMPLES[name].files.items()
    }


def get_thumbnail_path(name: str) -> Path:
    return THUMBNAIL_DIRECTORY / f"{name}.png"
