import pytest
from PIL import Image

import floodcore
from floodcore.reports.options import MAX_AGENCY_CHARACTERS, MAX_LOGO_BYTES, MAX_NOTE_CHARACTERS


@pytest.fixture(scope="module")
def logo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logos")
    Image.new("1", (6000, 6000)).save(directory / "too_many_pixels.png")
    Image.new("RGB", (9, 9)).save(directory / "gif.png", "GIF")
    truncated_path = directory / "truncated.png"
    Image.effect_noise((200, 200), 50).save(truncated_path)
    truncated_path.write_bytes(truncated_path.read_bytes()[:5000])
    (directory / "too_many_bytes.png").write_bytes(bytes(MAX_LOGO_BYTES + 1))
    return directory


def assert_report_rejected(result, output_path, expected_code, **options):
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.report(result, output_path, **options)
    assert raised.value.code == expected_code
    assert not output_path.exists()


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        ({"language": "de"}, "unknown_language"),
        ({"note": "x" * (MAX_NOTE_CHARACTERS + 1)}, "text_too_long"),
        ({"agency": "x" * (MAX_AGENCY_CHARACTERS + 1)}, "text_too_long"),
    ],
)
def test_report_rejects_invalid_text_option(result, tmp_path, options, expected_code):
    assert_report_rejected(result, tmp_path / "b.pdf", expected_code, **options)


@pytest.mark.parametrize(
    ("filename", "expected_code"),
    [
        ("missing.png", "logo_missing"),
        ("too_many_pixels.png", "logo_too_large"),
        ("too_many_bytes.png", "logo_too_large"),
        ("gif.png", "logo_unreadable"),
        ("truncated.png", "logo_unreadable"),
    ],
)
def test_report_rejects_invalid_logo(result, logo_directory, tmp_path, filename, expected_code):
    assert_report_rejected(result, tmp_path / "b.pdf", expected_code, logo=logo_directory / filename)
