import pytest
from PIL import Image

import floodcore
from floodcore.presentation import summary


@pytest.fixture(scope="module")
def images_by_language(river_result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("png")
    return {
        language: Image.open(floodcore.export(river_result, directory / f"{language}.png", language=language))
        for language in ("en", "ar")
    }


def test_write_png_translates_image(images_by_language):
    assert images_by_language["en"].tobytes() != images_by_language["ar"].tobytes()


def test_write_png_keeps_metadata_in_english(images_by_language):
    assert images_by_language["en"].text == images_by_language["ar"].text
    assert images_by_language["ar"].text["credits"] == summary.SIMULATED_NOTICE
