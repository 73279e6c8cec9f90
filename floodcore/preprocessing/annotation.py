"""Parsing of the XML files of a SAFE product."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from floodcore.errors import InputError
from floodcore.io.files import InputFile
from floodcore.types import Array

MAX_XML_BYTES = 2**25  # ten times the largest annotation of a slice


class _TreeBuilderWithoutDoctype(ElementTree.TreeBuilder):
    """Rejects a document type declaration, so that no entity can be defined."""

    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> NoReturn:
        raise ValueError(f"unexpected DOCTYPE {name}")


@contextmanager
def open_xml(file: InputFile, product_name: str) -> Iterator[Element]:
    """Yield the root element of `file`. Invalid XML, or an invalid value read in the block, raises InputError."""
    try:
        content = file.read_bytes(MAX_XML_BYTES)
    except InputError as error:
        if file.member:
            raise InputError("zip_damaged", file.path.name) from error
        raise
    try:
        yield ElementTree.fromstring(content, ElementTree.XMLParser(target=_TreeBuilderWithoutDoctype()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError("raw_file_damaged", product_name, file=file.name) from error


def get_text(element: Element, path: str) -> str:
    """Return the text of the first element at `path`. Raise ValueError if it is missing or empty."""
    if not (text := element.findtext(path, "").strip()):
        raise ValueError(f"{element.tag} has no {path}")
    return text


def parse_array(element: Element, path: str) -> Array:
    """Return the space-separated numbers at `path`. Raise ValueError unless all are finite."""
    return np.asarray_chkfinite(get_text(element, path).split(), float)


def parse_columns(elements: list[Element], *paths: str) -> Array:
    """Return the number at each of `paths` in each of `elements`, with the shape (path, element)."""
    if not elements:
        raise ValueError(f"no element has {paths[0]}")
    return np.asarray_chkfinite([[get_text(element, path) for element in elements] for path in paths], float)


def parse_times_s(elements: list[Element], path: str, epoch: datetime) -> Array:
    """Return the time at `path` in each of `elements`, in seconds after `epoch`."""
    return np.array([(datetime.fromisoformat(get_text(element, path)) - epoch).total_seconds() for element in elements])
