"""The overview command."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import floodcore
from floodcore.cli import output, parsing
from floodcore.messages.i18n import ENGLISH, LANGUAGES


def run_overview(options: Namespace) -> None:
    """Every watched area and event in one table, with totals, and as a PDF briefing."""
    from floodcore.presentation import overview as overview_text

    with output.show_progress_bar() as progress:
        overview = floodcore.build_overview(options.monitor_files, progress)
    if options.out:
        floodcore.report_overview(
            overview,
            options.out,
            options.title,
            language=options.language,
            agency=options.agency,
            logo=options.logo,
            overwrite=options.overwrite,
        )
    output.print_warnings(overview.warnings)
    if options.json:
        return output.print_json(overview.to_dict())
    for name, value, note in overview_text.build_overview_metrics(overview):
        print(f"{name}: {value} ({note})")
    print(overview_text.TOTALS_NOTICE, end="\n\n")
    headings = [*overview_text.get_column_headings(), "Notes"]
    rows = []
    for row in overview.rows:
        *cells, notes = overview_text.format_row(row)
        rows.append(dict(zip(headings, [*cells, " ".join(notes)], strict=True)))
    output.print_table(rows)


def add_commands(subparsers: Any) -> None:
    parser = parsing.add_command(subparsers, run_overview)
    parser.add_argument(
        "monitor_files",
        nargs="*",
        metavar="FILE.toml",
        help="only these files' areas (default: all that the app shows)",
    )
    parser.add_argument("--out", type=Path, metavar="FILE.pdf", help="write the overview briefing")
    parser.add_argument("--language", default=ENGLISH, choices=LANGUAGES, help="of the briefing")
    parser.add_argument("--title", help="of the briefing")
    parser.add_argument("--agency", default="", help="the issuer of the briefing")
    parser.add_argument("--logo", type=Path, metavar="FILE", help="a PNG or JPEG")
    parsing.add_overwrite_option(parser)
    parsing.add_json_option(parser)
