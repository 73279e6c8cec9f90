"""UNOSAT's flood packages: layers named SENSOR_DATE_Content_Area, whose polygons have a water class."""

import itertools
import re
from typing import Literal

import shapely

from floodcore.errors import AmbiguousInputError
from floodcore.io.vector.features import FeatureTable, to_text

WaterClass = Literal["flood", "any water", "cumulative", "unlabelled"]
UnosatLayerRole = WaterClass | Literal["analysis extent", "cloud", "impact"]

CLASS_COLUMNS = ("water_class", "water_clas")  # a shapefile truncates field names to 10 characters
# The code of each class, and its label in lower-case letters. Every other class is pre-flood, possible or other water.
WATER_CLASSES: dict[WaterClass, tuple[str, str]] = {
    "flood": ("1", r"flood(water|edarea)?s?"),
    "any water": ("4", r"satellitedetected(surface)?waters?"),
    "cumulative": ("99", r"maximum.*cumulative"),
}
# Matched against the lower-case letters of a layer's name. The first match decides.
ROLE_PATTERNS: dict[UnosatLayerRole, str] = {
    "analysis extent": r"analysisextent",
    "cloud": r"cloudobstruction",
    "impact": r"affected(?!land)|damage|structure|building|cropland|landslide",
    "unlabelled": r"preflood|permanentwater|archivewater|saturated",
    "cumulative": r"maximumflood|maxflood|cumulative",
    "flood": r"floodextent|floodwater",
    "any water": r"waterextent|satellitedetected",
}
DATE_PATTERN = re.compile(r"(?<!\d)20\d{6}(?!\d)")


def _extract_letters(text: str) -> str:
    return re.sub(r"[^a-z]", "", text.lower())


def get_role(layer: FeatureTable) -> UnosatLayerRole | None:
    """Return what `layer` holds according to its name, or None if it is not recognisably UNOSAT's."""
    has_classes = layer.get_column(*CLASS_COLUMNS) is not None
    if not (has_classes or DATE_PATTERN.search(layer.name)):
        return None
    letters = _extract_letters(layer.name)
    roles = (role for role, pattern in ROLE_PATTERNS.items() if re.search(pattern, letters))
    if has_classes:
        return next((role for role in roles if role != "impact"), "flood")
    return next(roles, None)


def _decode_class(value: str) -> WaterClass:
    for water_class, (code, label) in WATER_CLASSES.items():
        if value == code or re.fullmatch(label, _extract_letters(value)):
            return water_class
    return "unlabelled"


def decode_classes(layer: FeatureTable) -> list[UnosatLayerRole] | None:
    """Return the meaning of each polygon, or None if neither a class nor the layer's name determines it.

    A class that was never filled in is empty, or 0 throughout. The layer's name decides then.
    """
    role = get_role(layer)
    values = layer.get_column(*CLASS_COLUMNS)
    if role is None or (values is None and role in ("flood", "impact")):
        return None
    texts = [to_text(value) for value in values or [None] * len(layer.shapes)]
    if role in ("unlabelled", "cloud") or (set(texts) <= {"", "0"} and re.search("flood|water", layer.name.lower())):
        return [role] * len(texts)
    classes_by_value: dict[str, UnosatLayerRole] = {text: _decode_class(text) if text else role for text in set(texts)}
    return [classes_by_value[text] for text in texts]


def _check_single_date(layers: list[FeatureTable], subject: str) -> None:
    """Raise if two of `layers` map the same area on different dates."""
    for first, second in itertools.combinations([layer for layer in layers if len(layer.shapes)], 2):
        dates = ["-".join(DATE_PATTERN.findall(layer.name)) for layer in (first, second)]
        extents = [shapely.box(*shapely.total_bounds(layer.shapes)) for layer in (first, second)]
        if all(dates) and dates[0] != dates[1] and shapely.intersects(*extents):
            raise AmbiguousInputError("several_references", subject, first=first.name, second=second.name)


def partition_layers(
    layers: list[FeatureTable], subject: str, is_package: bool
) -> tuple[list[FeatureTable], list[FeatureTable]]:
    """Return the label layers and the cloud masks among `layers`.

    `is_package` means that the layers came from one path, so the user did not choose to combine their dates.
    """
    roles = [get_role(layer) for layer in layers]
    observed = [layer for layer, role in zip(layers, roles, strict=True) if role in ("flood", "any water")]
    if not (observed or "cumulative" in roles):
        return layers, []
    if is_package:
        _check_single_date(observed, subject)
    dates = {date for layer in observed for date in DATE_PATTERN.findall(layer.name)}
    labelled, clouds = [], []
    for layer, role in zip(layers, roles, strict=True):
        layer_dates = set(DATE_PATTERN.findall(layer.name))
        is_other_date = bool(dates and layer_dates) and not dates & layer_dates
        if role in ("analysis extent", "cloud") and is_other_date and roles.count(role) > 1:
            continue
        if role == "cloud":
            clouds.append(layer)
        elif role != "impact" and not (role == "cumulative" and observed):
            labelled.append(layer)
    return labelled, clouds
