"""The figures of the paper's experiment."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from floodcore.experiments.results import FIGURE_TITLES, Experiment
from floodcore.experiments.sampling import ExperimentPreview
from floodcore.rendering.raster import ERROR_CLASSES
from floodcore.results.classes import FLOOD_CLASSES, PixelClass
from floodcore.results.metrics import ErrorMapClass, classify_errors
from floodcore.types import Array, Colour

WIDTH_IN = 12
DPI = 130
BLUE = "#0b5cad"
ORANGE = "#d9730d"
OUTLINE_COLOUR = "#d7191c"
MAX_THREE_COLUMN_ASPECT = 2.5  # wider previews are laid out in two columns
ClassPalette = dict[int, tuple[str, Colour]]
# True negatives are dark in the error panels, because yellow is not visible on a pale background.
ERROR_PALETTE: ClassPalette = ERROR_CLASSES | {
    ErrorMapClass.TRUE_NEGATIVE: (ERROR_CLASSES[ErrorMapClass.TRUE_NEGATIVE][0], (45, 50, 60, 255))
}
UNLABELLED = 254
MAP_PALETTE: ClassPalette = {
    PixelClass.FLOOD: FLOOD_CLASSES[PixelClass.FLOOD],
    PixelClass.NO_FLOOD_SEEN: FLOOD_CLASSES[PixelClass.NO_FLOOD_SEEN],
    UNLABELLED: ("No reference", (205, 190, 160, 255)),
    PixelClass.NOT_OBSERVED: FLOOD_CLASSES[PixelClass.NOT_OBSERVED],
}


def _create_panels(count: int, columns: int, aspect: float) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `count` axes in `columns` columns. `aspect` is a panel's width over its height."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    panel_in = min(WIDTH_IN / columns / aspect, 6)
    figure = Figure((WIDTH_IN, rows * (panel_in + 0.35) + 1.2), DPI, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _save_figure(figure: Figure, path: Path, experiment: Experiment, legend: Sequence[Artist], note: str = "") -> None:
    subtitle = textwrap.shorten(experiment.title, 110, placeholder="…")
    figure.suptitle(f"{FIGURE_TITLES[path.name]}{note}\n{subtitle}", parse_math=False)
    figure.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path)


def _plot_scores(experiment: Experiment, path: Path) -> None:
    figure = Figure((WIDTH_IN, 0.35 * len(experiment.trials) + 1.9), DPI, layout="constrained")
    axes = figure.add_subplot()
    names = [trial.model for trial in experiment.trials]
    series = [("accuracy", "The paper's random split of pixels", BLUE, "o")]
    if experiment.pieces_held_out:
        series.append(("held_out_accuracy", f"Held-out {experiment.unit}s", ORANGE, "D"))
    legend: list[Artist] = [
        axes.scatter(np.array([row[key] for row in experiment.scores]), names, color=colour, marker=marker, label=label)
        for key, label, colour, marker in series
    ]
    accuracy = np.array([row["accuracy"] for row in experiment.scores])
    margin = 2 * np.sqrt(accuracy * (1 - accuracy) / experiment.pixels[2])
    error_bar_label = "Two standard errors, for so many test pixels"
    legend.append(
        axes.hlines(names, accuracy - margin, np.minimum(accuracy + margin, 1), BLUE, alpha=0.4, label=error_bar_label)
    )
    axes.set_xlabel("Accuracy on class-balanced pixels. A guess scores 0.5, and 1 is perfect.")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    _save_figure(figure, path, experiment, legend)


def _plot_learning_curves(experiment: Experiment, path: Path) -> None:
    figure, panels = _create_panels(len(experiment.trials), 3, 1.6)
    for axes, trial in zip(panels, experiment.trials, strict=True):
        curve = trial.training.curve
        epochs = [metrics.done * trial.training.recipe.epochs for metrics in curve]
        validation_losses = [metrics.validation_loss for metrics in curve]
        best_index = int(np.argmin(validation_losses))
        legend = [
            *axes.plot(epochs, [metrics.loss for metrics in curve], ".-", ms=3, color=BLUE, label="Training"),
            *axes.plot(epochs, validation_losses, ".-", ms=3, color=ORANGE, label="Validation"),
            *axes.plot(
                epochs[best_index],
                validation_losses[best_index],
                "ko",
                fillstyle="none",
                ms=9,
                label="The epoch that was kept",
            ),
        ]
        axes.set(title=trial.model, xlabel="Epoch", ylabel="Binary cross-entropy", ylim=(0, None))
        axes.locator_params("x", integer=True, min_n_ticks=1)
    _save_figure(figure, path, experiment, legend)


def _apply_palette(values: Array, palette: ClassPalette) -> Array:
    table = np.zeros((256, 4), "uint8")
    table[list(palette)] = [colour for _, colour in palette.values()]
    return np.asarray(table[values])


def _plot_maps(
    experiment: Experiment, preview: ExperimentPreview, images: dict[str, Array], palette: ClassPalette, path: Path
) -> None:
    height, width = preview.labels.shape
    figure, panels = _create_panels(len(images), 2 if width > MAX_THREE_COLUMN_ASPECT * height else 3, width / height)
    has_outline = preview.held_out.any() and not preview.held_out[preview.inside].all()
    for axes, (title, image) in zip(panels, images.items(), strict=True):
        axes.imshow(image * preview.inside[..., None], interpolation="nearest")
        if has_outline:
            axes.contour(preview.held_out, [0.5], colors=OUTLINE_COLOUR, linewidths=0.8)
        axes.set(title=title, xticks=[], yticks=[])
    legend: list[Artist] = [
        Patch(facecolor=f"#{bytes(colour).hex()}", edgecolor="grey", label=name) for name, colour in palette.values()
    ]
    if has_outline:
        legend.append(Line2D([], [], color=OUTLINE_COLOUR, label="Outline of the held-out ground"))
    notes = [" on held-out tiles"] if preview.held_out.any() and not has_outline else []
    notes += [f", showing one pixel in {preview.stride**2:,}"] if preview.stride > 1 else []
    _save_figure(figure, path, experiment, legend, "".join(notes))


def write_figures(
    experiment: Experiment, preview: ExperimentPreview, flood_masks: list[Array], directory: Path
) -> None:
    """Write the figures to `directory`. `flood_masks` has each trial's prediction for the preview."""
    scores_path, curves_path, maps_path, errors_path = (directory / name for name in FIGURE_TITLES)
    _plot_scores(experiment, scores_path)
    _plot_learning_curves(experiment, curves_path)

    def mask_unobserved(values: Array) -> Array:
        return np.where(preview.observed, values, PixelClass.NOT_OBSERVED).astype("uint8")

    def render_backscatter(grayscale: Array) -> Array:
        image = np.dstack([grayscale, grayscale, grayscale, np.full_like(grayscale, 255)])
        image[~preview.observed] = MAP_PALETTE[PixelClass.NOT_OBSERVED][1]
        return image

    maps = {
        "Before": render_backscatter(preview.before),
        "After": render_backscatter(preview.after),
        "Reference": _apply_palette(
            mask_unobserved(np.where(preview.labels < 0, UNLABELLED, preview.labels.astype("uint8"))), MAP_PALETTE
        ),
    }
    errors = {}
    for trial, flood in zip(experiment.trials, flood_masks, strict=True):
        maps[trial.model] = _apply_palette(mask_unobserved(flood), MAP_PALETTE)
        errors[trial.model] = _apply_palette(
            classify_errors(mask_unobserved(100 * flood), preview.labels, 0.5), ERROR_PALETTE
        )
    _plot_maps(experiment, preview, maps, MAP_PALETTE, maps_path)
    _plot_maps(experiment, preview, errors, ERROR_PALETTE, errors_path)
