"""The provenance that every export embeds: threshold, corrections, credits and whether it is simulated."""

import functools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from floodcore.errors import InputError
from floodcore.io import files
from floodcore.layers import attribution, gazetteer
from floodcore.layers.config import Layers
from floodcore.messages.i18n import ENGLISH, use_locale
from floodcore.presentation import labels, summary
from floodcore.results.result import Result
from floodcore.scenes.autodetect.providers import find_provider
from floodcore.types import Paths

MAX_FILES_READ = 20
HEADER_BYTES = 2**16  # a file's column names and tags are near its start
# Credits by a pattern in the file name or header. Other layers are credited by file name only.
PROVIDER_PATTERNS = {
    r"openstreetmap|gis_osm_|hotosm|\bosm_?id\b|\bother_tags\b|\"@id\"": "© OpenStreetMap contributors, ODbL",
    r"overture": "Overture Maps Foundation",
    r"geoboundaries|\bshapeGroup\b": "geoBoundaries",
    r"\bgadm|\bGID_0\b": "GADM",
    r"worldpop|_ppp_20\d\d|_pop_20\d\d_CN_": "WorldPop, CC BY 4.0",
    r"GHS_POP": "Global Human Settlement Layer, European Commission",
    r"\bhrsl": "Meta High Resolution Settlement Layer, CC BY 4.0",
    r"worldcover": "ESA WorldCover, CC BY 4.0",
    r"Copernicus_DSM|cop-dem": "Copernicus DEM",
    r"jrc-gsw|(occurrence|seasonality)_\d+[EW]_\d+[NS]": "JRC Global Surface Water",
}


class Provenance(NamedTuple):
    simulated: bool
    threshold: float
    corrections: str
    credits: str

    def to_dict(self) -> dict[str, str]:
        return {
            "simulated": "yes" if self.simulated else "no",
            "threshold": str(self.threshold),
            "corrections": self.corrections,
            "credits": self.credits,
        }

    def to_tags(self) -> dict[str, str]:
        return {name.upper(): value for name, value in self.to_dict().items()}

    def to_text(self) -> str:
        return "\n".join(f"{name.capitalize()}: {value}" for name, value in self.to_dict().items())


@functools.lru_cache(16)  # each threshold step asks again, and a search takes about 50 ms per file
def _match_providers(text: str) -> tuple[str, ...]:
    return tuple(name for pattern, name in PROVIDER_PATTERNS.items() if re.search(pattern, text, re.IGNORECASE))


def _detect_providers(paths: Paths) -> list[str]:
    """Return the credits embedded in the files at `paths`, and those matched by `PROVIDER_PATTERNS` in the others."""
    search_texts = [path.name for path in files.to_path_list(paths)]
    attributions = []
    with suppress(InputError):  # a correction's files may have been deleted
        for file in files.collect_files(paths)[:MAX_FILES_READ]:
            if embedded_credit := attribution.read_embedded_credit(file):
                attributions.append(embedded_credit)
            else:
                attribute_file = (file.suffix == ".shp" and file.find_sibling(f"{file.stem}.dbf")) or file
                search_texts += [file.name, attribute_file.read_bytes(HEADER_BYTES).decode("latin-1")]
    return [*attributions, *_match_providers("\n".join(search_texts))]


def _collect_scene_credits(result: Result) -> list[str]:
    """Return the scene providers' credits from the file names in `result`, since the files may have been deleted."""
    inputs = result.record.inputs
    providers = [find_provider(PurePath(band.file).stem) for band in (*inputs.pre.bands, *inputs.post.bands)]
    return [f"Radar scenes processed by {provider.credit}." for provider in providers if provider.credit]


def _format_layer_credit(role: str, paths: Paths) -> str:
    providers = "; ".join(_detect_providers(paths))
    heading = "DEM" if role == "dem" else role.replace("_", " ").capitalize()
    return f"{heading}: {files.describe_paths(paths)}" + (f" ({providers})." if providers else ".")


def collect_layer_credits(results: Iterable[Result], layers: Layers) -> list[str]:
    """Return the credits of `layers`, and of the scene providers, correction layers and gazetteer of `results`."""
    attributions = [_format_layer_credit(role, paths) for role, paths in layers.get_provided_paths().items()]
    for result in results:
        attributions += _collect_scene_credits(result)
        for step in result.record.corrections:
            if step.paths and step.kind in ("slope", "permanent_water"):
                attributions.append(_format_layer_credit("dem" if step.kind == "slope" else step.kind, step.paths))
        if result.grid.crs and not result.is_simulated:
            attributions.append(gazetteer.CREDIT)
    return list(dict.fromkeys(attributions))


@use_locale(ENGLISH)  # provenance is machine-readable
def build_provenance(result: Result, layers: Layers) -> Provenance:
    applied_corrections = [
        labels.CORRECTION_LABELS[step.kind].format(**vars(step)) for step in result.record.corrections
    ]
    if result.record.added_flood:
        applied_corrections.append(f"flood added from {result.record.format_flood_sources()}")
    credits = " ".join([summary.get_data_credit(result), *collect_layer_credits([result], layers)])
    return Provenance(result.is_simulated, result.threshold, "; ".join(applied_corrections) or "none", credits)


def merge_provenance(passes: Sequence[Result], layers: Layers) -> dict[str, str]:
    """Return the provenance of all passes, joining the values that differ with " | "."""
    pass_metadata = [build_provenance(result, layers).to_dict() for result in passes]
    metadata = {name: " | ".join(dict.fromkeys(entry[name] for entry in pass_metadata)) for name in pass_metadata[0]}
    scene_credits = dict.fromkeys(map(summary.get_data_credit, passes))
    return metadata | {"credits": " ".join([*scene_credits, *collect_layer_credits(passes, layers)])}
