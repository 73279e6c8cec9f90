"""Map a CSV list of pairs. Finished pairs are skipped, and a failure does not stop the remaining pairs."""

import functools
import glob
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from floodcore.errors import FloodcoreError, InputError
from floodcore.inference.detection import detect
from floodcore.io import cluster, files, sidecars
from floodcore.io.csv import read_rows
from floodcore.messages.catalog import Message
from floodcore.models import DEFAULT_MODEL
from floodcore.models.registry import find_model
from floodcore.results import writer
from floodcore.results.classes import DEFAULT_THRESHOLD
from floodcore.results.metadata import DetectionSettings
from floodcore.results.result import open_result
from floodcore.scenes.options import Reading
from floodcore.types import PathLike, Paths
from floodcore.utils import hashing

PATH_COLUMNS = ("pre", "post", "reference", "area")


@dataclass(frozen=True)
class BatchOutcome:
    """The status, flood area and messages of one pair of a batch."""

    name: str
    status: Literal["mapped", "skipped", "failed"]
    flood_area_km2: float | None = None
    messages: tuple[Message, ...] = ()  # the warnings, or the error

    @property
    def message(self) -> str:
        return " ".join(self.messages)


@dataclass(frozen=True)
class BatchRow:
    name: str
    pre: list[str]
    post: list[str]
    reference: list[str]
    area: list[str]
    model: str
    pre_date: str = ""
    post_date: str = ""
    dem: tuple[str, ...] = ()  # for raw GRD products

    @property
    def paths(self) -> list[list[str]]:
        return [self.pre, self.post, self.reference, self.area] + ([list(self.dem)] if self.dem else [])


def _normalize_column_name(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


def read_batch_rows(path: Path, default_model: str) -> list[BatchRow]:
    """Parse the CSV at `path`. A cell holds paths or glob patterns, separated by | and relative to the CSV."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError("list_unreadable", path) from error
    header, lines = read_rows(
        content, path.name, lambda cells: {"pre", "post"} <= set(map(_normalize_column_name, cells))
    )
    if not header:
        raise InputError("list_columns", path.name)

    def expand_paths(cell: str) -> list[str]:
        patterns = [
            str(path.absolute().parent / Path(entry.strip()).expanduser()) for entry in cell.split("|") if entry.strip()
        ]
        return [
            path_match
            for pattern in patterns
            for path_match in ([pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)) or [pattern])
        ]

    rows: dict[str, BatchRow] = {}
    for line in lines:
        row = dict(zip(map(_normalize_column_name, header), line, strict=False))
        if line == header or not any(row.get(column) for column in PATH_COLUMNS):
            continue
        paths_by_column = {column: expand_paths(row.get(column) or "") for column in PATH_COLUMNS}
        dates = row.get("pre_date", ""), row.get("post_date", "")
        identity = [*(row.get(column) for column in (*PATH_COLUMNS, "model")), *filter(None, dates)]
        digest = hashing.hash_text(hashing.format_key(identity), 6)
        name = row.get("name") or f"{Path((paths_by_column['post'] or ['pair'])[0]).stem}-{digest}"
        if name.casefold() in rows or name.startswith(".") or set(name) & set("/\\"):
            raise InputError("list_name", path.name, name=name)
        model = row.get("model") or default_model
        rows[name.casefold()] = BatchRow(
            name,
            **paths_by_column,
            model=model,
            pre_date=dates[0],
            post_date=dates[1],
            dem=tuple(expand_paths(row.get("dem") or "")),
        )
    return list(rows.values())


def _compute_fingerprint(row: BatchRow, settings: DetectionSettings) -> str:
    """Changes when the settings, an input file or the model's weights do."""
    model = find_model(row.model)
    input_files = [file for role_paths in row.paths for file in files.collect_files(role_paths)]
    paths = sorted(
        {related_file.path for file in input_files for related_file in (file, *sidecars.find_sidecars(file).values())}
    )
    file_signatures = [(str(path), *(hashing.get_file_signature(path) or ())) for path in paths]
    weight_digests = [hashing.hash_file(path) for path in sorted(model.directory.glob("*.npz"))]
    options = settings.threshold, settings.exact, settings.reading
    return hashing.compute_digest(file_signatures, weight_digests, model.name, options, row.paths, length=64)


def _process_row(
    output_directory: Path, settings: DetectionSettings, scheduler: str | None, row: BatchRow
) -> BatchOutcome:
    try:
        settings = replace(settings, reading=settings.reading.override_dates(row.pre_date, row.post_date))
        fingerprint = _compute_fingerprint(row, settings)
        with suppress(InputError):  # a missing or damaged result is mapped again
            if (existing_result := open_result(output_directory / row.name)).record.batch == fingerprint:
                return BatchOutcome(
                    row.name, "skipped", existing_result.flood_area_km2, tuple(existing_result.warnings)
                )
        result = detect(
            row.pre,
            row.post,
            output_directory / row.name,
            row.model,
            row.reference,
            row.area,
            **vars(settings),
            scheduler=scheduler,
            title=row.name,
            dem=row.dem,
        )
        writer.update_metadata(result, replace(result.record, batch=fingerprint))
        return BatchOutcome(row.name, "mapped", result.flood_area_km2, tuple(result.warnings))
    except FloodcoreError as error:
        return BatchOutcome(row.name, "failed", messages=(error.message,))
    except Exception as error:  # no failure of one pair may stop the others
        return BatchOutcome(row.name, "failed", messages=(Message("as_written", text=repr(error)),))


def batch(
    pairs: PathLike,
    out: PathLike,
    model: str = DEFAULT_MODEL,
    scheduler: str | None = None,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    exact: bool = False,
    device: str = "auto",
    window: int = 0,
    reading: Reading | None = None,
    dem: Paths | None = None,
    on_outcome: Callable[[BatchOutcome], object] = lambda outcome: None,
) -> list[BatchOutcome]:
    """Map every pair in a list. Finished pairs are skipped, and a failure does not stop the remaining pairs.

    Args:
        pairs: A CSV with the columns pre and post, and optionally name, reference, area, dem, model, pre_date and
            post_date.
        out: The directory in which each pair's result is written.
        model: The model for rows that name none.
        scheduler: The address of a Dask cluster. Pairs are distributed over it, or the windows of a single pair.
        threshold, exact, device, window, reading: As for `detect`.
        dem: The elevation model for raw GRD products, in rows that name none.
        on_outcome: Called with the outcome of each pair when it finishes.

    Returns:
        An outcome for each pair, in the list's order.

    Example:
        >>> [outcome.status for outcome in floodcore.batch("pairs.csv", "results")]
    """
    default_dem = tuple(map(str, files.to_path_list(dem)))
    rows = [replace(row, dem=row.dem or default_dem) for row in read_batch_rows(Path(pairs), model)]
    settings = DetectionSettings(threshold, exact, device, window, reading or Reading())
    window_scheduler = scheduler if len(rows) == 1 else None
    job = functools.partial(_process_row, Path(out).absolute(), settings, window_scheduler)
    outcomes = []
    for outcome in (
        cluster.map_on_cluster(scheduler, job, rows) if scheduler and not window_scheduler else map(job, rows)
    ):
        on_outcome(outcome)
        outcomes.append(outcome)
    return outcomes
