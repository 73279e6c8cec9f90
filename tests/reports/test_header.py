from dataclasses import replace

import pytest

import floodcore
from floodcore.messages.catalog import Message
from floodcore.presentation import summary
from floodcore.reports import png
from tests.support.reports import assert_contains_text, read_pdf_pages


@pytest.fixture
def model_labelled_result(result):
    """`result`, with a reference that is known to be incomplete."""
    reference = replace(result.record.inputs.reference, paths=["/data/canoas/reference.tif"])
    return replace(result, record=replace(result.record, inputs=replace(result.record.inputs, reference=reference)))


@pytest.fixture
def accuracy_text(model_labelled_result):
    return f"{summary.describe_agreement(model_labelled_result.metrics)} {Message('reference_model_labelled')}"


def test_describe_accuracy_warns_of_reference_in_pdf(model_labelled_result, accuracy_text, tmp_path):
    assert_contains_text(read_pdf_pages(floodcore.report(model_labelled_result, tmp_path / "b.pdf"))[0], accuracy_text)


def test_describe_accuracy_warns_of_reference_in_error_png(model_labelled_result, accuracy_text, tmp_path, monkeypatch):
    contents = []
    content_class = png.PngContent
    monkeypatch.setattr(png, "PngContent", lambda *fields: contents.append(content_class(*fields)) or contents[-1])
    floodcore.export(model_labelled_result, tmp_path / "e.png", "errors")
    assert accuracy_text in contents[0].warnings
