"""Command-line options that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

import floodcore
from floodcore.models import DEFAULT_MODEL

BACKSCATTER_UNITS = ("db", "power", "amplitude", "picture")


def add_command(subparsers: Any, handler: Callable[[Namespace], int | None], name: str = "") -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser(
        name or handler.__name__.removeprefix("run_"), help=handler.__doc__, description=handler.__doc__
    )
    parser.set_defaults(command=handler)
    return parser


def add_path_option(parser: ArgumentParser, name: str, help_text: str, required: bool = False) -> None:
    parser.add_argument(
        f"--{name.replace('_', '-')}", action="extend", nargs="+", metavar="PATH", help=help_text, required=required
    )


def add_model_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, metavar="NAME", help="see `floodcore models` (default: %(default)s)"
    )


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_overwrite_option(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace a file that floodcore did not write")


def add_threshold_option(parser: ArgumentParser, default: float | None = 0.5) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        default=default,
        help=f"the probability from which a pixel is flood (default: {default or 'as mapped'})",
    )


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", choices=("auto", "cpu", "gpu"), help="auto takes a GPU if there is one"
    )


def add_pair_options(parser: ArgumentParser, required: bool = True) -> None:
    add_path_option(
        parser,
        "pre",
        "the scene before: files, folders or zips. Several dates of the same ground form one baseline",
        required,
    )
    add_path_option(parser, "post", "the scene after", required)
    add_reading_options(parser)


def add_raw_product_options(parser: ArgumentParser) -> None:
    group: Any = parser.add_argument_group("raw GRD", "Only for raw Sentinel-1 products, which are preprocessed first.")
    add_path_option(group, "dem", "elevation, for terrain correction")
    group.add_argument("--dem-datum", choices=("geoid", "ellipsoid"), help="of heights (default: geoid, or the CRS's)")
    group.add_argument("--dem-units", choices=("metres", "feet"), help="of heights, if the DEM does not say")


def add_title_and_date_options(parser: ArgumentParser) -> None:
    parser.add_argument("--title", help="a name for the map")
    add_date_options(parser)


def add_date_options(parser: ArgumentParser) -> None:
    for date_role, role_label in (("pre", "before"), ("post", "after")):
        help_text = f"when the {role_label} scene was taken: 2024-05-06, 2024-05 or 2024-05-06/2024-05-08"
        parser.add_argument(f"--{date_role}-date", metavar="DAY", help=help_text)


def add_reading_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading", "Only for files that are misread or ambiguous. --pre-… and --post-… set one date."
    )
    for prefix in ("", "pre-", "post-"):
        group.add_argument(f"--{prefix}units", choices=BACKSCATTER_UNITS, type=str.lower)
        group.add_argument(
            f"--{prefix}bands", metavar="VV,VH", help="each band in order; - skips one" if not prefix else None
        )
        help_text = "for packed values: value x S + O is in the units given"
        group.add_argument(f"--{prefix}scale", type=float, metavar="S", help=None if prefix else help_text)
        group.add_argument(f"--{prefix}offset", type=float, metavar="O")
    group.add_argument("--any-order", action="store_true", help="allow a before scene that is later than the after")


def parse_reading(options: Namespace) -> floodcore.Reading:
    def parse_override(date_role: str) -> floodcore.Override:
        def get_option(name: str) -> Any:
            role_value = getattr(options, f"{date_role}_{name}")
            return getattr(options, name) if role_value is None else role_value

        bands = tuple((get_option("bands") or "").upper().replace(",", " ").split())
        return floodcore.Override(get_option("units"), bands, scale=get_option("scale"), offset=get_option("offset"))

    return floodcore.Reading(parse_override("pre"), parse_override("post"), options.any_order)
