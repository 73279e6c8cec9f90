"""Counts of the features of a vector layer that were read, counted and dropped."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, Self, TypedDict, get_args

from floodcore.messages.catalog import Message

DropReason = Literal["no_position", "off_map", "other_type", "not_in_use", "no_value", "duplicate"]


class LayerCountRow(TypedDict):
    """`read` is the sum of `counted` and `dropped`, and `dropped` is the sum of the keys after it."""

    layer: str
    read: int
    counted: int
    dropped: int
    no_position: int
    off_map: int
    other_type: int
    not_in_use: int
    no_value: int
    duplicate: int


@dataclass(frozen=True)
class FeatureCount:
    counted: int
    dropped: Counter[DropReason]

    def limit_to(self, mapped_count: int) -> Self:
        """Return a copy in which all but `mapped_count` of the counted features are off the map."""
        off_map = Counter[DropReason]({"off_map": self.counted - mapped_count})
        return type(self)(mapped_count, self.dropped + off_map)

    def to_row(self, layer: str) -> LayerCountRow:
        dropped = self.dropped.total()
        reasons = {reason: self.dropped[reason] for reason in get_args(DropReason)}
        return LayerCountRow(layer=layer, read=self.counted + dropped, counted=self.counted, dropped=dropped, **reasons)  # type: ignore[typeddict-item]


def describe_count(row: LayerCountRow) -> str:
    """Return `row` as one line in the current language."""
    totals = Message(
        "layer_count",
        subject=Message(f"layer_of_{row['layer']}"),
        read=row["read"],
        counted=row["counted"],
        dropped=row["dropped"],
    )
    reasons = [
        Message(f"dropped_{key}", count=count) for key, count in row.items() if count and key in get_args(DropReason)
    ]
    return " ".join(message.format_text("app") for message in (totals, *reasons))
