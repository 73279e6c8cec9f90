"""The impact, depth, correct and relabel commands, and the options of every command that reads a result."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any, get_args

import floodcore
from floodcore.cli import output, parsing
from floodcore.layers.config import DEFAULT_MAX_SLOPE_DEG, IMPACT_LAYERS, LAYER_KINDS, DemUnits, PopulationUnits


def _add_dem_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dem-units", choices=get_args(DemUnits), help="of heights, if the DEM does not say")
    parser.add_argument(
        "--max-slope",
        type=float,
        default=DEFAULT_MAX_SLOPE_DEG,
        metavar="DEGREES",
        help="with --dem, remove flood from steeper ground; 0 keeps it, except in correct (default: %(default)g)",
    )


def add_layer_options(parser: ArgumentParser) -> None:
    for name in IMPACT_LAYERS:
        parsing.add_path_option(parser, name, LAYER_KINDS[name].description)
    parser.add_argument("--district-level", metavar="LEVEL", help="such as ADM2 (default: the finest)")
    parser.add_argument("--district-column", metavar="COLUMN", help="the column of the districts' names")
    parser.add_argument(
        "--population-units",
        choices=get_args(PopulationUnits),
        help="what one value counts: the people in its cell, in a km², or in the cell that it was resampled from",
    )
    parser.add_argument("--population-bands", nargs="+", type=int, default=(), metavar="N", help="the bands to add up")
    parser.add_argument("--population-column", metavar="COLUMN", help="for polygons, the column of the count")
    parser.add_argument("--facility-types", nargs="+", default=(), metavar="TYPE", help="count only these")
    _add_dem_options(parser)


def parse_layers(options: Namespace) -> floodcore.Layers:
    return floodcore.Layers(
        **{name: getattr(options, name) for name in IMPACT_LAYERS},
        district_level=options.district_level,
        district_column=options.district_column,
        population_units=options.population_units,
        population_bands=tuple(options.population_bands),
        population_column=options.population_column,
        facility_types=tuple(options.facility_types),
        dem_units=options.dem_units,
        max_slope_deg=options.max_slope,
    )


def _open_at_threshold(options: Namespace) -> floodcore.Result:
    result = floodcore.open_result(options.result)
    return result if options.threshold is None else result.at(options.threshold)


def open_result_argument(options: Namespace, layers: floodcore.Layers | None = None) -> floodcore.Result:
    """Open `options.result` at `options.threshold`, and print its warnings except those that `layers` resolve."""
    from floodcore.analysis.missing_layers import drop_resolved_warnings

    result = drop_resolved_warnings(_open_at_threshold(options), layers.get_provided_paths() if layers else ())
    output.print_warnings(result.warnings)
    return result


def run_relabel(options: Namespace) -> None:
    """Change a result's title or dates."""
    from floodcore.presentation import summary

    result = floodcore.relabel(options.result, options.title, options.pre_date, options.post_date)
    print(f"{result.record.title}. {summary.format_pair_dates(result)}")


def run_impact(options: Namespace) -> None:
    """Flooded area, the largest patches, who and what is in them, how deep, and who is cut off."""
    from floodcore.analysis.default_corrections import apply_default_corrections
    from floodcore.analysis.exposure.impact import OUTSIDE_DISTRICTS
    from floodcore.analysis.layer_warnings import collect_layer_warnings, describe_layer_counts
    from floodcore.analysis.terrain.depth import DEPTH_ACCURACY_NOTICE
    from floodcore.presentation import formatting, labels, summary

    layers = parse_layers(options)
    result = apply_default_corrections(open_result_argument(options, layers), layers)
    flood_impact = floodcore.impact(result, layers)
    output.print_warnings(collect_layer_warnings(flood_impact))
    tables: dict[str, Any] = {
        "check_first": flood_impact.check_first,
        "depths": flood_impact.depths,
        "hidden": flood_impact.hidden,
        "districts": flood_impact.district_table,
        "district_accuracy": flood_impact.district_accuracy,
        "land_cover": flood_impact.land_cover,
        "facilities": flood_impact.facilities,
        **{name: getattr(flood_impact.access, name, []) for name in labels.ACCESS_TABLE_HEADINGS},
        "field_reports": flood_impact.field_reports,
        "patches": floodcore.largest_patches(result),
        "layer_counts": flood_impact.layer_counts,
    }
    if options.json:
        return output.print_json(
            asdict(result.figures) | {"totals": flood_impact.totals, **flood_impact.qualifiers, **tables}
        )
    output.print_result(result, include_warnings=False)
    if population := flood_impact.totals.get("people"):
        print(
            f"People on flooded ground: {formatting.format_population_range(population)}"
            f" ({summary.format_population_note(flood_impact)})"
        )
    for sentence in filter(
        None, [*summary.describe_access_counts(flood_impact), summary.describe_partial_districts(result, flood_impact)]
    ):
        print(sentence)
    tables["totals"] = [{"": kind, **amounts} for kind, amounts in flood_impact.totals.items()]
    district_labels = [*flood_impact.district_labels, OUTSIDE_DISTRICTS]
    tables["districts"] = [
        {key: value for key, value in row.items() if key not in ("code", "parent")} | {"district": label}
        for row, label in zip(flood_impact.district_table, district_labels, strict=False)
    ]
    for name, heading in labels.TABLE_HEADINGS.items():
        if rows := tables[name]:
            print(f"\n{heading}")
            output.print_table([{key: value for key, value in row.items() if key != "box"} for row in rows])
    if flood_impact.layer_counts:
        print("\nFeatures in each layer", *describe_layer_counts(flood_impact), sep="\n")
    if flood_impact.depths:
        print(f"\n{DEPTH_ACCURACY_NOTICE}")


def get_output_options(options: Namespace) -> dict[str, Any]:
    return {"overwrite": options.overwrite, "on_warning": output.print_warning}


def run_depth(options: Namespace) -> None:
    """Estimate the flood's depth from a DEM, and save it as a GeoTIFF in metres."""
    from floodcore.analysis.terrain.depth import DEPTH_ACCURACY_NOTICE

    result = open_result_argument(options)
    print(
        floodcore.depth(
            result,
            options.dem,
            options.out,
            options.dem_units,
            max_slope_deg=options.max_slope,
            **get_output_options(options),
        )
    )
    print(DEPTH_ACCURACY_NOTICE, file=sys.stderr)


def run_correct(options: Namespace) -> None:
    """Make a corrected copy of a result."""
    corrections = floodcore.Corrections(
        options.min_patch_ha,
        options.dem,
        options.max_slope,
        options.permanent_water,
        options.erase,
        options.area,
        options.dem_units,
        options.add_flood,
        options.flood_source,
        options.flood_date,
        options.remove_added_flood,
    )
    output.print_result(floodcore.correct(_open_at_threshold(options), options.out, corrections))


def add_result_command(subparsers: Any, handler: Any) -> ArgumentParser:
    parser = parsing.add_command(subparsers, handler)
    parser.add_argument("result", metavar="DIR", help="a folder that detect wrote")
    parsing.add_threshold_option(parser, None)
    return parser


def add_commands(subparsers: Any) -> None:
    parser = add_result_command(subparsers, run_impact)
    add_layer_options(parser)
    parsing.add_json_option(parser)

    parser = add_result_command(subparsers, run_depth)
    parsing.add_path_option(parser, "dem", "elevation; a model of the bare ground is best", required=True)
    _add_dem_options(parser)
    parser.add_argument("--out", required=True, metavar="FILE.tif")
    parsing.add_overwrite_option(parser)

    parser = add_result_command(subparsers, run_correct)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--min-patch-ha", type=float, default=0, metavar="HA", help="remove smaller patches")
    parsing.add_path_option(parser, "dem", "elevation: remove flood from slopes")
    _add_dem_options(parser)
    parsing.add_path_option(parser, "permanent_water", LAYER_KINDS["permanent_water"].description)
    parsing.add_path_option(parser, "erase", "polygons round false alarms")
    parsing.add_path_option(parser, "area", "limit every figure to these polygons")
    parsing.add_path_option(parser, "add_flood", "polygons or a mask of flood that the radar missed")
    parser.add_argument("--flood-source", default="", metavar="TEXT", help="who saw it (default: the file name)")
    parser.add_argument("--flood-date", metavar="DATE", help="when it was seen")
    parser.add_argument("--remove-added-flood", action="store_true", help="undo every earlier --add-flood")

    parser = parsing.add_command(subparsers, run_relabel)
    parser.add_argument("result", metavar="DIR", help="a folder that detect wrote")
    parsing.add_title_and_date_options(parser)
