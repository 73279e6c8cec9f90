"""The layer warnings and feature counts that every command, page and export reports."""

import os
import warnings
from collections.abc import Callable

from floodcore.analysis.exposure.impact import Impact
from floodcore.layers.counts import describe_count
from floodcore.messages.catalog import Message
from floodcore.utils.paths import PACKAGE_DIRECTORY

type WarningHandler = Callable[[Message], object]


def emit_warning(message: Message) -> None:
    """Issue `message` as a UserWarning that is attributed to the first caller outside floodcore."""
    warnings.warn(message, skip_file_prefixes=(f"{PACKAGE_DIRECTORY}{os.sep}",))


def collect_layer_warnings(impact: Impact | None) -> list[Message]:
    """Return the warnings of `impact` and of its road access, without duplicates."""
    if impact is None:
        return []
    return list(dict.fromkeys([*impact.warnings, *(impact.access.warnings if impact.access else ())]))


def describe_layer_counts(impact: Impact | None) -> list[str]:
    """Return a line in the current language for each vector layer of `impact`: features read, counted and dropped."""
    return [describe_count(row) for row in impact.layer_counts] if impact else []
