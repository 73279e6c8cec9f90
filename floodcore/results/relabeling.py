"""Editing of the title and acquisition dates of a stored result."""

from dataclasses import replace
from datetime import date

from floodcore.errors import InputError
from floodcore.results import writer
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.scenes import validation
from floodcore.utils import dates


def relabel(
    result: ResultLike,
    title: str | None = None,
    pre_date: date | str | None = None,
    post_date: date | str | None = None,
) -> Result:
    """Change the title or dates of `result` in place. The rasters are not modified.

    Args:
        result: A result, or its directory.
        title: The new title.
        pre_date: The acquisition date of the before scene, as 2024-05-06, 2024-05 or 2024-05-06/2024-05-08.
        post_date: The acquisition date of the after scene.

    Returns:
        The result with the updated metadata.

    Example:
        >>> floodcore.relabel("run", title="Canoas", post_date="2024-05-08")
    """
    result = to_result(result)
    metadata = result.record
    if title is not None and not title.strip():
        raise InputError("empty_title", metadata.title)
    for new_date in filter(None, (pre_date, post_date)):
        dates.validate_observation_date(new_date)
    reading = metadata.settings.reading.override_dates(pre_date, post_date)
    pre = replace(metadata.inputs.pre, date=reading.pre.date or metadata.inputs.pre.date)
    post = replace(metadata.inputs.post, date=reading.post.date or metadata.inputs.post.date)
    old_date = metadata.inputs.post.date
    title = title or metadata.title
    if title == metadata.title and old_date and title.endswith(f", {old_date}"):  # as a default title does
        title = f"{title.removesuffix(old_date)}{post.date}"
    messages = validation.check_date_order(pre.date, post.date, metadata.title, reading.any_order)
    messages += [message for message in metadata.messages if message.code != "reversed_on_purpose"]
    return writer.update_metadata(
        result,
        replace(
            metadata,
            title=title,
            settings=replace(metadata.settings, reading=reading),
            inputs=replace(metadata.inputs, pre=pre, post=post),
            messages=messages,
        ),
    )
