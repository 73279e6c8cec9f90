"""Build the leaderboard's tables from the scores in the model cards."""

from collections.abc import Iterable
from typing import cast

from floodcore.datasets.test_sets import CANOAS, DRY_PAIRS, FLOODED_STREETS, NO_FLOOD_SETS, PUERTO_RICO, WATER_SET
from floodcore.evaluation.leaderboard import load_ablation_models
from floodcore.models.architectures import BUNDLED_ARCHITECTURES
from floodcore.models.cards import Measures
from floodcore.models.registry import FloodModel, find_model
from floodcore.presentation.labels import METRIC_LABELS

Table = list[dict[str, str]]
Columns = dict[str, tuple[str, str, str]]  # heading to (test set, measure, format specification)

PRIMARY_COLUMNS: Columns = {
    "Canoas, flood IoU": (CANOAS, "iou", ".2f"),
    "Canoas, dry ground flagged": (CANOAS, "flagged", ".2%"),
    "Canoas, flooded streets found": (FLOODED_STREETS, "recall", ".0%"),
    "Dry pairs flagged, mean": (DRY_PAIRS, "flagged", ".2%"),
    "Dry pairs flagged, worst": (DRY_PAIRS, "worst", ".1%"),
    "Puerto Rico, flood IoU": (PUERTO_RICO, "iou", ".2f"),
    "Puerto Rico, recall": (PUERTO_RICO, "recall", ".2f"),
}
SECONDARY_COLUMNS: Columns = {
    "Puerto Rico with VV alone, flood IoU": (f"{PUERTO_RICO}, VV alone", "iou", ".2f"),
    "OMBRIA test, per-tile mIoU": ("OMBRIA test", "tile_miou", ".2f"),
    "France, flood IoU": ("OMBRIA France 2021", "iou", ".2f"),
    "Timor, flood IoU": ("OMBRIA Timor 2021", "iou", ".2f"),
    "Bern, flood IoU": ("Bern", "iou", ".2f"),
    "Sen1Floods11, water IoU": (WATER_SET, "iou", ".2f"),
}
PAPER_TITLE = "Deep Learning Integration of CNN-Transformer and UNet for Bi-Temporal SAR Flash Flood Detection"
PAPER_URL = "https://doi.org/10.3390/app15147770"
INTRODUCTION = """# Leaderboard

Use the default model, `cct-u-vit-wide`. The first table shows why. Many models find plain floodwater, but the others
also mark dry ground as flood when that ground becomes darker between the two dates.

The [glossary](glossary.md) explains the scores. **Flagged** is the share of dry ground that the map wrongly marks as
flood. An empty cell means that the model does not take that input, or was not scored on it.

The Canoas reference is **model-labelled** from an optical image and covers only plain cases, so its scores are
generous. The Puerto Rico reference is incomplete. [Models](models.md#how-far-to-trust-them) describes each test.

The command `floodcore leaderboard --out docs/leaderboard.md` writes this page, and the scores in the model cards. Every
score uses a threshold of 0.5 and the exact path, which runs the whole network on each pixel with no shortcut. The five
slowest networks are scored on an evenly spaced sample of pixels: about 55,000 for each flood, and 2,500 or more for
each dry pair. This moves a flood IoU by about 0.01.
"""
PEERS_SECTION = """## Other published methods

`floodcore leaderboard` does not compute this table. A separate script scored every column once, on inputs rounded to
0.4 dB, so a figure can differ slightly from the tables above. The rows marked * use scenes that are not among the
project's test data.

| Test | UN-SPIDER recipe | AI4G | AI4G with no filter or buffer | `cct-u-vit-wide` in 0.3.0 |
| --- | --- | --- | --- | --- |
| Canoas, flood IoU | 0.85 | 0.96 | 0.98 | 0.93 |
| Canoas, flooded streets found | 16% | 1% | 15% | 44% |
| A river in flood, against Sentinel-2, flood IoU * | 0.40 | 0.58 | 0.31 | 0.41 |
| Puerto Rico, flood IoU | 0.61 | 0.49 | 0.51 | 0.58 |
| Kuro Siwo, flood IoU | 0.26 | 0.32 | 0.33 | 0.43 |
| Canoas, dry town flagged | 1.1% | 1.6% | 0.6% | 0.4% |
| Another dry town, flagged * | 3.9% | 0.2% | 0.1% | 0.05% |
| Frozen farmland round a town, flagged * | 84% | 65% | 86% | 13% |
| Belgian farmland, worst pair, flagged | 18% | 6% | 13% | 0.5% |

AI4G is Microsoft's ai4g-flood, with its published weights and preprocessing. By default it filters its map and adds a
buffer of 80 m. It was trained on gamma0 with both polarisations. The river has VV alone, so its VH was synthesised
from VV.

The last column is today's local network alone. The context path has not been scored on the scenes marked *.
"""
PAPER_SECTION = """## The paper's own figures

The paper scored its networks on other data, which we do not have. [The paper's experiment](experiment.md) sets its
figures beside ours.
"""


def _build_score_table(models: list[FloodModel], columns: Columns) -> Table:
    def format_cell(model: FloodModel, test: str, measure: str, format_spec: str) -> str:
        value = model.card.scores.get(test, {}).get(measure)
        return "" if value is None else format(value, format_spec)

    return [
        {"Model": model.name} | {name: format_cell(model, *column) for name, column in columns.items()}
        for model in models
    ]


def _build_size_and_speed_row(model: FloodModel) -> dict[str, str]:
    size = max((path.stat().st_size for path in model.directory.glob("*.npz")), default=0)
    return {
        "Model": model.name,
        "Parameters": f"{model.card.parameters:,}",
        "A checkpoint, kB": f"{size / 1e3:,.0f}",
        "Exact path, thousand pixels a second on two cores": f"{(model.card.pixels_per_second or 0) / 1e3:,.0f}",
    }


def build_leaderboard_tables(models: Iterable[FloodModel]) -> dict[str, Table]:
    """Return the leaderboard's tables by heading, for those of `models` that have scores."""
    scored_models = [model for model in models if CANOAS in model.card.scores]
    return {
        "Real floods and dry ground": _build_score_table(scored_models, PRIMARY_COLUMNS),
        "Flagged on other pairs with no flood": _build_score_table(
            scored_models, {test: (test, "flagged", ".2%") for test in NO_FLOOD_SETS}
        ),
        "One polarisation, pictures and single dates": _build_score_table(scored_models, SECONDARY_COLUMNS),
        "Size and speed": [_build_size_and_speed_row(model) for model in scored_models],
    }


def summarize_key_scores(models: Iterable[FloodModel]) -> list[dict[str, str | float]]:
    """Return each scored model's flood IoU on Canoas and its false positive rate on the dry pairs."""
    scores = {model.name: model.card.scores for model in models if CANOAS in model.card.scores}
    return [
        {
            "model": name,
            "iou": cast(float, model_scores[CANOAS]["iou"]),
            "flagged": cast(float, model_scores[DRY_PAIRS]["flagged"]),
        }
        for name, model_scores in scores.items()
    ]


def build_tuning_table(before: Measures, after: Measures) -> Table:
    """Return the held-out scores `before` and `after` fine-tuning, to three decimals as in the verdict."""

    def format_cell(value: float | None) -> str:
        return "" if value is None else f"{value:.3f}"

    return [
        {"On held-out ground": name, "Before": format_cell(before.get(key)), "After": format_cell(after.get(key))}
        for key, name in METRIC_LABELS.items()
    ]


def to_markdown(heading: str, table: Table) -> str:
    lines = [list(table[0]), ["---"] * len(table[0]), *(row.values() for row in table)]
    return f"## {heading}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def render_leaderboard_page() -> str:
    """Return the Markdown of docs/leaderboard.md."""
    tables_by_heading = build_leaderboard_tables(map(find_model, BUNDLED_ARCHITECTURES))
    tables_by_heading["Parts of cct-u-vit taken away"] = _build_score_table(
        [find_model("cct-u-vit"), *load_ablation_models()], PRIMARY_COLUMNS
    )
    return "\n".join(
        [INTRODUCTION, *(to_markdown(*entry) for entry in tables_by_heading.items()), PEERS_SECTION, PAPER_SECTION]
    )
