"""Completeness of the gettext files, and extraction of message IDs."""

import string

import pytest
from babel.messages import pofile

from floodcore.devtools import update_translations
from floodcore.messages.i18n import LANGUAGES, TRANSLATIONS_DIRECTORY


@pytest.fixture(scope="module")
def message_ids():
    return update_translations.collect_message_ids()


def parse_placeholders(text):
    return {(name, spec, conversion) for _, name, spec, conversion in string.Formatter().parse(text) if name}


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_po_file_translates_every_message_id(message_ids, language):
    with (TRANSLATIONS_DIRECTORY / f"{language}.po").open("rb") as file:
        catalog = pofile.read_po(file)
    assert "Machine-made" in catalog.header_comment
    missing = [message_id for message_id in message_ids if message_id not in catalog or not catalog[message_id].string]
    assert not missing, "run python -m floodcore.devtools.update_translations, and translate these"
    for message_id in message_ids:
        entry = catalog[message_id]
        assert not entry.fuzzy
        if not entry.pluralizable:
            assert parse_placeholders(entry.string) == parse_placeholders(message_id), message_id
            continue
        expected = parse_placeholders(message_id[1])
        without_count = {field for field in expected if field[0] != "count"}  # singular and dual forms may omit it
        assert len(entry.string) == catalog.num_plurals and all(entry.string), message_id
        assert all(parse_placeholders(form) in (expected, without_count) for form in entry.string), message_id
        assert parse_placeholders(entry.string[-1]) == expected, message_id


def test_extract_from_source_finds_calls_in_f_string(tmp_path):
    (tmp_path / "page.py").write_text("""print(f"**{tr('Heading')}**", tr_count("one", "many", 2), tr(name))""")
    assert list(update_translations._extract_from_source(tmp_path / "page.py")) == ["Heading", ("one", "many")]
