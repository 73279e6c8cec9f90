"""The warnings about layers that could not be fetched. A result stores them, and they end when the layer is added."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from floodcore.messages.catalog import Message
from floodcore.messages.i18n import join_names
from floodcore.results.result import Result

MISSING_LAYER_CODES = ("layer_not_fetched", "layers_not_fetched")


def get_missing_layer_name(warning: Message) -> str | None:
    """Return the name in `Layers` or `Corrections` of the layer that `warning` reports as not fetched, if it does."""
    title = warning.parameters.get("layer")
    if warning.code == "layer_not_fetched" and isinstance(title, Message):
        return title.code.removesuffix("_layer")
    return None


def find_missing_layers(warnings: Iterable[Message]) -> dict[str, Message]:
    """Return those of `warnings` that report a layer as not fetched, by layer name."""
    return {name: warning for warning in warnings if (name := get_missing_layer_name(warning))}


def drop_resolved_warnings(result: Result, layer_names: Collection[str]) -> Result:
    """Return `result` without the warnings about `layer_names` or its corrections' layers. No file is modified."""
    provided_names = {*layer_names, *(step.kind for step in result.record.corrections)}
    messages = [message for message in result.record.messages if get_missing_layer_name(message) not in provided_names]
    if len(messages) == len(result.record.messages):
        return result
    return replace(result, record=replace(result.record, messages=messages))


def summarize_missing_layers(warnings: Iterable[Message]) -> list[Message]:
    """Return at most one message for all the missing layers in `warnings`, without the reasons and their URLs."""
    titles = [Message(f"{name}_layer") for name in find_missing_layers(warnings)]
    if len(titles) > 1:
        return [Message("layers_not_fetched", layers=join_names(title.format_text("app") for title in titles))]
    return [Message("layer_not_fetched", layer=title, reason="") for title in titles]


def list_other_warnings(warnings: Iterable[Message]) -> list[Message]:
    """Return `warnings` without those about missing layers."""
    return [warning for warning in warnings if warning.code not in MISSING_LAYER_CODES]
