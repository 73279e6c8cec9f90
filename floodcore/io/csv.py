"""CSV parsing with a common delimiter, and an optional `sep=` line or title rows above the header."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from floodcore.errors import InputError

DELIMITERS = ",;\t|"
SEPARATOR_LINE = re.compile(r'"?sep=(.)', re.IGNORECASE)  # Excel's delimiter declaration
MAX_HEADER_SEARCH_ROWS = 30
SAMPLE_LINE_COUNT = 200  # lines that the delimiter is detected from; a quoted cell can span several

type Row = list[str]
type HeaderPredicate = Callable[[Row], bool]


def _parse_lines(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "):
            yield [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError("table_damaged", name) from error


def split_header(rows: Iterator[Row], is_header: HeaderPredicate) -> tuple[Row, Iterator[Row]]:
    """Return the first row that `is_header` accepts, and the non-empty rows below it, padded to its length.

    Both are empty if there is no such row, so that the caller can say which columns it needs.
    """
    header = next((row for row in itertools.islice(rows, MAX_HEADER_SEARCH_ROWS) if any(row) and is_header(row)), [])
    return header, (row + [""] * (len(header) - len(row)) for row in (rows if header else ()) if any(row))


def stream_rows(lines: Iterator[str], name: str, is_header: HeaderPredicate) -> tuple[Row, Iterator[Row]]:
    """Like `split_header`, for the `lines` of a CSV file. Cells are stripped of surrounding whitespace."""
    sample = list(itertools.islice(lines, SAMPLE_LINE_COUNT))
    declared = SEPARATOR_LINE.match(sample[0] if sample else "")

    def count_columns(delimiter: str) -> int:
        return len(split_header(_parse_lines(sample, delimiter, name), is_header)[0])

    delimiter = declared[1] if declared else max(DELIMITERS, key=count_columns)
    return split_header(_parse_lines(itertools.chain(sample, lines), delimiter, name), is_header)


def read_rows(content: bytes, name: str, is_header: HeaderPredicate) -> tuple[Row, list[Row]]:
    """Like `stream_rows`, for the whole `content` of a UTF-8 file."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError as error:
        raise InputError("table_not_utf8", name) from error
    header, rows = stream_rows(io.StringIO(text, newline=""), name, is_header)
    return header, list(rows)
