"""Consistency of the message catalogue, and serialisation of messages."""

import ast
import json
import pickle
import re
import string
import tomllib

import pytest

import floodcore
from floodcore.messages.catalog import Message, load_catalogue
from floodcore.messages.i18n import use_locale
from floodcore.utils.paths import PACKAGE_DIRECTORY

MESSAGE_CONSTRUCTORS = {"Message", "InputError", "AmbiguousInputError", "CatalogError", "TrainingError"}
CLI_ONLY_CODES = {"inspect_needs_scene", "fetch_needs_folder", "no_such_event"}


def iter_message_calls():
    """Yield the code and the keyword names of each call that constructs a message from a literal code."""
    for path in (*PACKAGE_DIRECTORY.rglob("*.py"), *(PACKAGE_DIRECTORY.parent / "pages").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            is_constructor = (
                isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in MESSAGE_CONSTRUCTORS
            )
            if is_constructor and node.args and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value, {keyword.arg for keyword in node.keywords}


def test_message_calls_supply_every_template_field():
    calls = list(iter_message_calls())
    assert len(calls) > 150
    for code, parameter_names in calls:
        templates = " ".join(load_catalogue()[code].values())
        assert {field for _, field, _, _ in string.Formatter().parse(templates) if field} <= parameter_names, code


def test_load_catalogue_has_no_duplicate_codes():
    paths = PACKAGE_DIRECTORY.glob("messages/*.toml")
    codes = [code for path in paths for code in tomllib.loads(path.read_text("utf-8"))]
    assert len(codes) == len(load_catalogue())


def test_load_catalogue_names_flags_only_for_command_line():
    for code, entry in load_catalogue().items():
        other_templates = " ".join(text for audience, text in entry.items() if audience != "command_line")
        assert code in CLI_ONLY_CODES or not re.search(r"--[a-z{]|`floodcore ", other_templates), code


def test_error_round_trips_through_pickle():
    error = pickle.loads(pickle.dumps(floodcore.AmbiguousInputError("power_or_amplitude", "a.tif")))
    assert isinstance(error, floodcore.AmbiguousInputError)
    assert str(error).startswith("a.tif: ")


@pytest.mark.parametrize(("audience", "has_flag"), [("command_line", True), ("app", False)])
def test_from_json_restores_nested_message(audience, has_flag):
    error = pickle.loads(pickle.dumps(floodcore.AmbiguousInputError("power_or_amplitude", "a.tif")))
    message = Message.from_json(json.loads(json.dumps(Message("tile_skipped", reason=error.message).to_json())))
    assert ("--units" in message.format_text(audience)) == has_flag


def test_format_text_uses_current_language():
    with use_locale("fr"):
        assert "recouvrent" in Message("little_overlap", share=0.4).format_text("app")


def test_message_string_is_always_english():
    with use_locale("fr"):
        assert "overlap" in Message("little_overlap", share=0.4)


@pytest.mark.parametrize(("count", "expected"), [(1, "1 epoch"), (2, "2 epochs")])
def test_message_uses_singular_for_count_of_one(count, expected):
    assert Message("epoch_count", count=count) == expected
