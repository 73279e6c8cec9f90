"""Localisation of text, numbers and dates. Each language except English has a gettext file in `languages/`."""

import functools
import gettext
import io
import string
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from pathlib import Path
from typing import Any

from babel import Locale, dates, negotiate_locale, numbers
from babel.lists import format_list

ENGLISH = "en"
TRANSLATIONS_DIRECTORY = Path(__file__).parent / "languages"
LANGUAGES = (ENGLISH, *sorted(path.stem for path in TRANSLATIONS_DIRECTORY.glob("*.po")))
BIDI_ISOLATE_TEMPLATE = "\u2068{}\u2069"  # prevents a Latin name from reordering the right-to-left text around it

current_language = ContextVar("language", default=ENGLISH)


@contextmanager
def use_locale(language: str) -> Iterator[None]:
    """Set the current language to `language`, one of `LANGUAGES`, for this block and this thread only."""
    token = current_language.set(language)
    try:
        yield
    finally:
        current_language.reset(token)


def negotiate_language(preferred_languages: Iterable[str]) -> str:
    """Return the first of `preferred_languages` (tags such as "fr-CA") that is supported, or English."""
    return negotiate_locale(preferred_languages, LANGUAGES, sep="-") or ENGLISH


def get_native_name(language: str) -> str:
    return str(Locale.parse(language).language_name).capitalize()


def get_locale() -> Locale:
    """Return the current locale. English maps to en_001, which writes the day before the month."""
    return _parse_locale(current_language.get())


@functools.cache
def _parse_locale(language: str) -> Locale:
    return Locale.parse("en_001" if language == ENGLISH else language)


def is_right_to_left() -> bool:
    return current_language.get() != ENGLISH and get_locale().text_direction == "rtl"


def get_text_direction() -> str:
    """Return the value of the HTML `dir` attribute for the current language."""
    return "rtl" if is_right_to_left() else "ltr"


@functools.cache
def _load_translations(language: str) -> gettext.NullTranslations:
    if language == ENGLISH:
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    compiled = io.BytesIO()
    with (TRANSLATIONS_DIRECTORY / f"{language}.po").open("rb") as file:
        mofile.write_mo(compiled, pofile.read_po(file))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)


def format_number(value: float, spec: str) -> str:
    """Return `format(value, spec)` with the separators and percent sign of the current locale."""
    text = format(value, spec)
    if current_language.get() == ENGLISH:
        return text
    separators = {",": numbers.get_group_symbol(get_locale()), ".": numbers.get_decimal_symbol(get_locale())}
    text = text.translate(str.maketrans(separators))
    return text.replace("%", get_locale().percent_formats[None].suffix[0] or "%")


def format_day(value: date) -> str:
    return dates.format_date(value, "long", get_locale())


def format_month(value: date) -> str:
    return dates.format_skeleton("yMMMM", datetime(value.year, value.month, 1), locale=get_locale())


def join_names(names: Iterable[str]) -> str:
    """Return `names` as a localised list, such as "A, B and C"."""
    return format_list(
        [BIDI_ISOLATE_TEMPLATE.format(name) if is_right_to_left() else name for name in names], locale=get_locale()
    )


class _LocaleFormatter(string.Formatter):
    def format_field(self, value: Any, spec: str) -> str:
        text = format_number(value, spec) if isinstance(value, int | float) else format(value, spec)
        return BIDI_ISOLATE_TEMPLATE.format(text) if is_right_to_left() else text


def tr(text: str, /, **values: Any) -> str:
    """Translate English `text` into the current language. It is treated as a format string only if given `values`."""
    translated = _load_translations(current_language.get()).gettext(text) if text else text
    return _LocaleFormatter().format(translated, **values) if values else translated


def tr_count(singular: str, plural: str, count: int, /, **values: Any) -> str:
    """Translate and format `singular` or `plural` in the plural form for `count`, which is also a format field."""
    return _LocaleFormatter().format(
        _load_translations(current_language.get()).ngettext(singular, plural, count), count=count, **values
    )


def mark_translatable(text: str) -> str:
    """Return `text` unchanged, and mark it for extraction. The caller passes it to `tr` when it is displayed."""
    return text
