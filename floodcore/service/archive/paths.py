"""The member names of an event's input files. They keep what readers parse, and nothing else of the sender's paths."""

import re
from collections.abc import Iterable
from pathlib import Path

from floodcore.errors import InputError
from floodcore.io import datasets, files
from floodcore.layers.field_reports import parse_status
from floodcore.messages.catalog import Message
from floodcore.results.threshold_warnings import INCOMPLETE_REFERENCES
from floodcore.scenes.autodetect import filenames
from floodcore.scenes.autodetect.polarisations import PRODUCT_MODES
from floodcore.service.archive.format import is_database_journal, sanitize_component
from floodcore.service.events.schema import UPLOADS_DIRECTORY_NAME

NON_SCENE_SUFFIXES = (*files.GEOJSON_SUFFIXES, *files.TEXT_TABLE_SUFFIXES, *files.WORKBOOK_SUFFIXES)


def _list_parsed_directories(path: Path) -> tuple[str, ...]:
    """Return the last directory names of `path` from which a reader infers a date, polarisation, status or warning."""
    if pattern := next(filter(path.match, INCOMPLETE_REFERENCES), None):
        return path.parts[-len(pattern.split("/")) : -1]
    name = path.parent.name
    is_parsed = (
        name.startswith("S1")
        or filenames.TIME_PATTERN.fullmatch(name)
        or filenames.POLARISATION_RUN.fullmatch(re.sub(r"[-_+ ]", "", name))
        or any(re.search(pattern, name, re.IGNORECASE) for pattern in PRODUCT_MODES)
        or parse_status(name)
    )
    return (name,) if is_parsed else ()


class MemberTable:
    """Assigns member names to input paths, and collects the files to store."""

    def __init__(self) -> None:
        self.sources: dict[str, Path] = {}  # by member name
        self._sidecars: dict[str, set[str]] = {}  # by the member name of each input
        self._sources_by_folded_name: dict[str, Path] = {}
        self._directory_numbers: dict[Path, int] = {}
        self._alias_numbers: dict[str, int] = {}

    def _get_directory_name(self, path: Path) -> str:
        """Equal parent names get equal aliases, because the last two components of a scene's path identify its pass."""
        number = self._directory_numbers.setdefault(path.parent, len(self._directory_numbers))
        alias = f"d{self._alias_numbers.setdefault(path.parent.name, len(self._alias_numbers))}"
        directories = map(sanitize_component, _list_parsed_directories(path) or (alias,))
        return "/".join((UPLOADS_DIRECTORY_NAME, str(number), *directories))

    def get_member_name(self, path: Path | str) -> str:
        """Return the member name of the input `path`, without storing it."""
        path = Path(path)
        return f"{self._get_directory_name(path)}/{sanitize_component(path.name)}"

    def add_inputs(self, paths: Iterable[Path], is_scene: bool = False) -> list[str]:
        """Store each of `paths` with its sidecars, or the data files in it, and return their member names."""
        return [self._add_input(path, is_scene) for path in paths if not is_database_journal(path.name)]

    def list_sidecars(self) -> dict[str, list[str]]:
        """Return `EventState.sidecars`. It omits a sidecar that is an input itself, which a user can remove."""
        unlisted = {name: sorted(sidecars - self._sidecars.keys()) for name, sidecars in self._sidecars.items()}
        return {name: sidecars for name, sidecars in unlisted.items() if sidecars}

    def _add_input(self, path: Path, is_scene: bool) -> str:
        if not path.exists():
            raise InputError("event_file_input_missing", path.name)
        input_name, directory_name = self.get_member_name(path), self._get_directory_name(path)
        sidecars = self._sidecars.setdefault(input_name, set())
        for source in datasets.list_dataset_files(path):
            if is_scene and source.suffix.lower() in NON_SCENE_SUFFIXES:
                continue  # such as pass.json, which has the URL of a catalogue
            if is_database_journal(source.name):
                continue  # the writer applies it to its database
            name = "/".join((directory_name, *map(sanitize_component, source.relative_to(path.parent).parts)))
            if self._sources_by_folded_name.setdefault(name.casefold(), source) != source:
                raise InputError("event_file_name_clash", source.name)
            self.sources[name] = source
            if not path.is_dir():
                sidecars.add(name)
        return input_name

    def remove_directories(self, message: Message) -> Message:
        """Return `message` with only the file name of each input path in its parameters."""

        def shorten_parameter(value: object) -> object:
            if isinstance(value, Message):
                return self.remove_directories(value)
            if isinstance(value, str):
                for directory in sorted(self._directory_numbers, reverse=True):
                    if directory.is_absolute() and directory.name:
                        value = re.sub(rf"{re.escape(str(directory))}[/\\]?", "", value)
            return value

        return Message(message.code, **{name: shorten_parameter(value) for name, value in message.parameters.items()})
