"""Update the .po files: `python -m floodcore.devtools.update_translations [NEW_LANGUAGE ...]`."""

import ast
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from babel.messages import Catalog, pofile

from floodcore.analysis.exposure import impact
from floodcore.analysis.field_reports import MapState
from floodcore.analysis.roads import accessibility
from floodcore.analysis.temporal import change
from floodcore.analysis.terrain import depth
from floodcore.layers.field_reports import ReportStatus
from floodcore.layers.providers.worldcover import WORLDCOVER_CLASSES
from floodcore.messages import catalog
from floodcore.messages.i18n import LANGUAGES, TRANSLATIONS_DIRECTORY
from floodcore.models.architectures import BUNDLED_ARCHITECTURES
from floodcore.presentation import labels
from floodcore.rendering import raster
from floodcore.results.classes import ADDED_FLOOD_CLASS, FLOOD_CLASSES
from floodcore.results.exclusion import EXCLUSION_CLASSES
from floodcore.utils.paths import PACKAGE_DIRECTORY

GETTEXT_KEYWORDS = {"tr": 1, "mark_translatable": 1, "tr_count": 2}  # number of leading arguments that are msgids
# Message files whose `text` and `app` fields can appear on the Flood map page or in a briefing.
MESSAGE_FILES = (
    "access",
    "app",
    "comparing",
    "evidence",
    "fetching",
    "formats",
    "jobs",
    "layers",
    "mapping",
    "monitoring",
    "overview",
    "rasters",
    "schemas",
    "stages",
    "warnings",
)
HEADER_COMMENT = "# Machine-made, and not reviewed by anyone who speaks the language."
MessageId = str | tuple[str, ...]  # the English text, or its singular and plural


def _extract_terms() -> Iterator[str]:
    """Yield the values that stay English in tables and GIS files, and are translated only for display."""
    for classes in (FLOOD_CLASSES, EXCLUSION_CLASSES, change.CHANGE_CLASSES):
        yield from (name for name, _ in classes.values())
    yield from (name for name, _ in [*raster.ERROR_LEGEND, raster.OUTSIDE_AOI_CLASS, ADDED_FLOOD_CLASS])
    for choices in (
        accessibility.AccessState,
        accessibility.AccessReason,
        impact.FacilityState,
        ReportStatus,
        MapState,
    ):
        yield from get_args(choices)
    yield from ("bridge", "tunnel")
    yield from (architecture.summary for architecture in BUNDLED_ARCHITECTURES.values())
    yield from depth.DEPTH_BAND_LABELS
    yield from WORLDCOVER_CLASSES.values()
    yield from labels.FACILITY_TYPES.values()
    yield from labels.ROAD_CLASSES.values()


def _extract_catalog_messages() -> Iterator[str]:
    for name in MESSAGE_FILES:
        for code in tomllib.loads((Path(catalog.__file__).parent / f"{name}.toml").read_text("utf-8")):
            entry = catalog.load_catalogue()[code]
            yield from (entry[field_name] for field_name in ("text", "singular", "app") if field_name in entry)


def _extract_from_source(path: Path) -> Iterator[MessageId]:
    """Yield the msgids in the Python file `path`, including calls in f-strings, which Babel's extractor misses."""
    calls = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        text_argument_count = GETTEXT_KEYWORDS.get(getattr(call.func, "id", ""), 0)
        if texts := [
            str(argument.value) for argument in call.args[:text_argument_count] if isinstance(argument, ast.Constant)
        ]:
            yield texts[0] if text_argument_count == 1 else tuple(texts)


def collect_message_ids() -> list[MessageId]:
    """Return every translatable msgid. This requires a source checkout."""
    paths = [
        path for name in ("floodcore", "pages") for path in sorted((PACKAGE_DIRECTORY.parent / name).rglob("*.py"))
    ]
    source_ids = [message_id for path in paths for message_id in _extract_from_source(path)]
    return list(dict.fromkeys([*source_ids, *_extract_terms(), *_extract_catalog_messages()]))


def update_catalog(language: str) -> None:
    """Add new msgids, untranslated, to the .po file of `language`, and remove obsolete ones."""
    path = TRANSLATIONS_DIRECTORY / f"{language}.po"
    translations = Catalog(language, project="floodcore", header_comment=HEADER_COMMENT, fuzzy=False)
    if path.exists():
        with path.open("rb") as file:
            translations = pofile.read_po(file)
    template = Catalog(creation_date=translations.creation_date)
    for message_id in collect_message_ids():
        template.add(message_id)
    translations.update(template, no_fuzzy_matching=True)
    for message in translations:
        message.flags.discard("python-format")  # msgids never use %-formatting
    with path.open("wb") as file:
        pofile.write_po(file, translations, width=120, no_location=True, ignore_obsolete=True)


if __name__ == "__main__":
    for language_code in [*LANGUAGES[1:], *sys.argv[1:]]:
        update_catalog(language_code)
