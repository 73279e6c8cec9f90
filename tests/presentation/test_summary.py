import numpy as np
import pytest

import floodcore
from floodcore.presentation import summary
from floodcore.presentation.key_messages import build_key_messages
from floodcore.rendering import raster
from floodcore.results.classes import UNOBSERVED
from tests.support.reports import build_flood_squares
from tests.support.results import write_synthetic_result
from tests.support.scenes import scale_to_8_bit, write_image


@pytest.fixture
def half_observed_result(result, tmp_path):
    pixel_values = build_flood_squares((0, 0, 100))
    pixel_values[:, 210:] = UNOBSERVED
    return write_synthetic_result(tmp_path / "half", pixel_values, result)


@pytest.fixture
def half_observed_impact(half_observed_result, tmp_path):
    population = write_image(tmp_path / "people.tif", np.full((300, 420), 0.1, "float32"))
    return floodcore.impact(half_observed_result, floodcore.Layers(population=population, population_units="people"))


def test_format_population_total_includes_unobserved(half_observed_impact):
    text = summary.format_population_total(half_observed_impact.totals["people"])
    assert text.startswith("of about 13,000 on the map; another ")
    assert text.endswith("6,300 not observed")


def test_build_key_messages_starts_with_large_coverage_gap(half_observed_result, half_observed_impact):
    messages = build_key_messages(half_observed_result, half_observed_impact)
    assert messages[0].startswith("50.0% of the map was not observed. About 6,300 people live there.")


def test_collect_change_warnings_lists_confounding_factors(pair, flood, result, tmp_path):
    def collect_warning_codes(earlier, later):
        warnings = summary.collect_change_warnings(earlier, later, floodcore.compare_results(earlier, later))
        return [warning.code for warning in warnings if not warning.code.startswith("of_")]

    receded_scene = write_image(
        tmp_path / "receded.tif", np.where(np.arange(420) < 200, flood.before, flood.after), ("VV", "VH")
    )
    earlier = floodcore.detect(**pair, out=tmp_path / "earlier", model="otsu")
    later = floodcore.detect(pair["pre"], receded_scene, tmp_path / "later")
    assert collect_warning_codes(earlier, result) == ["same_pass"]
    assert collect_warning_codes(result, later.at(0.8)) == ["order_unknown", "thresholds_differ"]
    dated_results = floodcore.relabel(earlier, post_date="2024-05-06"), floodcore.relabel(later, post_date="2024-05-18")
    assert collect_warning_codes(*dated_results) == ["models_differ"]


@pytest.fixture
def grayscale_scenes(flood, tmp_path):
    return [
        write_image(tmp_path / f"{index}.png", scale_to_8_bit(scene[0]), georeference={})
        for index, scene in enumerate(flood[:2])
    ]


def test_build_headline_metrics_unmeasured_pre_event_water_is_not_zero(grayscale_scenes, tmp_path):
    result = floodcore.detect(*grayscale_scenes, tmp_path / "run", "cnn2d-1")
    assert result.figures.earlier_water_share is None
    assert summary.build_headline_metrics(result)[1][1] == "not measured"
    assert raster.FLOOD_CLASSES[2] not in raster.build_legend(raster.DEFAULT_LAYERS, [result])


def test_detect_default_model_measures_pre_event_water_in_grayscale(grayscale_scenes, flood, tmp_path):
    result = floodcore.detect(*grayscale_scenes, tmp_path / "run")
    assert result.figures.earlier_water_share == pytest.approx(flood.lake.mean(), abs=0.01)
