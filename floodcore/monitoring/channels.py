"""Send messages through Apprise. A channel's URL is a secret, so it stays in the environment and out of every log."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from floodcore.errors import InputError


@contextlib.contextmanager
def _disable_logging() -> Iterator[None]:
    """Apprise, urllib3 and the OAuth libraries log URLs and tokens, at any level that the caller may have enabled."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(previous_level)


def get_channel_url(url_variable: str) -> str:
    if not (url := os.environ.get(url_variable, "").strip()):
        raise InputError("channel_variable_unset", url_variable)
    return url


def send_message(url_variable: str, title: str, body: str, attachment: Path | None = None) -> None:
    """Send plain text to the channel whose URL is in `url_variable`, with `attachment` if the service takes one.

    Raises InputError, whose text never has any part of the URL.
    """
    import apprise

    url = get_channel_url(url_variable)
    is_valid = is_delivered = False
    with _disable_logging(), contextlib.suppress(Exception):  # the text of an exception can have the URL
        client = apprise.Apprise()
        is_valid = client.add(url)
        is_delivered = is_valid and bool(
            client.notify(
                body,
                title,
                apprise.NotifyType.WARNING,
                apprise.NotifyFormat.TEXT,
                attach=str(attachment) if attachment else None,
            )
        )
    if not is_delivered:
        raise InputError("channel_delivery_failed" if is_valid else "channel_url_invalid", url_variable)
