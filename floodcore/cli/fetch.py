"""The fetch and samples commands."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import floodcore
from floodcore.catalog.endpoints import DEFAULT_COLLECTION, PLANETARY_COMPUTER, Catalogue
from floodcore.cli import output, parsing

if TYPE_CHECKING:
    from floodcore.catalog.bounding_box import BoundingBox
    from floodcore.catalog.fetch import FetchResult


def _list_passes(options: Namespace, area: BoundingBox, choices: dict[str, Any]) -> None:
    from floodcore.catalog import selection
    from floodcore.catalog.passes import parse_day
    from floodcore.catalog.plan import DownloadPlan
    from floodcore.catalog.providers import registry

    layer_names = registry.parse_layer_names(_get_requested_layers(options))
    search_result = selection.search_with_fallback(
        Catalogue(options.catalog, options.collection), area, parse_day(options.event)
    )
    output.print_table([satellite_pass.describe() for satellite_pass in search_result.passes])
    output.print_warnings(search_result.warnings)  # first, since there may be no pair to propose
    plan = DownloadPlan(
        search_result.select_passes(choices["chosen"], choices["baseline"], choices["later"]),
        layer_names,
        options.catalog,
    )
    print()
    output.print_table(
        [{"what": size.title, "from": size.source, "about MB": size.formatted_size} for size in plan.estimates]
    )
    print(f"Proposed: {plan.scenes.baseline[0].day} and {plan.scenes.after.day}, about {plan.total_mb:,.0f} MB.")
    output.print_warnings(warning for warning in plan.warnings if warning not in search_result.warnings)


def _get_requested_layers(options: Namespace) -> bool | list[str]:
    """Return the names given to `--layers`, True if it has none (all layers), or False if it is absent."""
    return options.layers is not None and (options.layers or True)


def _print_next_commands(fetched: FetchResult) -> None:
    def print_command(*arguments: object) -> None:
        print(f"  floodcore {shlex.join(map(str, arguments))}")

    output_directory = fetched.pre.parent
    provided_layers = fetched.impact_layers.get_provided_paths()
    layer_arguments = [
        argument for name, path in provided_layers.items() for argument in (f"--{name.replace('_', '-')}", path)
    ]
    print("Next:")
    print_command("detect", "--pre", fetched.pre, "--post", fetched.post, "--out", output_directory / "run")
    print_command("report", output_directory / "run", "--out", output_directory / "briefing.pdf", *layer_arguments)
    if fetched.later:
        post_arguments = [argument for path in (fetched.post, *fetched.later) for argument in ("--post", path)]
        print_command(
            "timeline", "--pre", fetched.pre, *post_arguments, "--maps", output_directory / "maps", *layer_arguments
        )


def run_fetch(options: Namespace) -> None:
    """Find and download the scenes, and the layers, for a town or an area and a date."""
    from floodcore.catalog import bounding_box

    if bool(options.before) != bool(options.after):
        raise floodcore.InputError("choose_both_passes", "fetch")
    if not (options.out or options.list):
        raise floodcore.InputError("fetch_needs_folder", "fetch")
    area = bounding_box.resolve_bbox(options.bbox or options.place, options.width_km)
    if options.place:
        print(f"Around {bounding_box.find_unique_town(options.place).label}: --bbox={','.join(map(str, area))}")
    selected_passes = (options.before, options.after) if options.before else None
    choices = {"chosen": selected_passes, "baseline": options.baseline, "later": options.later}
    if options.list:
        return _list_passes(options, area, choices)
    with output.show_progress_bar() as progress:
        fetched = floodcore.fetch(
            area,
            options.event,
            options.out,
            options.catalog,
            collection=options.collection,
            layers=_get_requested_layers(options),
            progress=progress,
            **choices,
        )
    for name, path in [("before", fetched.pre), ("after", fetched.post), *fetched.layers.items()]:
        print(f"{name}: {path}")
    if options.later:
        print(f"later: {' '.join(map(str, fetched.later)) or 'none'}")
    _print_next_commands(fetched)
    output.print_warnings(fetched.warnings)


def run_samples(options: Namespace) -> None:
    """Download the real samples, so that they work offline, and list their files."""
    from floodcore.datasets.samples import SAMPLES

    for name, sample in SAMPLES.items():
        print(f"{sample.title}: {Path(floodcore.sample_files(name)['post'][0]).parent}", flush=True)


def _parse_bounds(text: str) -> tuple[float, ...]:
    if len(bounds := tuple(map(float, text.split(",")))) != 4:
        raise ArgumentTypeError("give four numbers: west,south,east,north")
    return bounds


def _add_fetch_options(parser: ArgumentParser) -> None:
    location_group = parser.add_mutually_exclusive_group(required=True)
    location_group.add_argument("--place", metavar="TOWN", help='the name of a town, such as "Beira, Mozambique"')
    location_group.add_argument(
        "--bbox", type=_parse_bounds, metavar="W,S,E,N", help="in degrees; write --bbox=… if it starts with a minus"
    )
    parser.add_argument(
        "--width-km", type=float, default=30, metavar="KM", help="of the square around the town (default: 30)"
    )
    parser.add_argument("--event", required=True, metavar="DATE", help="the day of the flood, such as 2021-12-17")
    parser.add_argument("--out", metavar="DIR", help="gets the folders pre and post")
    parser.add_argument("--list", action="store_true", help="only list the passes, and the size of each download")
    parser.add_argument(
        "--layers",
        nargs="*",
        metavar="NAME",
        help="also fetch all of these, or those named: population, districts, roads, facilities, settlements, dem,"
        " permanent_water, land_cover, optical",
    )
    parser.add_argument("--baseline", type=int, default=3, metavar="N", help="earlier passes to fetch (default: 3)")
    parser.add_argument("--later", action="store_true", help="also fetch the later passes, for a timeline")
    for date_role in ("before", "after"):
        parser.add_argument(f"--{date_role}", metavar="DAY", help=f"the {date_role} pass, in place of the proposed one")
    parser.add_argument(
        "--catalog", default=PLANETARY_COMPUTER, metavar="URL", help="a STAC API (default: the Planetary Computer)"
    )
    parser.add_argument("--collection", default=DEFAULT_COLLECTION, help="default: %(default)s")


def add_commands(subparsers: Any) -> None:
    _add_fetch_options(parsing.add_command(subparsers, run_fetch))
    parsing.add_command(subparsers, run_samples)
