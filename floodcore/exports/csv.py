"""CSV writing, with cells escaped so that no spreadsheet evaluates them as formulas."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.layer_warnings import collect_layer_warnings, describe_layer_counts
from floodcore.presentation.provenance import Provenance
from floodcore.results.result import Result

Rows = Sequence[Mapping[str, Any]]


def _escape_formula(value: Any) -> Any:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    is_formula = isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value.startswith(("\t", "\r", "\n"))
    )
    return f"'{value}" if is_formula else value


def write_csv(
    rows: Rows, path: Path, metadata_columns: Mapping[str, str] | None = None, default_columns: Iterable[str] = ()
) -> None:
    """Write `rows` to `path`, with text quoted so that semicolons do not split it, and a byte order mark for Excel.

    `metadata_columns` are appended to every row, because a comment line would break CSV parsers.
    `default_columns` form the header if `rows` is empty, because many programs reject a file without one.
    """
    rows = [{**row, **(metadata_columns or {})} for row in rows]
    columns = list(dict.fromkeys(key for row in rows for key in row)) or [*default_columns, *(metadata_columns or ())]
    stream_csv(rows, path, columns)


def stream_csv(rows: Iterable[Mapping[str, Any]], path: Path, columns: Sequence[str]) -> None:
    """Write the `columns` of `rows` in the format of `write_csv`, with one row in memory at a time."""
    with path.open("w", newline="", encoding="utf-8-sig") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_escape_formula, columns))
        writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)


def build_summary_rows(result: Result, impact: Impact | None, result_provenance: Provenance) -> Rows:
    statistics = asdict(result.figures)
    low, high = statistics.pop("flood_area_range_km2") or (None, None)
    values: dict[str, Any] = {"title": result.record.title, "simulated": "yes" if result.is_simulated else "no"}
    values |= {"model": result.record.model.name, "threshold": result.threshold}
    values |= statistics | {"flood_area_low_km2": low, "flood_area_high_km2": high} | (result.metrics or {})
    for kind, amounts in impact.totals.items() if impact else ():
        values |= {f"{kind}_{state}": amount for state, amount in amounts.items() if kind != "area_km2"}
    values |= impact.qualifiers if impact else {}
    values |= {"corrections": result_provenance.corrections, "credits": result_provenance.credits}
    warnings = [("warning", text) for text in (*result.warnings, *collect_layer_warnings(impact))]
    counts = [("layer_count", line) for line in describe_layer_counts(impact)]
    return [{"measure": name, "value": value} for name, value in (*values.items(), *counts, *warnings)]
