"""The exception hierarchy. Each exception carries a `Message` from `floodcore.messages.catalog`."""

import functools
from typing import Any

from floodcore.messages.catalog import Message


class FloodcoreError(Exception):
    """The base class of every expected failure.

    Args:
        code: Identifies the failure. Programs should test this, not the message text.
        parameters: The values to format into the message.

    Example:
        >>> try:
        ...     floodcore.open_result("nowhere")
        ... except floodcore.FloodcoreError as error:
        ...     print(error.code, error)
    """

    def __init__(self, code: str, /, **parameters: object) -> None:
        self.code = code
        self.message = Message(code, **parameters)
        super().__init__(str(self.message))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), self.code, **self.message.parameters), ()


class InputError(FloodcoreError):
    """An input file or setting is invalid. The message names the input, the cause and the remedy.

    Args:
        code: Identifies the failure.
        subject: The file or setting at fault.
        parameters: The other values to format into the message.

    Example:
        >>> try:
        ...     floodcore.detect("before.tif", "missing.tif")
        ... except floodcore.InputError as error:
        ...     print(error.code)
        no_such_file
    """

    def __init__(self, code: str, /, subject: object, **parameters: object) -> None:
        super().__init__(code, subject=subject, **parameters)


class AmbiguousInputError(InputError):
    """A file has several interpretations, so an `Override` is required. The arguments are those of `InputError`.

    Example:
        >>> try:
        ...     floodcore.detect("before.tif", "after.tif")
        ... except floodcore.AmbiguousInputError:
        ...     power = floodcore.Override(units="power")
        ...     floodcore.detect("before.tif", "after.tif", reading=floodcore.Reading(power, power))
    """


class TrainingError(FloodcoreError):
    """Training finished without producing a usable model. The arguments are those of `FloodcoreError`.

    Example:
        >>> try:
        ...     scenes = {"pre": "before.tif", "post": "after.tif", "reference": "truth.tif"}
        ...     floodcore.finetune("my-region", "cnn2d-1", **scenes, steps=5, learning_rate=1e4)
        ... except floodcore.TrainingError as error:
        ...     print(error)
    """


class CatalogError(FloodcoreError):
    """A catalogue request or a download failed, or returned an invalid response.

    Its arguments are those of `FloodcoreError`.

    Example:
        >>> try:
        ...     floodcore.fetch((43.85, 36.05, 44.2, 36.3), "2021-12-17", "erbil")
        ... except floodcore.CatalogError as error:
        ...     print(error)
    """
