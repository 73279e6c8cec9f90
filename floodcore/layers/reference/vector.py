"""Label conventions of reference polygons, inferred from layer names and column values."""

import re
from typing import Any

import numpy as np
import shapely

from floodcore.errors import AmbiguousInputError
from floodcore.io.vector.features import FeatureTable
from floodcore.layers.providers import ems, unosat
from floodcore.sar.chip import UNLABELLED
from floodcore.types import Array

DRY, FLOOD, ANY_WATER = 0, 1, 2  # ANY_WATER: flood or pre-event water, which the reference does not distinguish

MAPPED_AREA_PATTERN = (
    r"area ?of ?interest|\b[ar]oi\d*\b|footprint|(analy\w+|test|study|valid|mapped|image) ?(area|extent)"
)
OUTLINE_PATTERN = re.compile(r"extent|boundar|bounds|border|coverage")  # of the flood if it says so, else of the map
FLOOD_NAME_PATTERN = r"observed ?event|crisis information|flood|inundat|water"
UNLABELLED_LAYER_PATTERN = re.compile(r"not ?analy[sz]ed|cloud|permanent|pre ?flood")
# DN, gridcode, value and raster_val are what GDAL, ArcGIS, GRASS and rasterio call a polygonised raster's values.
LABEL_COLUMN_PATTERN = re.compile(r"(is )?(label|flood(ed)?|dn|gridcode|value|raster val|(\w+ )?class( ?(name|id))?)")
LABEL_PATTERNS = (  # the first that matches
    (r"trace|possib|permanent|pre ?flood|cloud|unknown|no ?data", UNLABELLED),
    (r"^(no[nt]?|un) ?(flood|water|inundat)|^(dry|land|background)\b|^(no?|f|false|0)$", DRY),
    (r"flood|inundat|^(y|yes|t|true|wet|1|255)$", FLOOD),
    (r"water", ANY_WATER),
)


def _normalize_token(value: Any) -> str:
    """Return `value` in lower case, with punctuation replaced by spaces, and 1.0 as 1."""
    return re.sub(r"[\W_]+", " ", re.sub(r"^(\d+)\.0*$", r"\1", str(value))).strip().lower()


def _parse_label(token: str) -> int | None:
    return next((label for pattern, label in LABEL_PATTERNS if re.search(pattern, token)), None)


def _infer_labels_from_columns(layer: FeatureTable) -> Array:
    """Return the label of each polygon of `layer`. Without a label column, all are `FLOOD`."""
    if notation := layer.get_column(*ems.NOTATION_COLUMNS):
        return np.array(
            [FLOOD if _normalize_token(token).endswith(ems.FLOODED_NOTATION) else UNLABELLED for token in notation], int
        )
    ambiguous_column = None
    for name, values in layer.columns.items():
        tokens = [_normalize_token(value) for value in values]
        label_by_token = {token: _parse_label(token) for token in tokens}
        if {"1", "255"} <= set(label_by_token):
            label_by_token["255"] = UNLABELLED
        distinct_labels, numeric_tokens = (
            set(label_by_token.values()),
            [token for token in label_by_token if token.isdecimal()],
        )
        if LABEL_COLUMN_PATTERN.fullmatch(_normalize_token(name)):
            is_recognized = bool(distinct_labels - {None}) and all(
                label_by_token[number] is not None for number in numeric_tokens
            )
            is_continuous = any(isinstance(value, float) and value % 1 > 0 for value in values)  # such as depths
            if not is_recognized and not is_continuous and len(label_by_token) > 1:
                ambiguous_column = name, sorted(label_by_token)[:6]
            is_recognized &= not is_continuous
        else:  # any other column must name flood explicitly, and have another class
            is_recognized = {FLOOD} < distinct_labels <= {FLOOD, DRY, UNLABELLED} and any(
                re.search(FLOOD_NAME_PATTERN, candidate_token) for candidate_token in label_by_token
            )
        if is_recognized:
            return np.array(
                [UNLABELLED if label_by_token[token] is None else label_by_token[token] for token in tokens], int
            )
    if ambiguous_column:
        raise AmbiguousInputError(
            "unclear_label_column", layer.name, column=ambiguous_column[0], values=", ".join(ambiguous_column[1])
        )
    return np.full(len(layer.shapes), FLOOD)


def _is_mapped_area(name: str) -> bool:
    """Return whether `name` denotes the mapped area. The last keyword applies: flood_aoi does, aoi1_flood does not."""
    keywords = [match[0] for match in re.finditer(f"{MAPPED_AREA_PATTERN}|{FLOOD_NAME_PATTERN}", name)]
    return bool(re.search(MAPPED_AREA_PATTERN, keywords[-1]) if keywords else OUTLINE_PATTERN.search(name))


def is_extent_layer(layer: FeatureTable) -> bool:
    if (role := unosat.get_role(layer)) and role != "impact":  # its area may be called AOI1
        return role == "analysis extent"
    return _is_mapped_area(_normalize_token(layer.name))


def _infer_feature_labels(layer: FeatureTable) -> Array:
    """Return the label of each polygon. A polygon that is named as the mapped area and contains the rest is `DRY`."""
    for names in filter(None, map(layer.get_column, ("folder", "layer", "name"))):
        outline_mask = np.array([_is_mapped_area(_normalize_token(name)) for name in names])
        if outline_mask.any() and not outline_mask.all():
            containment_pairs = shapely.STRtree(layer.shapes[outline_mask]).query(
                shapely.centroid(layer.shapes[~outline_mask]), "within"
            )
            if len(set(containment_pairs[0])) > np.count_nonzero(~outline_mask) / 2:
                labels = np.full(len(names), DRY)
                labels[~outline_mask] = _infer_labels_from_columns(layer.select_rows(~outline_mask))
                return labels
    return _infer_labels_from_columns(layer)


def infer_polygon_labels(layers: list[FeatureTable]) -> Array:
    """Return the label of each shape of each of `layers`. A layer that outlines the mapped area is `DRY`."""
    names = [_normalize_token(layer.name) for layer in layers]
    area_flags = [is_extent_layer(layer) for layer in layers]
    if all(area_flags):
        area_flags = [len(layers) > 1 and not re.search(FLOOD_NAME_PATTERN, name) for name in names]
    classes = [
        None if is_area else unosat.decode_classes(layer) for layer, is_area in zip(layers, area_flags, strict=True)
    ]
    has_observed_water = any({"flood", "any water"}.intersection(water_classes or ()) for water_classes in classes)
    class_labels = {"flood": FLOOD, "any water": ANY_WATER, "cumulative": UNLABELLED if has_observed_water else FLOOD}
    labels = []
    for layer, name, is_area, water_classes in zip(layers, names, area_flags, classes, strict=True):
        if water_classes is not None:
            labels.append(np.array([class_labels.get(water_class, UNLABELLED) for water_class in water_classes], int))
        elif len(layers) > 1 and UNLABELLED_LAYER_PATTERN.search(name):
            labels.append(np.full(len(layer.shapes), UNLABELLED))
        else:
            labels.append(np.full(len(layer.shapes), DRY) if is_area else _infer_feature_labels(layer))
    return np.concatenate(labels)
