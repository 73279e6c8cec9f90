"""The content of the PDF briefing."""

import functools
import itertools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pypdf
import pytest
import shapely
from affine import Affine
from PIL import Image

import floodcore
from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.cli.main import run_command
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import tr, use_locale
from floodcore.presentation import formatting, labels, summary
from floodcore.presentation.key_messages import build_key_messages
from floodcore.reports.options import MAX_NOTE_CHARACTERS
from floodcore.results.classes import UNOBSERVED
from tests.support.reports import assert_contains_text, build_flood_squares, read_pdf_pages
from tests.support.results import write_synthetic_result
from tests.support.scenes import UTM, write_geojson_layer

ANTIMERIDIAN = {"crs": "EPSG:32760", "transform": Affine(10, 0, 817_500, 0, -10, 8_140_000)}


class LocalizedBriefing(NamedTuple):
    path: Path
    first_page: str
    later_pages: str


@pytest.fixture(scope="module", params=["en", "es", "fr"])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def get_river_briefing(river_result, river_layers, tmp_path_factory):
    """A function that returns the briefing of the river sample in a language, compiled once."""

    @functools.cache
    def get_briefing(language):
        path = floodcore.report(river_result, tmp_path_factory.mktemp("pdf") / "b.pdf", river_layers, language=language)
        first_page, *later_pages = read_pdf_pages(path)
        return LocalizedBriefing(path, first_page, "".join(later_pages))

    return get_briefing


def test_report_first_page_matches_app_summary(get_river_briefing, river_result, river_layers, language):
    corrected = apply_default_corrections(river_result, river_layers)
    impact = floodcore.impact(corrected, river_layers)
    with use_locale(language):
        messages = build_key_messages(corrected, impact)
        metrics = summary.build_first_page_metrics(corrected, impact)
        assert 3 <= len(messages) <= 6
        assert_contains_text(
            get_river_briefing(language).first_page,
            *messages,
            *itertools.chain(*metrics),
            *summary.describe_access_counts(impact),
            summary.format_pair_dates(river_result),
        )


def test_report_first_page_is_self_contained(get_river_briefing, language):
    with use_locale(language):
        notices = [
            tr(summary.SIMULATED_NOTICE),
            tr(summary.RADAR_LIMITATIONS_NOTICE),
            summary.get_translation_notice(),
            tr("Not known: there is no earlier pass to compare with."),
        ]
    assert_contains_text(
        get_river_briefing(language).first_page, *notices, "Mill End", "UTC", "Districts: districts.geojson"
    )


def test_report_later_pages_contain_appendix(get_river_briefing, language):
    with use_locale(language):
        heading = tr("Close-ups of the worst places")
    assert_contains_text(get_river_briefing(language).later_pages, heading, "Valley Highway", "School 2")


def test_report_keywords_are_english(get_river_briefing, language):
    assert "Simulated: yes" in pypdf.PdfReader(get_river_briefing(language).path).metadata["/Keywords"]


def test_report_translates_osm_tags(get_river_briefing):
    _, first_page, later_pages = get_river_briefing("fr")
    assert_contains_text(first_page + later_pages, "Valley Highway route primaire", "School 2 école")


def test_report_counts_probably_flooded_population(get_river_briefing, river_result, river_layers):
    population = floodcore.impact(river_result, river_layers).totals["people"]
    count = formatting.format_rounded_count(population["probably_flooded"])
    assert_contains_text(get_river_briefing("en").first_page, "Probably flooded", f"about {count} people live there")


def test_report_credits_training_data_of_bundled_model(get_river_briefing):
    assert_contains_text(get_river_briefing("en").first_page, "OMBRIA")


def test_report_omits_training_credit_for_user_model(pair, tmp_path):
    floodcore.experiment(tmp_path / "study", **pair, models=["cnn2d-1"], samples=400, epochs=1, keep_models=True)
    result = floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", tmp_path / "study" / "models" / "cnn2d-1")
    first_page = read_pdf_pages(floodcore.report(result, tmp_path / "b.pdf"))[0]
    assert_contains_text(first_page, "own model")
    assert "OMBRIA" not in first_page


def test_report_arabic_is_right_to_left(result, tmp_path):
    def measure_title_position(language):
        path = floodcore.report(result, tmp_path / "b.pdf", title="Erbil", language=language)
        text_positions = []
        page = pypdf.PdfReader(path).pages[0]
        page.extract_text(visitor_text=lambda text, cm, tm, *_: text_positions.append((text, cm[4] + tm[4])))
        return next(x for text, x in text_positions if "Erbil" in text) / page.mediabox.width

    assert measure_title_position("en") < 0.2
    assert measure_title_position("ar") > 0.7
    assert set("ترجمةآلية") <= set(read_pdf_pages(tmp_path / "b.pdf")[0])


def test_report_explains_districts_beyond_map(result, tmp_path):
    fully_observed = write_synthetic_result(tmp_path / "run", build_flood_squares((0, 150, 120)), result)
    shapes = [shapely.box(0, 0, 210, 300), shapely.box(210, 0, 630, 300)]
    layers = floodcore.Layers(write_geojson_layer(tmp_path / "d.geojson", shapes, name=["Within", "Across"]))
    first_page = read_pdf_pages(floodcore.report(fully_observed, tmp_path / "b.pdf", layers))[0]
    assert_contains_text(first_page, "50.0%", labels.DISTRICT_UNOBSERVED_LABEL, "1 district reaches beyond the map")


def test_report_lists_unobserved_district(result, tmp_path):
    pixel_values = build_flood_squares((0, 0, 100))
    pixel_values[:, 200:] = UNOBSERVED
    half_observed = write_synthetic_result(tmp_path / "half", pixel_values, result)
    shapes = [shapely.box(0, 0, 210, 300), shapely.box(210, 0, 420, 300)]
    layers = floodcore.Layers(write_geojson_layer(tmp_path / "d.geojson", shapes, name=["Seen", "Unseen"]))
    first_page, *later_pages = read_pdf_pages(floodcore.report(half_observed, tmp_path / "b.pdf", layers))
    assert_contains_text(first_page, "not observed at all: 1.")
    assert_contains_text("".join(later_pages), "Unseen unknown")


AGENCY = "Civil #Protection"
NOTE = '*Boats* at $6 #panic("no")'


@pytest.fixture(scope="module")
def customized_briefing(result, tmp_path_factory):
    """A briefing from the command line, with an earlier result, an agency, a note and a logo."""
    directory = tmp_path_factory.mktemp("customized")
    earlier = write_synthetic_result(directory / "earlier", build_flood_squares((0, 0, 100)), result, date="2024-05-01")
    later = write_synthetic_result(
        directory / "later", build_flood_squares((0, 50, 100), (200, 200, 50)), result, date="2024-05-13"
    )
    Image.new("RGB", (900, 300), "navy").save(directory / "logo.jpg")
    options = ["--agency", AGENCY, "--note", NOTE, "--logo", directory / "logo.jpg"]
    command = ["report", later.folder, "--earlier", earlier.folder, "--out", directory / "b.pdf", *options]
    assert run_command(list(map(str, command))) == 0
    return directory / "b.pdf"


def test_report_states_change_since_earlier_result(customized_briefing):
    assert_contains_text(
        read_pdf_pages(customized_briefing)[0],
        "0.75 km² newly flooded, 0.50 km² still flooded, 0.50 km² receded",
        "Last pass: 1 May 2024",
    )


def test_report_prints_markup_literally(customized_briefing):
    assert_contains_text(read_pdf_pages(customized_briefing)[0], AGENCY, NOTE)


def test_report_downscales_logo(customized_briefing):
    assert (600, 200) in [image.image.size for image in pypdf.PdfReader(customized_briefing).pages[0].images]


def test_report_moves_overflow_warnings_to_second_page(river_result, river_layers, tmp_path):
    warnings = [Message("as_written", text=f"Warning {number}. " + "Take care. " * 15) for number in range(12)]
    result = replace(river_result, record=replace(river_result.record, messages=warnings))
    title = "A flood with a long name " * 8
    note = "n" * MAX_NOTE_CHARACTERS
    first_page, second_page, *_ = read_pdf_pages(
        floodcore.report(result, tmp_path / "b.pdf", river_layers, title, note=note)
    )
    assert_contains_text(first_page, title, note, warnings[0], "More warnings are on the next page", "DEM: dem.tif")
    assert_contains_text(first_page + second_page, *warnings)


@pytest.mark.parametrize(
    ("shape", "georeference"), [((1500, 40), UTM), ((30, 1500), UTM), ((8, 8), UTM), ((300, 420), ANTIMERIDIAN)]
)
def test_report_fits_any_map_shape_on_first_page(result, tmp_path, shape, georeference):
    reshaped = write_synthetic_result(
        tmp_path / "run", build_flood_squares((0, 0, 25), shape=shape), result, georeference
    )
    first_page = read_pdf_pages(floodcore.report(reshaped, tmp_path / "b.pdf"))[0]
    assert_contains_text(first_page, "Key messages", "Place names: GeoNames")


@pytest.mark.parametrize(("pixel_value", "expected"), [(0, "does not prove"), (UNOBSERVED, "cannot say whether")])
def test_report_without_flood_states_uncertainty(result, tmp_path, pixel_value, expected):
    empty = write_synthetic_result(tmp_path / "empty", np.full((300, 420), pixel_value, "uint8"), result)
    (page,) = read_pdf_pages(floodcore.report(empty, tmp_path / "b.pdf"))
    assert_contains_text(page, expected, "Not assessed", "People were not counted")
