"""Inference of the name, code and parent columns of a vector layer."""

import re
from dataclasses import dataclass

from floodcore.errors import InputError
from floodcore.io.vector.features import FeatureTable, to_text
from floodcore.layers.providers import boundaries
from floodcore.layers.providers.boundaries import FEATURE_LEVEL

MIN_FINER_CARDINALITY_RATIO = 1.5  # of distinct values, between a level and its parent
MAX_FEATURES_PER_NAME = 2  # above this, a generic name column holds the parents' names


@dataclass(frozen=True)
class AttributeColumn:
    heading: str
    values: list[str]
    role: boundaries.ColumnRole
    level: int

    @property
    def cardinality(self) -> int:
        return len(set(self.values) - {""})

    @property
    def is_textual(self) -> bool:
        """Whether most distinct values contain no digit."""
        unique_values = set(self.values) - {""}
        return sum(not re.search(r"\d", value) for value in unique_values) > len(unique_values) / 2

    @property
    def has_letters(self) -> bool:
        return any(letter.isalpha() for value in self.values for letter in value)

    @property
    def has_decimals(self) -> bool:
        return any(re.fullmatch(r"-?\d+\.\d+", value) for value in self.values)


def classify_columns(layer: FeatureTable) -> list[AttributeColumn]:
    """Return the non-empty columns of `layer`, each with its role and administrative level."""
    attribute_columns = [
        AttributeColumn(heading, [to_text(value) for value in values], *boundaries.classify_column_name(heading))
        for heading, values in layer.columns.items()
    ]
    return [column for column in attribute_columns if any(column.values)]


def find_generic_name_column(columns: list[AttributeColumn]) -> AttributeColumn | None:
    """Return the column with a generic heading such as "name" that has the fewest empty values."""
    name_columns = [column for column in columns if column.role == "name" and column.level == FEATURE_LEVEL]
    return max(name_columns, key=lambda column: sum(map(bool, column.values)), default=None)


def find_name_column(columns: list[AttributeColumn]) -> AttributeColumn | None:
    """Return the name column of the finest level, else the text column of highest cardinality, else a code column."""
    level_columns = [column for column in columns if column.role in ("name", "code") and column.level != FEATURE_LEVEL]
    finest = max(
        level_columns,
        key=lambda column: (
            column.level,
            column.role == "name",
            column.cardinality,
            column.heading.lower().endswith("en"),
        ),
        default=None,
    )
    if generic_column := find_generic_name_column(columns):
        has_parent_names = (
            finest and finest.role == "name" and finest.cardinality > MAX_FEATURES_PER_NAME * generic_column.cardinality
        )
        return finest if has_parent_names else generic_column
    unclassified_columns = [column for column in columns if column.role == "unknown" and not column.has_decimals]
    text_column = max(
        (column for column in unclassified_columns if column.is_textual),
        key=lambda column: column.cardinality,
        default=None,
    )
    if finest:
        return (
            text_column
            if text_column and text_column.cardinality >= MIN_FINER_CARDINALITY_RATIO * finest.cardinality
            else finest
        )
    if text_column and (text_column.cardinality > 1 or len(text_column.values) == 1):
        return text_column
    code_columns = [column for column in columns if column.role == "code"]
    return max(unclassified_columns + code_columns, key=lambda column: column.cardinality, default=None)


def find_code_column(columns: list[AttributeColumn], level: int, is_finest: bool) -> AttributeColumn | None:
    """Return the code column of `level`, or a generic one if `is_finest`. Numeric codes rank last."""
    code_columns = [column for column in columns if column.role == "code"]
    candidates = [column for column in code_columns if column.level == level != FEATURE_LEVEL]
    if is_finest and not candidates:
        candidates = [column for column in code_columns if column.level == FEATURE_LEVEL]
    return max(
        candidates, key=lambda column: (column.cardinality, not "".join(column.values).isdecimal()), default=None
    )


def find_parent_columns(
    columns: list[AttributeColumn], name_column: AttributeColumn, level: int
) -> list[AttributeColumn]:
    """Return the name columns of the levels above `level`, nearest level first."""

    def is_ancestor_column(column: AttributeColumn) -> bool:
        if column.role != "name" or column.values == name_column.values:
            return False
        has_fewer = MIN_FINER_CARDINALITY_RATIO * column.cardinality <= name_column.cardinality
        return column.level < level or (level != FEATURE_LEVEL and column.level in (level, FEATURE_LEVEL) and has_fewer)

    ancestor_columns = filter(is_ancestor_column, columns)
    return sorted(
        ancestor_columns,
        key=lambda column: (-column.level, -column.cardinality, not column.heading.lower().endswith("en")),
    )


def check_name_encoding(names: list[str], layer_name: str) -> None:
    for name in names:
        if "\ufffd" in name:
            raise InputError("names_not_utf8", layer_name, example=name)
