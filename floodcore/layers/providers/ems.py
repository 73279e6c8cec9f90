"""Copernicus EMS Rapid Mapping packages, which contain base map layers as well as the flood."""

import re
from typing import Literal

import numpy as np

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.io.vector.features import FeatureTable

EmsLayerRole = Literal["event", "area", "footprint", "not analysed"]

# Matched against a layer's name in lower case, with only its letters and digits.
ROLE_PATTERNS: dict[EmsLayerRole, str] = {
    "event": r"observedeventa|crisisinformationpoly",  # the second is its name until 2017
    "area": r"areaofinterest",
    "footprint": r"imagefootprint|sensormetadata",
    "not analysed": r"notanaly[sz]ed",
}
NOTATION_COLUMNS = ("notation", "interpret")
FLOODED_NOTATION = "flooded area"  # other notations, such as "Flood trace", were not under water in the image
ACTIVATION_PATTERN = re.compile(r"(?i)EMSR\d+")
PRODUCT_PATTERN = re.compile(r"(?i)(?P<area>EMSR\d+_[a-z\d]+)_(?P<product>.*?)_?(v\d+_(\d+_)?)?(observed|crisis)")


def classify_ems_layer(name: str) -> EmsLayerRole | None:
    normalized_name = re.sub(r"[\W_]", "", name).lower()
    return next(
        (layer_role for layer_role, pattern in ROLE_PATTERNS.items() if re.search(pattern, normalized_name)), None
    )


def is_base_map(name: str, names: list[str]) -> bool:
    """Return whether `name` is a base map layer, such as roads or lakes, of the package whose layers are `names`."""
    if classify_ems_layer(name):
        return False
    if any(classify_ems_layer(other_name) == "event" for other_name in names):
        return True
    is_ems_package = any(
        ACTIVATION_PATTERN.match(other_name) and classify_ems_layer(other_name) for other_name in names
    )
    return is_ems_package and bool(ACTIVATION_PATTERN.match(name)) and "flood" not in name.lower()


def check_package(layers: list[FeatureTable], subject: str) -> None:
    """Raise if `layers` has no event layer, or has several monitoring products for one area."""
    if all(
        ACTIVATION_PATTERN.match(layer.name) and classify_ems_layer(layer.name) not in (None, "event")
        for layer in layers
    ):
        raise InputError("ems_without_event", subject)
    products: dict[str, str] = {}
    for layer in layers:
        if match := PRODUCT_PATTERN.match(layer.name):
            first_product = products.setdefault(match["area"], match["product"])
            if first_product != match["product"]:
                raise AmbiguousInputError("several_references", subject, first=first_product, second=match["product"])


def partition_ems_layers(
    layers: list[FeatureTable],
) -> tuple[list[FeatureTable], list[FeatureTable], list[FeatureTable]]:
    """Return the label layers, the image footprints, and the areas that were not analysed.

    The footprint layer contains the last two, distinguished by its `obj_type` column.
    """
    if not any(classify_ems_layer(layer.name) == "event" for layer in layers):
        return layers, [], []
    label_layers = []
    footprint_layers = []
    excluded_layers = []
    for layer in layers:
        if classify_ems_layer(layer.name) == "footprint":
            is_excluded = np.array(
                [classify_ems_layer(kind) == "not analysed" for kind in layer.get_text_column("obj_type")], bool
            )
            footprint_layers.append(layer.select_rows(~is_excluded))
            excluded_layers.append(layer.select_rows(is_excluded))
        elif classify_ems_layer(layer.name) == "not analysed":
            excluded_layers.append(layer)
        else:
            label_layers.append(layer)
    return label_layers, footprint_layers, excluded_layers
