"""Find and open the bundled models and the user's models."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from floodcore.errors import InputError
from floodcore.models import cards
from floodcore.models.architectures import ARCHITECTURES, BUNDLED_ARCHITECTURES, Architecture
from floodcore.models.cards import CARD_FILE, ModelCard
from floodcore.utils import filesystem, hashing
from floodcore.utils.paths import get_bundled_path, get_home_directory


@dataclass(frozen=True)
class FloodModel:
    """An architecture with its weights and its card."""

    name: str
    architecture: Architecture
    directory: Path
    card: ModelCard = field(hash=False, repr=False)

    @property
    def is_bundled(self) -> bool:
        return self.directory.parent == get_bundled_path("weights")

    def get_weights_path(self, bands: tuple[str, ...]) -> Path:
        input_type = self.architecture.get_input_type(bands)
        path = self.directory / f"{input_type}.npz"
        if not path.exists():
            raise InputError("model_lacks_input", self.name, variant=input_type)
        return path

    def compute_checksum(self, bands: tuple[str, ...]) -> str | None:
        """Return the SHA-256 of the checkpoint for `bands`, or None if the model has no such checkpoint."""
        path = self.directory / f"{self.architecture.get_input_type(bands)}.npz"
        return hashing.hash_file(path) if path.exists() else None


def get_user_models_directory() -> Path:
    return get_home_directory() / "models"


def open_model(directory: Path) -> FloodModel:
    try:
        card = cards.parse_card((directory / CARD_FILE).read_bytes())
        return FloodModel(directory.name, ARCHITECTURES[card.architecture], directory, card)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError("card_damaged", directory.name) from error


def find_model_directories(user_models_directory: Path | None = None) -> dict[str, Path]:
    """Return the model directories by name: the bundled models, then the user's."""
    filesystem.recover_interrupted_writes(user_models_directory or get_user_models_directory())
    user_models = {
        card.parent.name: card.parent
        for card in sorted((user_models_directory or get_user_models_directory()).glob(f"[!.]*/{CARD_FILE}"))
    }
    bundled_models = {name: get_bundled_path("weights") / name for name in BUNDLED_ARCHITECTURES}
    return bundled_models | {name: directory for name, directory in user_models.items() if name not in bundled_models}


def list_models(tuned: Path | None = None) -> list[FloodModel]:
    """Return the bundled models, then the user's. A model whose card is damaged is omitted.

    Args:
        tuned: The directory of the user's models. By default, the one in FLOODCORE_HOME.

    Example:
        >>> [model.name for model in floodcore.list_models()]
    """
    models = []
    for directory in find_model_directories(tuned).values():
        with contextlib.suppress(InputError):
            models.append(open_model(directory))
    return models


def find_model(model: str | Path | FloodModel, tuned: Path | None = None) -> FloodModel:
    """Return a model with its card.

    Args:
        model: The model's name or directory.
        tuned: The directory of the user's models. By default, the one in FLOODCORE_HOME.

    Example:
        >>> floodcore.find_model("cct-u-vit").card.parameters
        669482
    """
    if isinstance(model, FloodModel):
        return model
    model_directories = find_model_directories(tuned)
    if str(model) in model_directories:
        return open_model(model_directories[str(model)])
    if (Path(model) / CARD_FILE).exists():
        return open_model(Path(model).absolute())
    raise InputError("no_such_model", model, names=", ".join(model_directories))
