"""Locale-dependent formatting of numbers, dates and plurals."""

import pytest

from floodcore.messages.i18n import tr_count, use_locale
from floodcore.presentation import formatting, summary


@pytest.mark.parametrize(
    ("language", "expected"),
    [("en", "12,346"), ("es", "12.346"), ("fr", "12\u202f346"), ("pt", "12.346"), ("ar", "12,346")],
)
def test_format_number_uses_locale(language, expected):
    with use_locale(language):
        assert formatting.format_number(12345.6) == expected


@pytest.mark.parametrize(
    ("language", "expected"), [("en", "2.5%"), ("es", "2,5\xa0%"), ("fr", "2,5\xa0%"), ("ar", "2.5%")]
)
def test_format_percentage_uses_locale(language, expected):
    with use_locale(language):
        assert formatting.format_percentage(0.025).replace("\u200e", "").replace("\u202f", "\xa0") == expected


@pytest.mark.parametrize(("fraction", "expected"), [(0, "0.0%"), (1e-5, "<0.1%"), (0.99999, ">99.9%"), (1, "100.0%")])
def test_format_percentage_never_rounds_to_limit(fraction, expected):
    assert formatting.format_percentage(fraction) == expected


@pytest.mark.parametrize(
    ("language", "day", "month"),
    [
        ("en", "21 December 2021", "May 2024"),
        ("es", "21 de diciembre de 2021", "mayo de 2024"),
        ("fr", "21 décembre 2021", "mai 2024"),
        ("ar", "21 ديسمبر 2021", "مايو 2024"),
    ],
)
def test_format_period_uses_locale(language, day, month):
    with use_locale(language):
        assert (formatting.format_period("2021-12-21"), formatting.format_period("2024-05")) == (day, month)
        assert day in formatting.format_period("2021-12-17/2021-12-21")


@pytest.mark.parametrize("language", ["en", "es", "fr", "pt", "ar"])
def test_get_translation_notice_is_empty_only_in_english(language):
    with use_locale(language):
        assert bool(summary.get_translation_notice()) == (language != "en")


def test_tr_count_uses_arabic_plural_forms():
    with use_locale("ar"):
        forms = [tr_count("{count:,} facility", "{count:,} facilities", count) for count in (1, 2, 5, 14, 100)]
    assert [form.split()[-1] for form in forms] == ["واحد", "مرفقان", "مرافق", "مرفقًا", "مرفق"]
