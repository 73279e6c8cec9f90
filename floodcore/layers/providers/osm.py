"""OpenStreetMap's tags: which features are roads, buildings, facilities and settlements, and how a road can be used."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from floodcore.layers.providers import overture
from floodcore.layers.providers.schemas import CUSTOM_SCHEMA, GEOFABRIK, OVERTURE, FeatureAttributes
from floodcore.types import Array

OsmTags = Mapping[str, str]

# Geofabrik's shapefiles have one theme each, and put the value of a feature's main tag in `fclass`.
GEOFABRIK_LAYER_PATTERN = re.compile(r"gis osm (?P<theme>[a-z]+)( a)? (free|0)")
GEOFABRIK_FORD_LAYER_PATTERN = re.compile(r"gis osm traffic (free|0)")  # its roads have no `ford` column
GEOFABRIK_THEMES = {
    "roads": "roads",
    "buildings": "buildings",
    "pois": "facilities",
    "pofw": "facilities",
    "transport": "facilities",  # terminals
    "traffic": "facilities",  # fuel stations
    "places": "settlements",
}


def _split_values(text: str) -> frozenset[str]:
    return frozenset(text.split())


STANDARD_ROAD_CLASSES = _split_values(
    """motorway trunk primary secondary tertiary motorway_link trunk_link primary_link secondary_link tertiary_link
    unclassified residential living_street service road track path footway cycleway pedestrian steps"""
)
OTHER_LINE_KEYS = ("waterway", "barrier", "railway", "power", "aerialway", "aeroway", "man_made", "natural", "boundary")
CLASS_KEYS = ("highway", "subtype", "class", "type")
NON_ROAD_CLASSES = _split_values(
    """no platform corridor elevator rest_area services
    water river stream canal drain ditch fence wall hedge rail railway light_rail narrow_gauge subway tram ferry
    pipeline coastline"""
)

FOOTWAY_CLASSES = _split_values("footway path steps pedestrian cycleway bridleway sidewalk crosswalk footpath trail")
# In order of priority. Overture and national data use the later keys.
ROAD_CLASS_KEYS = ("highway", "class", "road_class", "type")
ROAD_NAME_KEYS = ("name", "name_en", "name:en", "road_name", "fullname", "street", "nom", "nombre", "nome")
ROAD_NUMBER_KEYS = ("ref", "int_ref", "road_number", "number", "route_no")
ROAD_IDENTITY_KEYS = frozenset({*ROAD_NAME_KEYS, *ROAD_NUMBER_KEYS, "osmid"})
# Geofabrik writes T and F. A road through a building's archway is on the ground.
FALSE_VALUES = frozenset({"", "no", "n", "f", "false", "0", "none", "nan", "building_passage"})
# Values of `highway` or `building`, and keys with the value "yes", that mark a feature as not in use.
LIFECYCLE_STATES = _split_values("proposed planned construction disused abandoned razed demolished removed")
UNUSED_KEYS = ("disused", "abandoned", "razed", "demolished")
# From a key to the values that mark a road as impassable, whatever the flood map shows.
DESTROYED_TAGS = {
    "bridge": _split_values("collapsed destroyed damaged broken ruins abandoned disused dismantled razed removed"),
    "damage": _split_values("collapsed destroyed"),
    "smoothness": _split_values("impassable"),
    "status": _split_values("collapsed destroyed impassable"),
}
DESTROYED_KEYS = ("collapsed", "destroyed", "impassable", "collapsed:bridge", "destroyed:bridge", "destroyed:highway")
# From a key to the values that mark a road as submerged in a flood, even if it is also tagged as a bridge.
SUBMERSIBLE_TAGS = {
    "bridge": _split_values("low_water_crossing submersible ford"),
    "bridge:structure": _split_values("low_water_crossing"),
    "highway": _split_values("ford"),
    "hazard": _split_values("flood flooding"),
}
SUBMERSIBLE_KEYS = ("ford", "flood_prone")
# The most specific key comes first, and overrides the rest.
VEHICLE_ACCESS_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")
FOOT_ACCESS_KEYS = ("foot", "access")
ROAD_KEYS = (
    *ROAD_NAME_KEYS, *ROAD_NUMBER_KEYS, *ROAD_CLASS_KEYS, *UNUSED_KEYS, *DESTROYED_TAGS, *DESTROYED_KEYS,
    *SUBMERSIBLE_TAGS, *SUBMERSIBLE_KEYS, *VEHICLE_ACCESS_KEYS, "foot", "is_bridge", "tunnel", "layer", "osmid",
)  # fmt: skip

NON_BUILDING_VALUES = _split_values("no none entrance door")

SETTLEMENT_TYPES = _split_values(
    "city town village hamlet suburb quarter neighbourhood isolated_dwelling farm borough national_capital"
)

FACILITY_KEYS = ("amenity", "healthcare", "emergency", "man_made", "power", "office", "aeroway")
OTHER_PLACE_KEYS = ("shop", "tourism", "leisure", "highway", "barrier", "natural", "landuse", "place", "historic")
FACILITY_TYPES = _split_values(
    """hospital clinic doctors doctor dentist pharmacy health_post health_centre nursing_home social_facility
    school kindergarten childcare college university library
    police fire_station ambulance_station rescue_station shelter assembly_point refugee_site prison
    townhall town_hall government courthouse public_building community_centre post_office embassy
    marketplace market_place fuel bus_station ferry_terminal aerodrome airport airfield helipad railway_station
    drinking_water water_point water_well water_tower water_works wastewater_plant pumping_station
    substation plant communications_tower comms_tower
    place_of_worship church mosque temple christian muslim jewish hindu buddhist sikh taoist shintoist"""
)
# Most values of `shelter_type` are roofs against the weather, such as public_transport and picnic_shelter.
EMERGENCY_SHELTER_PATTERN = re.compile(
    r"emergency|evacuat|disaster|cyclone|hurricane|typhoon|tornado|storm|flood|tsunami|refug|displace"
)
# From the type of a campus or of a building to its sector. A building belongs to a campus of the same sector.
CAMPUS_SECTORS = dict.fromkeys(("school", "kindergarten", "college", "university"), "education") | {
    "clinic": "hospital"
}
TRANSIT_KEYS = ("highway", "public_transport", "bus", "railway")
# A layer with any of these types is a general extract, not a curated list of facilities.
NON_FACILITY_TYPES = _split_values(
    """bench waste_basket waste_disposal recycling post_box telephone vending_machine vending_any atm fountain clock
    parking parking_space parking_entrance bicycle_parking bbq hunting_stand camera_surveillance surveillance
    restaurant cafe fast_food bar pub convenience hairdresser playground pitch tourist_info memorial artwork
    fire_hydrant pole tree crossing bus_stop traffic_signals street_lamp turning_circle gate bollard"""
)


class RoadAttributes(NamedTuple):
    name: str
    number: str
    road_class: str
    structure: Literal["", "bridge", "tunnel"]
    level: int  # 0 is the ground. Roads that cross at different levels join only at a shared vertex.
    restriction: Literal["", "foot only", "closed", "destroyed", "unused"] = ""
    is_submersible: bool = False  # a ford, a low-water crossing or a flood-prone road
    has_unlocated_structure: bool = False  # an unknown part of it is a bridge or a tunnel

    @property
    def is_foot_only(self) -> bool:
        return self.restriction == "foot only" or is_footway(self.road_class)


def is_footway(road_class: str) -> bool:
    return road_class.lower() in FOOTWAY_CLASSES


def _get_first_value(tags: OsmTags, keys: Iterable[str]) -> str:
    return next(filter(None, map(tags.get, keys)), "")


def _has_flag(tags: OsmTags, keys: Iterable[str]) -> bool:
    return any(not FALSE_VALUES.issuperset(tags[key].lower().split(";")) for key in tags.keys() & keys)


def _has_value(tags: OsmTags, expected: Mapping[str, frozenset[str]]) -> bool:
    return any(not expected[key].isdisjoint(tags[key].lower().split(";")) for key in tags.keys() & expected)


def is_submersible(tags: OsmTags) -> bool:
    return _has_flag(tags, SUBMERSIBLE_KEYS) or _has_value(tags, SUBMERSIBLE_TAGS)


def _get_restriction(tags: OsmTags) -> Literal["", "foot only", "closed", "destroyed", "unused"]:
    """Return the access restriction in `tags`. Of a merged edge's several values, the most restrictive applies."""
    classes = _get_first_value(tags, ROAD_CLASS_KEYS).split(";")
    if _has_flag(tags, UNUSED_KEYS) or not LIFECYCLE_STATES.isdisjoint(classes):
        return "unused"
    if _has_flag(tags, DESTROYED_KEYS) or _has_value(tags, DESTROYED_TAGS):
        return "destroyed"
    if "no" in _get_first_value(tags, VEHICLE_ACCESS_KEYS).lower().split(";"):
        return "closed" if "no" in _get_first_value(tags, FOOT_ACCESS_KEYS).lower().split(";") else "foot only"
    return "foot only" if any(map(is_footway, classes)) else ""


@functools.lru_cache(4096)
def _classify_road(pairs: tuple[tuple[str, str], ...], is_merged: bool) -> RoadAttributes:
    """Return a road without a name or a number. A layer has few distinct combinations of the other tags."""
    tags = dict(pairs)
    is_bridge, is_tunnel = _has_flag(tags, ("bridge", "is_bridge")), _has_flag(tags, ("tunnel",))
    level = int(tags["layer"]) if re.fullmatch(r"[-+]?[0-9]", tags.get("layer", "")) else 0
    restriction, submersible = _get_restriction(tags), is_submersible(tags)
    is_on_ground = is_merged or submersible or restriction == "destroyed"
    return RoadAttributes(
        "",
        "",
        _get_first_value(tags, ROAD_CLASS_KEYS).partition(";")[0],
        "" if is_on_ground else "bridge" if is_bridge else "tunnel" if is_tunnel else "",
        level or (1 if is_bridge else -1 if is_tunnel else 0),
        restriction,
        submersible,
        is_merged and (is_bridge or is_tunnel),
    )


def parse_road(tags: OsmTags) -> RoadAttributes:
    """Return the attributes in `tags`. An OSMnx edge merges several ways, so the position of its bridge is unknown."""
    pairs = tuple([pair for pair in tags.items() if pair[0] not in ROAD_IDENTITY_KEYS])
    road = _classify_road(pairs, "@merged" in tags or ";" in tags.get("osmid", ""))
    return RoadAttributes(_get_first_value(tags, ROAD_NAME_KEYS), _get_first_value(tags, ROAD_NUMBER_KEYS), *road[2:])


def match_roads(attributes: FeatureAttributes) -> Array:
    """Return a mask of the roads, in use or not. In a layer without tags, all features match."""
    is_road = attributes.has_tag("highway")
    if not (attributes.match_tag("highway", STANDARD_ROAD_CLASSES).any() or attributes.schema.has_all_themes):
        other_keys = (*OTHER_LINE_KEYS, *(f"{state}:highway" for state in (*LIFECYCLE_STATES, "destroyed")))
        is_road |= ~np.any([attributes.has_tag(key) for key in other_keys], 0)
    return np.asarray(is_road & ~np.any([attributes.match_tag(key, NON_ROAD_CLASSES) for key in CLASS_KEYS], 0))


def match_settlements(attributes: FeatureAttributes) -> Array:
    """Return a mask of the settlements. All features match, unless tags show that other features are among them."""
    is_tagged = attributes.match_tag("place", SETTLEMENT_TYPES)
    return is_tagged if is_tagged.any() or attributes.schema.has_all_themes else np.ones(len(is_tagged), bool)


def match_buildings(attributes: FeatureAttributes) -> Array:
    """Return a mask of the buildings, without entrances and building parts."""
    schema, values = attributes.schema, attributes.get_values("building")
    if schema.provider == OVERTURE:
        is_building = np.isin(attributes.get_values("type"), ("", "building")) & ~attributes.has_tag("building_id")
        return np.asarray(is_building & (schema.theme in ("", "buildings")))
    excluded = NON_BUILDING_VALUES | (LIFECYCLE_STATES - {"construction", "disused", "abandoned"})
    is_building = ~attributes.match_tag("type" if schema.provider == GEOFABRIK else "building", excluded)
    if schema.has_all_themes or "yes" in values or (schema is not CUSTOM_SCHEMA and any(values)):
        is_building &= attributes.has_tag("building")
    return np.asarray(is_building)


def _get_facility_type(tags: OsmTags) -> str:
    """Return the facility type in `tags`. `building` is the original purpose, so a tag of current use overrides it."""
    if tags.get("amenity") == "shelter":
        if not EMERGENCY_SHELTER_PATTERN.search(tags.get("shelter_type", "emergency")):
            return f"{tags['shelter_type'].removesuffix('_shelter')}_shelter"
        if _has_flag(tags, TRANSIT_KEYS) and tags.get("highway") != "shelter":
            return "public_transport_shelter"
    if tags.get("railway") == "station":
        return "railway_station"
    values = [
        value
        for key in (*FACILITY_KEYS, *OTHER_PLACE_KEYS)
        for value in tags.get(key, "").split(";")
        if value not in ("", "yes", "no")
    ]
    if not values or all(tags.get(key) in (None, "yes", "no") for key in ("amenity", "shop", "tourism", "leisure")):
        values += {tags.get("building", "")} - {"", "yes", "no"}
    return next((value for value in values if value in FACILITY_TYPES), values[0] if values else "")


def classify_facilities(attributes: FeatureAttributes) -> tuple[list[str], Array]:
    """Return each feature's type, which may be empty, and a mask of the facilities."""
    schema = attributes.schema
    if schema.provider == OVERTURE:
        types = []
        for categories in zip(*map(attributes.get_values, ("category", "basic_category")), strict=True):
            candidates = [overture.FACILITY_TYPES.get(category, category) for category in categories]
            types.append(next((value for value in candidates if value in FACILITY_TYPES), categories[0]))
        return types, np.array([value in FACILITY_TYPES for value in types], bool)
    rows = attributes.get_tags((*FACILITY_KEYS, *OTHER_PLACE_KEYS, *TRANSIT_KEYS, "building", "shelter_type"))
    types = list(map(_get_facility_type, rows))
    if schema.provider == GEOFABRIK:
        # Geofabrik omits `shelter_type`. An evacuation shelter has a name, and a bus shelter seldom does.
        names = attributes.get_values("name")
        types = ["unnamed_shelter" if pair == ("shelter", "") else pair[0] for pair in zip(types, names, strict=True)]
    is_export = schema.has_all_themes or (schema is not CUSTOM_SCHEMA and any(types))
    if not (is_export or NON_FACILITY_TYPES.intersection(types) or attributes.has_tag("shop").any()):
        pairs = zip(types, attributes.get_values("amenity"), strict=True)
        return types, np.array([amenity != "shelter" or value in FACILITY_TYPES for value, amenity in pairs], bool)
    # Geofabrik writes a denomination after its religion, as in christian_catholic.
    is_listed = np.array(
        [value in FACILITY_TYPES or value.startswith(("christian_", "muslim_")) for value in types], bool
    )
    # A user's own row in an export has a name and no tags.
    is_custom = attributes.has_tag("name") & ~attributes.has_tag("@id") & np.array([not tags for tags in rows], bool)
    return types, is_listed | attributes.has_tag("healthcare") | (is_custom & (not schema.has_all_themes))


def get_use_mask(attributes: FeatureAttributes) -> Array:
    """Return a mask of the features with a tag for their current use, which `building` is not."""
    return np.asarray(np.any([attributes.has_tag(key) for key in FACILITY_KEYS], 0))


def match_unused_facilities(attributes: FeatureAttributes) -> Array:
    is_closed = attributes.match_tag("operating_status", frozenset({"permanently_closed", "closed"}))
    return np.asarray(is_closed | np.any([attributes.match_tag(key, frozenset({"yes"})) for key in UNUSED_KEYS], 0))
