"""Name, export, import and delete the user's models. An exported model is a zip of checkpoints and a card."""

import json
import re
import shutil
import unicodedata
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from floodcore.errors import InputError
from floodcore.io import ownership
from floodcore.models import cards, checkpoints, leakage
from floodcore.models.architectures import ARCHITECTURES
from floodcore.models.cards import CARD_FILE, ModelCard
from floodcore.models.leakage import TRAINING_EXTENT_FILE
from floodcore.models.registry import FloodModel, find_model, get_user_models_directory, open_model
from floodcore.types import PathLike
from floodcore.utils import filesystem

MODEL_NAME_PATTERN = re.compile(r"\w(?:[\w .-]{0,58}[\w-])?")
JOINERS = "\u200c\u200d"  # part of the spelling in Persian, Sinhala and other scripts
ERROR_IMAGE_FILES = ("errors_before.png", "errors_after.png")


def _is_valid_name(name: str) -> bool:
    """Combining marks, such as Bengali and Thai vowel signs, count as letters after the first character."""
    marks = {ord(char): "a" for char in name if unicodedata.category(char).startswith("M") or char in JOINERS}
    return bool(MODEL_NAME_PATTERN.fullmatch(name[:1] + name[1:].translate(marks)))


def resolve_model_destination(name: str, overwrite: bool, models_directory: Path | None = None) -> Path:
    """Validate `name` and return the directory for a new model of that name. Only `overwrite` lets it exist."""
    if not _is_valid_name(name):
        raise InputError("bad_model_name", name or "(no name)")
    if name.lower() in ARCHITECTURES:
        raise InputError("shipped_model_name", name)
    directory = (models_directory or get_user_models_directory()) / name
    if directory.exists() and not overwrite:
        raise InputError("model_exists", name)
    return directory


def copy_weights(model: FloodModel, directory: Path) -> None:
    for path in model.directory.glob("*.npz"):
        shutil.copyfile(path, directory / path.name)


def export_model(
    model: str | FloodModel, out: PathLike, models_folder: Path | None = None, *, overwrite: bool = False
) -> Path:
    """Export a model as a zip of its checkpoints and its card.

    Args:
        model: A model, or its name.
        out: The zip to write.
        models_folder: The directory of the user's models. By default, the one in FLOODCORE_HOME.
        overwrite: Replace `out` even if floodcore did not write it.

    Returns:
        The path of the zip.

    Example:
        >>> floodcore.export_model("my-region", "my-region.zip")
    """
    selected_model = find_model(model, models_folder)
    if not overwrite:
        ownership.check_replaceable(Path(out).absolute())
    with filesystem.atomic_file(Path(out)) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(CARD_FILE, json.dumps(selected_model.card.to_json() | {"name": selected_model.name}, indent=1))
        for path in (
            *selected_model.directory.glob("*.npz"),
            *selected_model.directory.glob("*.png"),
            *selected_model.directory.glob(TRAINING_EXTENT_FILE),
        ):
            archive.write(path, path.name)
    return Path(out)


def _read_model_archive(path: Path) -> tuple[str, ModelCard, dict[str, bytes]]:
    """Validate the zip at `path`, and return the model's name, its card, and its other files by name."""
    with zipfile.ZipFile(path) as archive:
        size_bytes = sum(member.file_size for member in archive.infolist())
        if size_bytes > checkpoints.MAX_CHECKPOINT_BYTES:
            raise ValueError(f"archive of {size_bytes} bytes exceeds the limit of {checkpoints.MAX_CHECKPOINT_BYTES}")
        card = cards.parse_card(archive.read(CARD_FILE))
        name = str(json.loads(archive.read(CARD_FILE)).get("name", path.stem))
        architecture = ARCHITECTURES[card.architecture]
        weight_files = {f"{input_type}.npz" for input_type in architecture.input_types} & set(archive.namelist())
        images = set(ERROR_IMAGE_FILES) & set(archive.namelist())
        extent_files = {TRAINING_EXTENT_FILE} & set(archive.namelist())
        contents = {member: archive.read(member) for member in weight_files | images | extent_files}
    for member in extent_files:
        leakage.parse_training_extent(contents[member])
    for member in weight_files:
        checkpoints.read_weights(architecture, contents[member], path.name)
    if not weight_files:
        raise ValueError(f"archive {path.name!r} has no checkpoint for {architecture.input_types}")
    if not all(contents[member].startswith(b"\x89PNG") for member in images):
        raise ValueError(f"images {sorted(images)} in archive {path.name!r} must be PNG files")
    return name, card, contents


def import_model(
    path: PathLike, name: str | None = None, overwrite: bool = False, models_folder: Path | None = None
) -> FloodModel:
    """Add an exported model to the user's models, and return it. No code in the file is executed.

    Args:
        path: A zip that `export_model` wrote.
        name: A new name for the model.
        overwrite: Replace a user model that has the same name.
        models_folder: The directory of the user's models. By default, the one in FLOODCORE_HOME.

    Example:
        >>> floodcore.import_model("my-region.zip", name="delta")
    """
    if not Path(path).exists():
        raise InputError("no_such_file", path)
    try:
        packed_name, card, contents = _read_model_archive(Path(path))
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError("not_a_model", Path(path).name) from error
    directory = resolve_model_destination(name or packed_name, overwrite, models_folder)
    with filesystem.atomic_directory(directory) as staging_directory:
        for member, content in contents.items():
            (staging_directory / member).write_bytes(content)
        cards.write_card(staging_directory, card)
    return open_model(directory)


def delete_model(name: str, models_folder: Path | None = None) -> None:
    """Permanently delete one of the user's models.

    Args:
        name: The model's name.
        models_folder: The directory of the user's models. By default, the one in FLOODCORE_HOME.

    Example:
        >>> floodcore.delete_model("my-region")
    """
    directory = resolve_model_destination(name, True, models_folder)
    if not directory.exists():
        raise InputError("no_own_model", name)
    shutil.rmtree(directory)


def install_model(trained_model: FloodModel, directory: Path, keep_other_checkpoints: bool) -> FloodModel:
    """Move `trained_model` to `directory`, and return it.

    With `keep_other_checkpoints`, existing checkpoints for other input types are preserved.
    """
    card = trained_model.card
    training_extent = leakage.load_training_extent(trained_model)
    with filesystem.atomic_directory(directory) as staging_directory:
        if (
            keep_other_checkpoints
            and (directory / CARD_FILE).exists()
            and (existing_model := open_model(directory)).architecture == trained_model.architecture
        ):
            copy_weights(existing_model, staging_directory)
            card = replace(
                card,
                parameters=max(existing_model.card.parameters, card.parameters),
                training=existing_model.card.training | card.training,
            )
            training_extent |= leakage.load_training_extent(existing_model)
        copy_weights(trained_model, staging_directory)
        cards.write_card(staging_directory, card)
        training_extent.write(staging_directory)
    shutil.rmtree(trained_model.directory)
    return open_model(directory)
