import pytest

from floodcore.messages.catalog import Message
from floodcore.messages.i18n import negotiate_language, use_locale


def test_message_is_stored_in_english_in_any_locale():
    with use_locale("es"):
        message = Message("little_overlap", share=0.25)
        assert "25\xa0%" in message.format_text("app")
        assert message.format_text("app") != message
    assert message == message.format_text("app")
    assert "only 25%" in message


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        (["sv-SE", "fr-CA"], "fr"),
        (["pt-BR"], "pt"),
        (["pt-PT", "en"], "pt"),
        (["de"], "en"),
        (["en-US", "es"], "en"),
        (["../ar"], "en"),
    ],
)
def test_negotiate_language_selects_first_supported(requested, expected):
    assert negotiate_language(requested) == expected
