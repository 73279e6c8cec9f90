"""Errors, warnings and progress stages as codes with parameters, and their templates in the TOML files here.

An entry is a template, or a table with a `text` template and a remedy sentence for each `Audience`. A table's
`singular` template replaces its `text` if the parameter `count` is 1.
"""

import functools
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from floodcore.messages.i18n import ENGLISH, tr, use_locale

Audience = Literal["python", "command_line", "app"]
MessageParameter = str | int | float


@functools.cache
def load_catalogue() -> dict[str, dict[str, str]]:
    """Return the templates of every message code, keyed by "text", by "singular" or by `Audience`."""
    entries: dict[str, Any] = {}
    for path in Path(__file__).parent.glob("*.toml"):
        entries |= tomllib.loads(path.read_text("utf-8"))
    return {code: entry if isinstance(entry, dict) else {"text": entry} for code, entry in entries.items()}


def _format_message(code: str, parameters: dict[str, MessageParameter], audience: Audience) -> str:
    entry = load_catalogue()[code]
    values = {
        name: value.format_text(audience) if isinstance(value, Message) else value for name, value in parameters.items()
    }
    text_key = "singular" if "singular" in entry and values["count"] == 1 else "text"
    sentences = " ".join(tr(entry[key], **values) for key in (text_key, audience) if key in entry).rstrip()
    return tr("{subject}: {text}", subject=values["subject"], text=sentences) if "subject" in values else sentences


class Message(str):
    """A message `code` with its `parameters`. The string value is the English text for the "python" audience.

    A parameter named `subject` identifies the file or setting at fault, and prefixes the text.
    """

    code: str
    parameters: dict[str, MessageParameter]

    def __new__(cls, code: str, /, **parameters: object) -> Self:
        scalar_parameters = {
            name: value if isinstance(value, MessageParameter) else str(value) for name, value in parameters.items()
        }
        with use_locale(ENGLISH):
            message = super().__new__(cls, _format_message(code, scalar_parameters, "python"))
        message.code = code
        message.parameters = scalar_parameters
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, MessageParameter]]:
        return (self.code,), self.parameters

    def format_text(self, audience: Audience) -> str:
        """Return the text for `audience` in the current language."""
        return _format_message(self.code, self.parameters, audience)

    def to_json(self) -> dict[str, Any]:
        nested = {name: value.to_json() for name, value in self.parameters.items() if isinstance(value, Message)}
        return {"code": self.code, "parameters": self.parameters | nested}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parameters = data["parameters"]
        nested = {name: cls.from_json(value) for name, value in parameters.items() if isinstance(value, dict)}
        return cls(data["code"], **parameters | nested)
