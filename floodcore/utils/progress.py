"""Progress reporting for long-running operations."""

from collections.abc import Callable

from floodcore.messages.catalog import Message

ProgressCallback = Callable[[float, Message], None]  # takes the fraction done and the stage; may raise to cancel
PERSISTENT_STAGES = ("long_run", "fetching")  # message codes that stay displayed during later stages


def ignore_progress(fraction_done: float, stage: Message) -> None:
    """Discard the update. This is the default `ProgressCallback`."""


def scale_progress(progress: ProgressCallback, start: float, stop: float) -> ProgressCallback:
    """Return a callback that maps the fractions 0 to 1 onto `start` to `stop` of `progress`."""
    return lambda fraction_done, stage: progress(start + (stop - start) * fraction_done, stage)


def describe_duration(seconds: float) -> Message:
    if seconds > 7200:
        return Message("hours", count=round(seconds / 3600))
    if seconds > 100:
        return Message("minutes", count=round(seconds / 60))
    return Message("seconds", count=max(round(seconds), 1))
