"""The event commands: list, show, report, export and import."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import floodcore
from floodcore.cli import output, parsing
from floodcore.cli.analyze import add_layer_options, get_output_options, parse_layers
from floodcore.cli.export import add_language_option
from floodcore.errors import InputError


def _find_event(event_id: str) -> floodcore.Event:
    if not (event := next((event for event in floodcore.list_events() if event.id == event_id), None)):
        raise InputError("no_such_event", event_id)
    return event


def _print_event(event: floodcore.Event, as_json: bool) -> None:
    from floodcore.analysis.layer_warnings import collect_layer_warnings
    from floodcore.exports.tables import compute_optional_impact
    from floodcore.presentation.summary import SIMULATED_NOTICE

    layers, results, rows, totals = event.layers, event.results, [], []
    for result in results:
        flood_impact = compute_optional_impact(result, layers)
        output.print_warnings([*result.warnings, *collect_layer_warnings(flood_impact)])
        totals.append(flood_impact.totals if flood_impact else {})
        rows.append(
            {
                "date": result.record.inputs.post.date,
                "model": result.record.model.name,
                "threshold": result.threshold,
                "flood_area_km2": result.flood_area_km2,
                "unobserved_km2": result.figures.unobserved_km2,
                "people": totals[-1]["people"]["flooded"] if "people" in totals[-1] else None,
                "directory": str(result.folder),
            }
        )
    is_simulated = any(result.is_simulated for result in results)
    if as_json:
        passes = [row | {"totals": pass_totals} for row, pass_totals in zip(rows, totals, strict=True)]
        return output.print_json({"id": event.id, "title": event.title, "simulated": is_simulated, "passes": passes})
    output.print_table([{"id": event.id, "title": event.title}])
    print(SIMULATED_NOTICE if is_simulated else "")
    output.print_table(rows)


def run_list(options: Namespace) -> None:
    """List the events that the app shows."""
    rows = [{"id": event.id, "title": event.title} for event in floodcore.list_events()]
    (output.print_json if options.json else output.print_table)(rows)


def run_show(options: Namespace) -> None:
    """Print the figures of each pass, with the event's threshold, corrections and layers."""
    _print_event(_find_event(options.id), options.json)


def run_report(options: Namespace) -> None:
    """Write the numbered briefing of the latest pass."""
    event = _find_event(options.id)
    number = event.write_briefing(options.out, language=options.language, **get_output_options(options))
    print(f"Briefing no. {number}: {Path(options.out).absolute()}")


def run_export(options: Namespace) -> None:
    """Save an event, or results with layers, as one file."""
    sources = options.sources
    is_event_id = len(sources) == 1 and not Path(sources[0]).is_dir()
    with output.show_progress_bar() as progress:
        path = floodcore.export_event(
            _find_event(sources[0]) if is_event_id else sources,
            options.out,
            parse_layers(options),
            scenes=options.scenes,
            overwrite=options.overwrite,
            progress=progress,
        )
    print(path)


def run_import(options: Namespace) -> None:
    """Add an exported event as a new event."""
    with output.show_progress_bar() as progress:
        event = floodcore.import_event(options.file, progress=progress)
    row = {"id": event.id, "title": event.title}
    output.print_json(row) if options.json else output.print_table([row])


def add_commands(subparsers: Any) -> None:
    description = "List events, write their numbered briefings, and export or import one as a file."
    event_parser = subparsers.add_parser("event", help=description, description=description)
    event_subparsers = event_parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsing.add_json_option(parsing.add_command(event_subparsers, run_list))

    parser = parsing.add_command(event_subparsers, run_show)
    parser.add_argument("id", metavar="ID", help="see `floodcore event list`")
    parsing.add_json_option(parser)

    parser = parsing.add_command(event_subparsers, run_report)
    parser.add_argument("id", metavar="ID", help="see `floodcore event list`")
    parser.add_argument("--out", required=True, metavar="FILE.pdf")
    parsing.add_overwrite_option(parser)
    add_language_option(parser, "of the briefing")

    parser = parsing.add_command(event_subparsers, run_export)
    parser.add_argument("sources", nargs="+", metavar="ID|DIR", help="an event, or the results to make into one")
    parser.add_argument("--out", required=True, metavar="FILE.floodcore")
    parser.add_argument("--scenes", action="store_true", help="include the radar scenes, to map or tune on them again")
    parsing.add_overwrite_option(parser)
    add_layer_options(parser)

    parser = parsing.add_command(event_subparsers, run_import)
    parser.add_argument("file", metavar="FILE.floodcore")
    parsing.add_json_option(parser)
