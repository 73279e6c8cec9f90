"""Layer styles in QML, the XML that QGIS reads."""

from collections.abc import Mapping
from enum import IntEnum
from xml.etree.ElementTree import Element, SubElement, tostring

from floodcore.results.classes import TRANSPARENT
from floodcore.types import Colour

QGIS_VERSION = "3.28.0"
OUTLINE_COLOUR: Colour = (35, 35, 35, 255)
DOCTYPE = "<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>\n"


class LabelPlacement(IntEnum):
    """Values of `Qgis::LabelPlacement`."""

    AROUND_POINT = 0
    HORIZONTAL = 4


def _build_symbol(kind: str, layer_class: str, **options: Colour | str | float) -> Element:
    symbol = Element("symbol", type=kind, name="0", alpha="1")
    layer = SubElement(symbol, "layer", {"class": layer_class, "enabled": "1", "locked": "0", "pass": "0"})
    option_map = SubElement(layer, "Option", type="Map")
    for name, value in options.items():
        text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
        SubElement(option_map, "Option", name=name, type="QString", value=text)
    return symbol


def build_fill_symbol(colour: Colour, pattern: str = "solid") -> Element:
    """Return a polygon symbol filled with `colour`. `pattern` is a Qt brush style, such as "b_diagonal"."""
    return _build_symbol("fill", "SimpleFill", color=colour, style=pattern, outline_style="no")


def build_border_symbol(line_style: str = "solid") -> Element:
    return _build_symbol(
        "fill",
        "SimpleFill",
        color=TRANSPARENT,
        style="no",
        outline_color=OUTLINE_COLOUR,
        outline_style=line_style,
        outline_width=0.4,
    )


def build_line_symbol(colour: Colour, width_mm: float) -> Element:
    return _build_symbol("line", "SimpleLine", line_color=colour, line_width=width_mm)


def build_marker_symbol(colour: Colour, shape: str) -> Element:
    return _build_symbol("marker", "SimpleMarker", name=shape, color=colour, outline_color=OUTLINE_COLOUR, size=3)


def build_labeling(expression: str, size_pt: float, placement: LabelPlacement, max_scale: int = 0) -> Element:
    """Return labels from `expression` with a halo, hidden at scales smaller than 1:`max_scale` unless that is 0."""
    labeling = Element("labeling", type="simple")
    settings = SubElement(labeling, "settings")
    text_style = SubElement(
        settings,
        "text-style",
        fieldName=expression,
        isExpression="1",
        fontWeight="50",
        fontSize=str(size_pt),
        textColor="20,20,20,255",
        textOpacity="1",
    )
    SubElement(text_style, "text-buffer", bufferDraw="1", bufferSize="0.8", bufferColor="255,255,255,255")
    SubElement(settings, "text-format")
    priority = min(round(size_pt), 10)  # larger labels win a collision
    SubElement(settings, "placement", placement=str(placement), dist="2", priority=str(priority), centroidInside="1")
    visibility = {"scaleVisibility": str(int(bool(max_scale))), "scaleMin": "0", "scaleMax": str(max_scale)}
    SubElement(settings, "rendering", visibility, drawLabels="1", obstacle="0")
    return labeling


def _to_qml(*elements: Element | None) -> str:
    root = Element("qgis", version=QGIS_VERSION, styleCategories="Symbology|Labeling")
    root.extend(element for element in elements if element is not None)
    root.set("labelsEnabled", str(len(root.findall("labeling"))))
    return DOCTYPE + tostring(root, "unicode")


def build_single_style(symbol: Element, labeling: Element | None = None) -> str:
    renderer = Element("renderer-v2", type="singleSymbol")
    SubElement(renderer, "symbols").append(symbol)
    return _to_qml(renderer, labeling)


def build_categorized_style(field: str, symbols: Mapping[str, Element], labeling: Element | None = None) -> str:
    """Return a QML style with one of `symbols` for each value of `field`. QGIS hides features with other values."""
    renderer = Element("renderer-v2", type="categorizedSymbol", attr=field)
    categories = SubElement(renderer, "categories")
    symbols_element = SubElement(renderer, "symbols")
    for index, (value, symbol) in enumerate(symbols.items()):
        SubElement(categories, "category", value=value, label=value, symbol=str(index), render="true")
        symbol.set("name", str(index))
        symbols_element.append(symbol)
    return _to_qml(renderer, labeling)


def build_paletted_style(classes: Mapping[int, tuple[str, Colour]]) -> str:
    """Return a raster style whose legend has only `classes`, a label and a colour by pixel value."""
    pipe = Element("pipe")
    palette = SubElement(SubElement(pipe, "rasterrenderer", type="paletted", band="1", opacity="1"), "colorPalette")
    for value, (label, colour) in classes.items():
        SubElement(palette, "paletteEntry", value=str(value), label=label, color=f"#{bytes(colour[:3]).hex()}")
    return _to_qml(pipe)


def build_grayscale_style(opacity: float) -> str:
    """Return a style for an 8-bit raster."""
    pipe = Element("pipe")
    renderer = SubElement(pipe, "rasterrenderer", type="singlebandgray", grayBand="1", opacity=str(opacity))
    contrast = SubElement(renderer, "contrastEnhancement")
    for name, text in {"minValue": "0", "maxValue": "255", "algorithm": "StretchToMinimumMaximum"}.items():
        SubElement(contrast, name).text = text
    return _to_qml(pipe)
