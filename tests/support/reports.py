"""Helpers for checking the text of a PDF briefing."""

import numpy as np
import pypdf

from tests.support.results import FLOOD


def normalize_text(text):
    """Return `text` without the whitespace and control characters that line breaks and text direction add."""
    return "".join(character for character in text if character.isprintable() and not character.isspace())


def read_pdf_pages(path):
    """Return the normalised text of each page of the PDF at `path`."""
    return [normalize_text(page.extract_text()) for page in pypdf.PdfReader(path).pages]


def assert_contains_text(page, *expected_texts):
    """Assert that the normalised `page` contains all of `expected_texts`."""
    missing_texts = [text for text in expected_texts if normalize_text(text) not in page]
    assert not missing_texts, f"the page lacks {missing_texts}"


def build_flood_squares(*squares, shape=(300, 420)):
    """Return pixel values that are dry except in `squares`, each given as (top, left, size)."""
    pixel_values = np.zeros(shape, "uint8")
    for top, left, size in squares:
        pixel_values[top : top + size, left : left + size] = FLOOD
    return pixel_values
