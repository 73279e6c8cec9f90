"""Notebook views of a result. The optional xarray and Matplotlib are imported on first use."""

import base64
import html
import importlib
from typing import Any

import cv2
import numpy as np

from floodcore.errors import InputError
from floodcore.geo import mercator
from floodcore.geo.grid import Grid, parse_crs
from floodcore.layers.config import Layers
from floodcore.presentation import summary
from floodcore.presentation.provenance import build_provenance
from floodcore.rendering import legend, raster
from floodcore.results import classes
from floodcore.results.classes import FLOOD_CLASSES, PixelClass
from floodcore.results.result import Result

PLOT_SIZE_PX = 1400
DISPLAY_SIZE_PX = 720


def _import_optional(module: str, caller_name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError("extra_missing", caller_name, package=module.partition(".")[0]) from error


def _build_coordinates(grid: Grid) -> dict[str, Any]:
    """Return the pixel-centre coordinates and the CF grid mapping of `grid`. A rotated grid has only the latter."""
    transform = grid.transform
    coordinates: dict[str, Any] = {}
    if not transform.b and not transform.d:
        coordinates["y"] = transform.f + (np.arange(grid.height) + 0.5) * transform.e
        coordinates["x"] = transform.c + (np.arange(grid.width) + 0.5) * transform.a
    if grid.crs:
        georeference = {"spatial_ref": grid.crs, "GeoTransform": " ".join(map(str, transform.to_gdal()))}
        coordinates["spatial_ref"] = (), 0, parse_crs(grid.crs).to_cf() | georeference
    return coordinates


def to_xarray(result: Result) -> Any:
    xarray = _import_optional("xarray", "to_xarray")
    pixel_values = result.read_pixel_values(result.grid.window)
    flood_attributes = {
        "long_name": "flood map",
        "flag_values": [int(value) for value in FLOOD_CLASSES],
        "flag_meanings": " ".join(PixelClass(value).name.lower() for value in FLOOD_CLASSES),
    }
    probability_attributes = {"long_name": "chance of flood", "units": "percent"}
    common_attributes = {"_FillValue": np.uint8(PixelClass.NOT_OBSERVED)}
    dataset = xarray.Dataset(
        {
            "flood": (
                ("y", "x"),
                classes.classify_pixels(pixel_values, result.threshold),
                flood_attributes | common_attributes,
            ),
            "probability": (
                ("y", "x"),
                cv2.LUT(pixel_values, classes.build_probability_table()),
                probability_attributes | common_attributes,
            ),
        },
        _build_coordinates(result.grid),
        {
            "title": result.record.title,
            "model": result.record.model.name,
            "threshold": result.threshold,
            "simulated": "yes" if result.is_simulated else "no",
            "warnings": " ".join(result.warnings),
        },
    )
    for variable in dataset.data_vars.values() if result.grid.crs else ():
        variable.encoding["grid_mapping"] = "spatial_ref"
    return dataset


def plot_result(result: Result, axes: Any) -> Any:
    pyplot = _import_optional("matplotlib.pyplot", "plot")
    from matplotlib.patches import Patch

    axes = axes or pyplot.subplots(figsize=(9, 7), layout="constrained")[1]
    grid = raster.build_north_up_grid(result.grid, PLOT_SIZE_PX)
    left, top = grid.to_world(0, 0)
    right, bottom = grid.to_world(grid.width, grid.height)
    axes.imshow(raster.render_snapshot([result], raster.DEFAULT_LAYERS, grid), extent=(left, right, bottom, top))
    if grid.crs:
        dx_m, dy_m = grid.spacing_m
        axes.set_aspect(abs(grid.transform.a / grid.transform.e) * dy_m / dx_m)
        axes.ticklabel_format(useOffset=False, style="plain")
    hatched_class = FLOOD_CLASSES[PixelClass.NOT_OBSERVED]
    swatches = [
        Patch(
            facecolor="#{:02x}{:02x}{:02x}".format(*colour),
            hatch="///" if (name, colour) == hatched_class else None,
            label=name,
        )
        for name, colour in raster.build_legend(raster.DEFAULT_LAYERS, [result])
    ]
    axes.legend(handles=swatches, loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=3, frameon=False)
    name, value, note = summary.build_headline_metrics(result)[0]
    simulated = " (simulated)" if result.is_simulated else ""
    axes.set_title(f"{result.record.title}{simulated}\n{name}: {value} ({note})", parse_math=False, wrap=True)
    return axes


def render_html(result: Result) -> str:
    """Return the HTML representation of `result`, which needs no scripts and no network."""
    png_bytes = raster.encode_png(
        raster.render_snapshot(
            [result], raster.DEFAULT_LAYERS, mercator.fit_view_to_grid(result.grid, DISPLAY_SIZE_PX, DISPLAY_SIZE_PX)
        )
    )
    lines = [f"{name}: {value} ({note})" for name, value, note in summary.build_headline_metrics(result)]
    lines += [
        *result.warnings,
        summary.format_pair_dates(result),
        summary.RADAR_LIMITATIONS_NOTICE,
        build_provenance(result, Layers()).credits,
    ]
    return (
        f"<div><b>{html.escape(result.record.title)}</b><br>"
        f"<img alt='Flood map' src='data:image/png;base64,{base64.b64encode(png_bytes).decode()}'>"
        f"<p>{legend.to_html(legend.build_entries(raster.build_legend(raster.DEFAULT_LAYERS, [result])))}</p>"
        f"<p>{'<br>'.join(map(html.escape, lines))}</p></div>"
    )
