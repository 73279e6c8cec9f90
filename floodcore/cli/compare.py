"""The change, compare and probe commands."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import floodcore
from floodcore.cli import output, parsing


def run_change(options: Namespace) -> None:
    """Compare two results of one place: newly flooded, still flooded, receded."""
    from floodcore.presentation import summary

    earlier, later = map(floodcore.open_result, (options.earlier, options.later))
    areas = floodcore.compare_results(earlier, later, options.out, overwrite=options.overwrite)
    output.print_warnings(summary.collect_change_warnings(earlier, later, areas))
    output.print_json(areas) if options.json else output.print_table([areas])


def run_compare(options: Namespace) -> None:
    """Map one pair with several models, and set them side by side."""
    from floodcore.geo import mercator
    from floodcore.inference.raw_pair import DemSource, PreprocessedPair, RawPair, has_raw_products
    from floodcore.io import ownership
    from floodcore.rendering import raster
    from floodcore.utils import filesystem

    agreement_path = options.out / ownership.AGREEMENT_FILENAME
    if not options.overwrite:
        ownership.check_replaceable(agreement_path)
    models, results = [floodcore.find_model(name) for name in options.models], []
    scenes = PreprocessedPair(options.pre, options.post, parsing.parse_reading(options), [])
    if has_raw_products(scenes.pre, scenes.post):
        dem = DemSource(options.dem, options.dem_datum, options.dem_units)
        with output.show_progress_bar() as progress:
            raw_pair = RawPair.open(scenes.pre, scenes.post, scenes.reading)
            scenes = raw_pair.preprocess(dem, options.out / "preprocessed", progress=progress)
    for model in models:
        with output.show_progress_bar() as progress:
            output_directory = options.out / model.name
            result = floodcore.detect(
                scenes.pre,
                scenes.post,
                output_directory,
                model,
                options.reference,
                reading=scenes.reading,
                progress=progress,
            )
            results.append(scenes.add_warnings(result))
    grid = mercator.fit_view_to_grid(results[0].grid, ownership.AGREEMENT_SIZE_PX, ownership.AGREEMENT_SIZE_PX)
    with filesystem.atomic_file(agreement_path) as temporary_path:
        temporary_path.write_bytes(
            raster.encode_png(raster.render_snapshot(results, ("agreement", "unobserved"), grid))
        )
    output.print_warnings(dict.fromkeys(warning for result in results for warning in result.warnings))
    rows = floodcore.model_table(results)
    output.print_json(rows) if options.json else output.print_table(rows)


def run_probe(options: Namespace) -> None:
    """One pixel's backscatter on both dates, and each result's probability."""
    output.print_json(floodcore.probe(options.results, options.x, options.y))


def add_commands(subparsers: Any) -> None:
    parser = parsing.add_command(subparsers, run_change)
    parser.add_argument("earlier")
    parser.add_argument("later")
    parser.add_argument("--out", metavar="FILE.tif", help="also save the map")
    parsing.add_overwrite_option(parser)
    parsing.add_json_option(parser)

    parser = parsing.add_command(subparsers, run_compare)
    parsing.add_pair_options(parser)
    parsing.add_path_option(parser, "reference", "a flood mask or polygons to score against")
    parsing.add_raw_product_options(parser)
    parser.add_argument("--models", nargs="+", required=True, metavar="NAME")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="gets a result for each model, and agreement.png"
    )
    parsing.add_overwrite_option(parser)
    parsing.add_json_option(parser)

    parser = parsing.add_command(subparsers, run_probe)
    parser.add_argument("results", nargs="+", metavar="DIR")
    parser.add_argument("--lon", "--column", dest="x", type=float, required=True)
    parser.add_argument("--lat", "--row", dest="y", type=float, required=True)
