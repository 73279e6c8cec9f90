"""The preprocess command."""

from argparse import Namespace
from typing import Any

import floodcore
from floodcore.cli import output, parsing


def run_preprocess(options: Namespace) -> None:
    """Calibrate and terrain-correct a raw Sentinel-1 GRD product."""
    with output.show_progress_bar() as progress:
        path = floodcore.preprocess(
            options.products,
            options.dem,
            options.out,
            area=options.area,
            dem_datum=options.dem_datum,
            dem_units=options.dem_units,
            scheduler=options.scheduler,
            overwrite=options.overwrite,
            progress=progress,
            on_warning=output.print_warning,
        )
    print(f"Saved {path}")


def add_commands(subparsers: Any) -> None:
    parser = parsing.add_command(subparsers, run_preprocess)
    parser.add_argument("products", nargs="+", metavar="SAFE", help="a zip or a directory, or several of one pass")
    parsing.add_path_option(parser, "dem", "the elevation raster, or its tiles (required)")
    parser.add_argument("--out", required=True, metavar="FILE.tif", help="terrain-flattened gamma0, as power")
    parser.add_argument(
        "--dem-datum",
        choices=("geoid", "ellipsoid"),
        help="the zero level of the heights (default: geoid, unless the DEM's CRS has ellipsoidal heights)",
    )
    parser.add_argument("--dem-units", choices=("metres", "feet"), help="for a DEM that does not state its unit")
    parsing.add_path_option(parser, "area", "polygons or a mask; only their bounding box is processed")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")
    parsing.add_overwrite_option(parser)
