"""The table of layer kinds, and the user's layer paths and read options."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from floodcore.messages.i18n import mark_translatable
from floodcore.types import Paths

# The unit of a population value: count per cell, per km², or per cell of another size.
PopulationUnits = Literal["people", "density", "per_hectare", "per_1_arcsec", "per_3_arcsec", "per_30_arcsec"]
DemUnits = Literal["metres", "feet"]
DEFAULT_MAX_SLOPE_DEG = 5.0  # with a DEM, flood on steeper terrain is removed as a false positive


class LayerKind(NamedTuple):
    """A row of `LAYER_KINDS`, from which the command line, the app's forms and the event store are generated."""

    label: str  # a gettext msgid
    description: str  # of the accepted input, for `--help`
    option_fields: tuple[str, ...] = ()  # the fields of `LayerChoices` that apply to this kind
    used_by_impact: bool = True  # whether it is a field of `Layers`
    used_by_corrections: bool = False  # whether it is a field of `Corrections`


_POINT_FORMATS = "points, polygons, or a CSV with latitude and longitude"
LAYER_KINDS = {
    "districts": LayerKind(
        mark_translatable("Districts"), "polygons with a name column", ("district_level", "district_column")
    ),
    "population": LayerKind(
        mark_translatable("People"),
        "a raster of people, as counts or as a density, or polygons with a count",
        ("population_units", "population_bands", "population_column"),
    ),
    "land_cover": LayerKind(mark_translatable("Land cover"), "a raster of ESA WorldCover classes"),
    "buildings": LayerKind(mark_translatable("Buildings"), _POINT_FORMATS),
    "facilities": LayerKind(mark_translatable("Facilities"), _POINT_FORMATS, ("facility_types",)),
    "roads": LayerKind(mark_translatable("Roads"), "lines"),
    "settlements": LayerKind(
        mark_translatable("Settlements"), "points, or a CSV with latitude and longitude, to check for road access"
    ),
    "dem": LayerKind(
        mark_translatable("Elevation (DEM)"),
        "elevation, for depth, for hidden ground that is probably flooded, and to remove flood from slopes",
        ("dem_units",),
        used_by_corrections=True,
    ),
    "field_reports": LayerKind(
        mark_translatable("Field reports"),
        "points with a status of flooded, dry or road closed: a CSV, a vector file or geotagged photos",
    ),
    "optical": LayerKind(mark_translatable("Optical image"), "a georeferenced image, to show under the HTML map"),
    "permanent_water": LayerKind(
        mark_translatable("Permanent water"),
        "a mask, JRC occurrence, WorldCover or polygons",
        used_by_impact=False,
        used_by_corrections=True,
    ),
    "area": LayerKind(
        mark_translatable("Area to limit the figures to"),
        "polygons or a mask",
        used_by_impact=False,
        used_by_corrections=True,
    ),
}
IMPACT_LAYERS = tuple(name for name, kind in LAYER_KINDS.items() if kind.used_by_impact)
CORRECTION_LAYERS = tuple(name for name, kind in LAYER_KINDS.items() if kind.used_by_corrections)


@dataclass(frozen=True)
class Layers:
    """Your own layers, each as files, folders or zips.

    Args:
        districts: Polygons.
        population: A raster of people, as counts or as a density, or polygons with a count.
        land_cover: A raster of ESA WorldCover classes.
        buildings: Points, polygons, or a CSV with latitude and longitude.
        facilities: Points, polygons, or a CSV with latitude and longitude.
        roads: Lines.
        district_level: One of the levels that `district_choices` lists. By default, the finest.
        district_column: The column that holds the districts' names.
        population_units: What one value counts. "people" is the people in its own cell, and "density" the people in
            a km². For counts that were resampled, name the original cell: "per_hectare", "per_1_arcsec",
            "per_3_arcsec" or "per_30_arcsec".
        population_bands: The bands to add up, counted from 1.
        facility_types: Count only facilities of these types, such as ("hospital", "school").
        settlements: Villages and towns to check for road access: points, or a CSV with latitude and longitude.
        dem: Elevation, for depth and for hidden ground that is probably flooded.
        dem_units: "metres" or "feet", for a DEM that does not say which its heights are.
        population_column: For population polygons, the column that holds the count.
        max_slope_deg: With `dem`, flood on steeper ground is left out of every figure and file, unless the result has
            a slope correction already. 0 keeps it.
        field_reports: Points with a status (flooded, dry or road closed), a time and a note: a CSV with latitude and
            longitude, a vector file, or geotagged JPEG photos.
        optical: A georeferenced optical image, to show under the app's map and the HTML map.

    Example:
        >>> floodcore.Layers(districts="districts.geojson", population="people.tif", population_units="density")
    """

    districts: Paths | None = None
    population: Paths | None = None
    land_cover: Paths | None = None
    buildings: Paths | None = None
    facilities: Paths | None = None
    roads: Paths | None = None
    district_level: str | None = None
    district_column: str | None = None
    population_units: PopulationUnits | None = None
    population_bands: tuple[int, ...] = ()
    facility_types: tuple[str, ...] = ()
    settlements: Paths | None = None
    dem: Paths | None = None
    dem_units: DemUnits | None = None
    population_column: str | None = None
    max_slope_deg: float = DEFAULT_MAX_SLOPE_DEG
    field_reports: Paths | None = None
    optical: Paths | None = None

    def get_provided_paths(self) -> dict[str, Paths]:
        """Return the paths of each layer that has any, by layer name."""
        return {name: getattr(self, name) for name in IMPACT_LAYERS if getattr(self, name)}


@dataclass(frozen=True)
class LayerChoices:
    """The read options of `Layers`, without its paths, as an event stores them."""

    district_level: str | None = None
    district_column: str | None = None
    population_units: PopulationUnits | None = None
    population_bands: tuple[int, ...] = ()
    facility_types: tuple[str, ...] = ()
    dem_units: DemUnits | None = None
    population_column: str | None = None
