"""The places and timeline commands."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import floodcore
from floodcore.cli import analyze, output, parsing
from floodcore.errors import InputError


def _print_tables(tables: dict[str, Any]) -> None:
    for heading, rows in tables.items():
        if rows:
            print(f"\n{heading}")
            visible_columns = [name for name in rows[0] if any(row[name] not in (None, "", []) for row in rows)]
            output.print_table([{name: _join_list(row[name]) for name in visible_columns} for row in rows])


def _join_list(value: Any) -> Any:
    return ", ".join(value) if isinstance(value, list) else value


def run_places(options: Namespace) -> None:
    """A map's country, its nearest towns, and the places in each large patch of flood."""
    from floodcore.analysis.places import nearest_places
    from floodcore.layers import gazetteer

    layers = floodcore.Layers(settlements=options.settlements)
    nearby_places = nearest_places(analyze.open_result_argument(options), layers, options.count)
    output.print_warnings(nearby_places.warnings)
    if options.json:
        return output.print_json(
            {"country": nearby_places.country, **asdict(nearby_places), "credit": gazetteer.CREDIT}
        )
    print(f"Country: {' or '.join(nearby_places.countries) or 'unknown'}")
    _print_tables({"Towns": nearby_places.towns, "Largest patches of flood": nearby_places.patches})
    if nearby_places.towns:
        print(f"\n{gazetteer.CREDIT}")


def _detect_passes(options: Namespace) -> list[floodcore.Result]:
    dates = options.post_date or [None] * len(options.post)
    if len(dates) != len(options.post):
        raise InputError("timeline_dates_count", "--post-date", dates=len(dates), passes=len(options.post))
    results = []
    for pass_number, (post, date) in enumerate(zip(options.post, dates, strict=True), 1):
        with output.show_progress_bar() as progress:
            result = floodcore.detect(
                options.pre,
                post,
                options.maps / f"pass-{pass_number}",
                options.model,
                reading=parsing.parse_reading(options),
                pre_date=options.pre_date,
                post_date=date,
                progress=progress,
                dem=options.dem,
                dem_units=options.dem_units,
            )
        results.append(result)
    return results


def run_timeline(options: Namespace) -> None:
    """Follow a flood through several passes: area, people, greatest extent, time under water and change."""
    from floodcore.analysis.temporal.timeline import timeline
    from floodcore.exports.timeline import save_timeline
    from floodcore.layers.counts import describe_count
    from floodcore.presentation import formatting, summary

    scene_arguments = [options.pre, options.post, options.maps]
    if any(scene_arguments) if options.results else not all(scene_arguments):
        raise InputError("timeline_scenes_or_results", "timeline")
    results = list(map(floodcore.open_result, options.results)) or _detect_passes(options)
    if options.threshold is not None:
        results = [result.at(options.threshold) for result in results]
    layers = analyze.parse_layers(options)
    flood_timeline = timeline(results, layers)
    output.print_warnings(flood_timeline.warnings)
    if options.out:
        save_timeline(flood_timeline, options.out, layers, overwrite=options.overwrite)
    is_simulated = any(result.is_simulated for result in results)
    if options.json:
        statistics = {
            name: value
            for name, value in vars(flood_timeline).items()
            if name not in ("results", "grid", "outside_districts")
        }
        return output.print_json({"simulated": is_simulated, **statistics, "districts": flood_timeline.district_table})
    if is_simulated:
        print(summary.SIMULATED_NOTICE)
    area_text = (
        "" if flood_timeline.greatest_km2 is None else f"{formatting.format_number(flood_timeline.greatest_km2)} km², "
    )
    print(
        f"Greatest extent: {area_text}{formatting.format_percentage(flood_timeline.greatest_share)}"
        " of the mapped ground"
    )
    _print_tables(
        {
            "Passes": flood_timeline.passes,
            "Time under water": flood_timeline.durations,
            "Districts": flood_timeline.district_table,
        }
    )
    if flood_timeline.layer_counts:
        print("\nFeatures in each layer", *map(describe_count, flood_timeline.layer_counts), sep="\n")


def add_commands(subparsers: Any) -> None:
    parser = analyze.add_result_command(subparsers, run_places)
    parsing.add_path_option(parser, "settlements", "your own villages and towns, to name the patches by")
    parser.add_argument("--count", type=int, default=10, help="of towns, and of patches (default: 10)")
    parsing.add_json_option(parser)

    parser = parsing.add_command(subparsers, run_timeline)
    parser.add_argument("results", nargs="*", metavar="DIR", help="a result for each pass")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="a .csv of the passes, a .zip of all tables and rasters, or a .tif of how often each pixel flooded",
    )
    parsing.add_overwrite_option(parser)
    parsing.add_threshold_option(parser, None)
    analyze.add_layer_options(parser)
    parsing.add_json_option(parser)
    parsing.add_path_option(parser, "pre", "in place of results: the baseline to map each pass against")
    parser.add_argument("--post", action="append", nargs="+", metavar="PATH", help="the files of one pass; repeat it")
    parser.add_argument("--maps", type=Path, metavar="DIR", help="with --pre and --post: gets a result for each pass")
    parser.add_argument("--pre-date", metavar="DAY")
    parser.add_argument("--post-date", action="append", metavar="DAY", help="one for each --post")
    parsing.add_model_option(parser)
    parsing.add_reading_options(parser)
