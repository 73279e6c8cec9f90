"""The report and export commands."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import floodcore
from floodcore.cli import parsing
from floodcore.cli.analyze import (
    add_layer_options,
    add_result_command,
    get_output_options,
    open_result_argument,
    parse_layers,
)
from floodcore.exports import formats
from floodcore.messages.i18n import ENGLISH, LANGUAGES


def add_language_option(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument(
        "--language",
        choices=LANGUAGES,
        default=ENGLISH,
        help=f"{help_text}; translations are machine-made (default: en)",
    )


def _print_layer_counts(result: floodcore.Result, path: Path, what: str | None, options: Namespace) -> None:
    """Print the feature count of each exported layer to standard error; standard output has only `path`."""
    from floodcore.analysis.layer_warnings import describe_layer_counts
    from floodcore.exports.api import get_exported_impact

    for line in describe_layer_counts(get_exported_impact(result, path.suffix.lower(), what, parse_layers(options))):
        print(line, file=sys.stderr)


def run_export(options: Namespace) -> None:
    """Save a result as a raster, a map, GIS layers or a table."""
    layers = parse_layers(options)
    result = open_result_argument(options, layers)
    path = floodcore.export(
        result,
        options.out,
        options.what,
        layers,
        language=options.language,
        **get_output_options(options),
    )
    _print_layer_counts(result, path, options.what, options)
    print(path)


def run_report(options: Namespace) -> None:
    """Write the PDF briefing."""
    layers = parse_layers(options)
    result = open_result_argument(options, layers)
    path = floodcore.report(
        result,
        options.out,
        layers,
        options.title,
        language=options.language,
        agency=options.agency,
        logo=options.logo,
        note=options.note,
        earlier=options.earlier,
        **get_output_options(options),
    )
    _print_layer_counts(result, path, None, options)
    print(path)


def add_commands(subparsers: Any) -> None:
    parser = add_result_command(subparsers, run_report)
    parser.add_argument("--out", required=True, metavar="FILE.pdf")
    parsing.add_overwrite_option(parser)
    parser.add_argument("--title", help="a heading, in place of the map's own title")
    add_language_option(parser, "of the briefing")
    parser.add_argument("--agency", default="", help="who issues it")
    parser.add_argument("--logo", metavar="FILE", help="a PNG or JPEG")
    parser.add_argument("--note", default="", help="your own words for the first page")
    parser.add_argument("--earlier", metavar="DIR", help="the result of the pass before, to say what has changed")
    add_layer_options(parser)

    parser = add_result_command(subparsers, run_export)
    parser.add_argument("--out", required=True, metavar="FILE", help=f"ends in {', '.join(formats.EXPORT_FORMATS)}")
    parsing.add_overwrite_option(parser)
    parser.add_argument("--what", help=formats.describe_contents())
    add_language_option(parser, "of a .png, .html or .pdf")
    add_layer_options(parser)
