"""Conversion of typed values to and from JSON. A missing or mistyped value raises ValueError."""

import os
from typing import Any

import msgspec
import numpy as np

from floodcore.messages.catalog import Message


def _encode_value(value: Any) -> Any:
    if isinstance(value, Message):
        return value.to_json()
    return value.item() if isinstance(value, np.generic) else os.fspath(value)


def _decode_value(target_type: type, data: Any) -> Any:
    try:
        return Message.from_json(data) if target_type is Message else target_type(data)
    except (KeyError, AttributeError) as error:
        raise ValueError(f"data is not a serialised {target_type.__name__}: {data!r}") from error


def to_json(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_encode_value)


def from_json[Value](data: Any, target_type: type[Value]) -> Value:
    return msgspec.convert(data, target_type, str_keys=True, dec_hook=_decode_value)
