"""A result with all its layers, as one GeoPackage or as a zip of shapefiles."""

import errno
import itertools
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from floodcore.errors import InputError
from floodcore.exports.gis_layers import GisLayer, build_gis_layers, get_qualifiers
from floodcore.io.ownership import NOTES, STYLES
from floodcore.io.vector import geopackage
from floodcore.layers.config import Layers
from floodcore.presentation import summary
from floodcore.presentation.provenance import build_provenance
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils import filesystem

MAX_FIELD_NAME_LENGTH = 10  # the shapefile format's limit
SHORT_FIELD_NAMES = {
    "flooded_km2": "flood_km2",
    "flooded_share": "flood_shr",
    "earlier_water_km2": "water_km2",
    "observed_km2": "obs_km2",
    "unobserved_km2": "unobs_km2",
    "unobserved_share": "unobs_shr",
}


@contextmanager
def _translate_gdal_errors() -> Iterator[None]:
    import pyogrio

    try:
        yield
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(errno.EIO, None) from error


@contextmanager
def _create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose path pyogrio takes literally, in `output_directory` if possible.

    pyogrio parses a path as a URL, so it would write `a!b.gpkg` to `b.gpkg`. It has no quoting for writing.
    """
    from pyogrio.util import vsi_path

    for parent in (output_directory, Path(tempfile.gettempdir())):
        if vsi_path(example_path := str(parent / "layer.gpkg")) == example_path:
            with filesystem.temporary_directory(parent) as directory:
                yield directory
            return
    raise InputError("path_not_literal", output_directory.parent)


def _check_feature_count(path: Path, layer: str, expected_count: int) -> None:
    """Raise OSError unless `layer` has `expected_count` features. GDAL only logs a write that fails on close."""
    import pyogrio

    with _translate_gdal_errors():
        if pyogrio.read_info(path, layer, force_feature_count=True)["features"] != expected_count:
            raise OSError(errno.EIO, None)


def _shorten_field_names(names: Iterable[str]) -> dict[str, str]:
    short_names: dict[str, str] = {}
    for index, name in enumerate(names):
        truncated = SHORT_FIELD_NAMES.get(name, name[:MAX_FIELD_NAME_LENGTH])
        short_names[name] = (
            f"{truncated[: MAX_FIELD_NAME_LENGTH - 3]}_{index}" if truncated in short_names.values() else truncated
        )
    return short_names


def _write_features(path: Path, layer: GisLayer, wkb: Array, fields: dict[str, Array], **settings: Any) -> None:
    import pyogrio.raw

    settings |= {"layer": layer.name, "geometry_type": layer.geometry_type}
    with _translate_gdal_errors():
        pyogrio.raw.write(str(path), wkb, list(fields.values()), list(fields), **settings)


def _write_layer(path: Path, layer: GisLayer, crs: str | None, layer_metadata: dict[str, str]) -> None:
    batches = iter(layer.batches)
    first_batch = next(batches)
    empty_fields = {name: values[:0] for name, values in first_batch.fields.items()}
    _write_features(path, layer, first_batch.wkb[:0], empty_fields, crs=crs, layer_metadata=layer_metadata)
    _check_feature_count(path, layer.name, 0)
    geopackage.write_features(path, layer.name, itertools.chain([first_batch], batches))


def _write_shapefile(path: Path, layer: GisLayer, crs: str | None) -> dict[str, str]:
    """Write `layer` to the shapefile `path`, and return the mapping from full to shortened field names."""
    feature_count = 0
    names: dict[str, str] = {}
    for index, (wkb, _, fields) in enumerate(layer.batches):
        names = _shorten_field_names(fields)
        renamed_fields = {names[name]: values for name, values in fields.items()}
        with warnings.catch_warnings(action="ignore"):  # text is truncated to 254 bytes; the notes file has it in full
            _write_features(path, layer, wkb, renamed_fields, crs=crs, encoding="UTF-8", append=bool(index))
        feature_count += len(wkb)
    _check_feature_count(path, layer.name, feature_count)
    _check_shapefile_length(path)
    return names


def _write_styles(path: Path, styles: dict[str, str]) -> None:
    """Write `styles`, by layer name, to the table that QGIS matches on an empty schema, layer and geometry column."""
    import pyogrio.raw

    def to_object_array(values: Iterable[str]) -> Array:
        return np.array(list(values), object)

    blank = to_object_array("" for _ in styles)
    columns = {
        "f_table_catalog": blank,
        "f_table_schema": blank,
        "f_table_name": to_object_array(styles),
        "f_geometry_column": to_object_array(geopackage.GEOMETRY_COLUMN for _ in styles),
        "styleName": to_object_array(styles),
        "styleQML": to_object_array(styles.values()),
        "styleSLD": blank,
        "useAsDefault": np.ones(len(styles), bool),
        "description": blank,
        "owner": blank,
        "ui": blank,
        "update_time": np.full(len(styles), np.datetime64("now", "ms")),
    }
    with _translate_gdal_errors(), warnings.catch_warnings(action="ignore"):  # the table has no CRS
        pyogrio.raw.write(str(path), None, list(columns.values()), list(columns), layer=STYLES)
    _check_feature_count(path, STYLES, len(styles))


def write_geopackage(result: Result, path: Path, layers: Layers) -> dict[str, str]:
    """Write the GIS layers of `result` and their QGIS styles to the GeoPackage `path`. Return the styles by layer."""
    layer_metadata = build_provenance(result, layers).to_dict() | {"simulated": str(result.is_simulated).lower()}
    layer_metadata |= {key: str(value) for key, value in get_qualifiers(result, layers).items()}
    styles = {}
    with _create_staging_directory(path.parent) as work_directory:
        staged_path = work_directory / "export.gpkg"
        for layer in build_gis_layers(result, layers, work_directory):
            _write_layer(staged_path, layer, result.grid.crs, layer_metadata)
            styles[layer.name] = layer.style
        _write_styles(staged_path, styles)
        if work_directory.parent == path.parent:
            staged_path.rename(path)
        else:
            shutil.copyfile(staged_path, path)  # a rename would keep the temporary directory's permissions
    return styles


def write_shapefiles(result: Result, path: Path, layers: Layers) -> None:
    """Write the GIS layers of `result` to the zip `path`, each as a shapefile with a .qml style of the same name."""
    notes = [
        result.record.title,
        summary.format_pair_dates(result),
        build_provenance(result, layers).to_text(),
        summary.RADAR_LIMITATIONS_NOTICE,
    ]
    notes += [f"{key}: {value}" for key, value in get_qualifiers(result, layers).items()]
    with (
        _create_staging_directory(path.parent) as work_directory,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for layer in build_gis_layers(result, layers, work_directory):
            layer_directory = work_directory / layer.name
            layer_directory.mkdir()
            names = _write_shapefile(layer_directory / f"{layer.name}.shp", layer, result.grid.crs)
            for component_path in sorted(layer_directory.iterdir()):
                archive.write(component_path, component_path.name)
                component_path.unlink()
            archive.writestr(f"{layer.name}.qml", layer.style)
            notes += [
                f"In {layer.name}, {short_name} is {name}." for name, short_name in names.items() if short_name != name
            ]
        archive.writestr(NOTES, "\n".join(notes) + "\n")


def _check_shapefile_length(shapefile: Path) -> None:
    """Raise OSError if `shapefile` differs from the length in its header. Feature counts read only the index."""
    with shapefile.open("rb") as stream:
        if 2 * int.from_bytes(stream.read(28)[24:], "big") != shapefile.stat().st_size:
            raise OSError(errno.EIO, None)
