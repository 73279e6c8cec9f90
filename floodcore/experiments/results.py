"""The results of an experiment: experiment.json, and the score tables."""

from dataclasses import dataclass, field
from pathlib import Path

from floodcore.errors import InputError
from floodcore.evaluation.tables import Table, to_markdown
from floodcore.messages.catalog import Message
from floodcore.models.cards import TrainingSummary
from floodcore.results.metrics import ConfusionMatrix
from floodcore.utils import filesystem, serialization

FORMAT_VERSION = 1
EXPERIMENT_FILE = "experiment.json"
MODELS_DIRECTORY = "models"
WORK_DIRECTORY = ".work"  # checkpoints from which an interrupted experiment resumes
UNFINISHED_MARKER = "unfinished"
SCORES_FILE = "scores.csv"
CURVES_FILE = "curves.csv"
TABLES_FILE = "tables.md"
FIGURE_TITLES = {
    "scores.png": "Accuracy on the random split, and on held-out ground",
    "learning_curves.png": "Learning curves",
    "flood_maps.png": "Each model's flood map",
    "errors.png": "Each model's errors",
}
OUTPUT_FILES = (
    SCORES_FILE,
    CURVES_FILE,
    TABLES_FILE,
    *FIGURE_TITLES,
    EXPERIMENT_FILE,
)  # EXPERIMENT_FILE is written last, so it marks a finished experiment
MEASURES = {"accuracy": "oa", "kappa": "kappa", "f1": "f1", "miou": "miou"}  # paper's name to score key
HEADINGS = {"accuracy": "Accuracy", "kappa": "Kappa", "f1": "F1", "miou": "mIoU"}
ScoreRow = dict[str, str | float | None]


def _compute_metrics(matrix: ConfusionMatrix | None) -> dict[str, float | None]:
    return {name: matrix.compute_scores()[key] if matrix else None for name, key in MEASURES.items()}


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """The scores, size and timings of one model in an experiment."""

    model: str
    random_split: ConfusionMatrix
    held_out: ConfusionMatrix | None
    parameters: int
    size_mb: float
    inference_s_per_batch: float
    device: str
    training: TrainingSummary

    @property
    def score_row(self) -> ScoreRow:
        return {
            "model": self.model,
            **_compute_metrics(self.random_split),
            **{f"held_out_{name}": value for name, value in _compute_metrics(self.held_out).items()},
            "parameters": self.parameters,
            "size_mb": self.size_mb,
            "training_s": self.training.seconds,
            "training_cpu_s": self.training.cpu_seconds,
            "inference_s_per_batch": self.inference_s_per_batch,
        }


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The result of `experiment`. `scores` has the rows of scores.csv, and `figures` the paths of the images.

    Example:
        >>> study = floodcore.experiment("study", dataset="my-tiles", models=["cnn2d-1"], samples=500, epochs=1)
        >>> max(study.scores, key=lambda row: row["held_out_accuracy"])["model"]
    """

    format: int = FORMAT_VERSION
    key: str  # a hash of the sampled pixels and the hyperparameters
    data: str
    simulated: bool
    unit: str  # of the split: "event", "tile" or "block"
    pieces_held_out: int
    pixels: tuple[int, int, int]  # training, validation, test
    warnings: list[Message]
    trials: list[TrialResult]
    folder: Path = field(default_factory=Path)

    @property
    def title(self) -> str:
        return f"Simulated data: {self.data}" if self.simulated else self.data

    @property
    def scores(self) -> list[ScoreRow]:
        return [trial.score_row for trial in self.trials]

    @property
    def figures(self) -> list[Path]:
        return [self.folder / name for name in FIGURE_TITLES]

    @property
    def method_description(self) -> Message:
        first_trial = self.trials[0]
        training, validation, test = self.pixels
        return Message(
            "experiment_method" if first_trial.held_out else "experiment_method_random_only",
            training=training,
            validation=validation,
            test=test,
            epochs=Message("epoch_count", count=first_trial.training.recipe.epochs),
            seed=first_trial.training.recipe.seed,
            held_out=sum(first_trial.held_out or ()),
            pieces=Message("held_out_count", count=self.pieces_held_out, unit=self.unit),
            device=first_trial.device,
        )

    def build_tables(self) -> dict[str, Table]:
        """Return the score and cost tables by heading, with formatted numbers."""

        def format_metrics(row: ScoreRow, prefix: str) -> dict[str, str]:
            cells = {heading: f"{row[prefix + name]:.3f}" for name, heading in HEADINGS.items()}
            return {"Model": str(row["model"]), **cells}

        def format_cost(trial: TrialResult) -> dict[str, str]:
            return {
                "Model": trial.model,
                "Parameters": f"{trial.parameters:,}",
                "Size, MB": f"{trial.size_mb:.2f}",
                "Training, s": f"{trial.training.seconds:,.1f}",
                "Training, CPU s": f"{trial.training.cpu_seconds:,.1f}",
                "Inference, ms a batch": f"{1e3 * trial.inference_s_per_batch:.1f}",
            }

        tables_by_heading = {"The paper's random split of pixels": [format_metrics(row, "") for row in self.scores]}
        if self.pieces_held_out:
            tables_by_heading[f"Held-out {self.unit}s"] = [format_metrics(row, "held_out_") for row in self.scores]
        return tables_by_heading | {"Size and time": [format_cost(trial) for trial in self.trials]}

    def to_markdown(self) -> str:
        name = " ".join(self.title.replace("`", "'").split())
        introduction = [f"# The paper's experiment on `{name}`", *self.warnings, self.method_description]
        return (
            "\n\n".join(introduction) + "\n\n" + "\n".join(to_markdown(*entry) for entry in self.build_tables().items())
        )

    def write(self, directory: Path) -> None:
        data = serialization.to_json(self)
        del data["folder"]
        filesystem.write_json(directory / EXPERIMENT_FILE, data)


def read_experiment(directory: Path) -> Experiment:
    try:
        return serialization.from_json(
            filesystem.read_json(directory / EXPERIMENT_FILE) | {"folder": directory}, Experiment
        )
    except (OSError, ValueError, TypeError) as error:
        raise InputError("experiment_damaged", directory.name) from error


def is_unfinished(directory: Path) -> bool:
    """Return whether the last experiment started in `directory` is still running or was interrupted."""
    return (directory / WORK_DIRECTORY / UNFINISHED_MARKER).exists()


def has_key(directory: Path, key: str) -> bool:
    """Return whether `directory` holds a finished experiment with `key`."""
    try:
        return read_experiment(directory).key == key
    except InputError:
        return False
