"""Display labels: table and column headings, and OpenStreetMap tags. Data files keep the raw keys and tags."""

from floodcore.layers.providers import osm
from floodcore.messages.i18n import mark_translatable, tr

FACILITY_TYPES = {tag: tag.replace("_", " ") for tag in sorted(osm.FACILITY_TYPES)} | {
    "comms_tower": "communications tower",
    "doctors": "doctor",
    "market_place": "marketplace",
    "townhall": "town hall",
    "water pump": "water pump",  # in the simulated sample
}
ROAD_CLASSES = {
    "motorway": "motorway",
    "trunk": "trunk road",
    "primary": "primary road",
    "secondary": "secondary road",
    "tertiary": "tertiary road",
    "unclassified": "minor road",
    "residential": "residential street",
    "living_street": "residential street",
    "service": "service road",
    "road": "road",
    "track": "track",
    "path": "path",
    "footway": "footway",
    "cycleway": "cycleway",
    "pedestrian": "pedestrian street",
    "steps": "steps",
} | {tag: "link road" for tag in sorted(osm.STANDARD_ROAD_CLASSES) if tag.endswith("_link")}


def translate_facility_type(tag: str) -> str:
    """Return the label of the facility type `tag` in the current locale, or `tag` itself if it is unknown."""
    return tr(FACILITY_TYPES[tag]) if tag in FACILITY_TYPES else tag


def translate_road_class(tag: str) -> str:
    """Return the label of the road class `tag` in the current locale, or `tag` itself if it is unknown."""
    return tr(ROAD_CLASSES[tag]) if tag in ROAD_CLASSES else tag


# The heading of a district's `unobserved_share`, which also counts its area beyond the map.
DISTRICT_UNOBSERVED_LABEL = mark_translatable("Not observed or off the map")
EXPOSURE_LABELS = {
    "people": mark_translatable("People"),
    "buildings": mark_translatable("Buildings"),
    "facilities": mark_translatable("Facilities"),
    "road_km": mark_translatable("Kilometres of road"),
}
FLOODED_EXPOSURE_LABELS = {
    "people": mark_translatable("People in the flood"),
    "buildings": mark_translatable("Buildings in the flood"),
    "facilities": mark_translatable("Facilities in the flood"),
    "road_km": mark_translatable("Kilometres of road in the flood"),
}
METRIC_LABELS = {
    "iou": mark_translatable("Flood IoU"),
    "precision": mark_translatable("Precision"),
    "recall": mark_translatable("Recall"),
    "oa": mark_translatable("Overall accuracy"),
    "kappa": mark_translatable("Kappa"),
    "f1": mark_translatable("F1"),
    "miou": mark_translatable("mIoU"),
}
CORRECTION_LABELS = {
    "area": mark_translatable("limited to an area"),
    "slope": mark_translatable("slopes over {max_slope_deg:g}° removed"),
    "permanent_water": mark_translatable("permanent water set apart"),
    "erase": mark_translatable("false alarms erased by hand"),
    "min_patch": mark_translatable("patches under {min_patch_ha:g} ha removed"),
}
# Scene metadata values that a result stores in English, marked here for translation.
SCENE_METADATA_TERMS = (
    mark_translatable("you"),
    mark_translatable("metadata"),
    mark_translatable("name"),
    mark_translatable("values"),
    mark_translatable("power"),
    mark_translatable("amplitude"),
    mark_translatable("picture"),
    mark_translatable("ascending"),
    mark_translatable("descending"),
)

# Column headings in the briefing.
REPORT_COUNT_HEADINGS = EXPOSURE_LABELS | {
    "people": mark_translatable("People, about"),
    "road_km": mark_translatable("Road, km"),
}

# Column headings in the app, by row key.
COLUMN_HEADINGS = {
    "status": mark_translatable("Reported"),
    "map_state": mark_translatable("On the map"),
    "disagrees": mark_translatable("Disagrees with the map"),
    "time": mark_translatable("Time"),
    "note": mark_translatable("Note"),
    "access": mark_translatable("Access by road"),
    "area_km2": mark_translatable("Area km²"),
    "band": mark_translatable("Band"),
    "buildings": mark_translatable("Buildings"),
    "built_up_km2": mark_translatable("Built up, km²"),
    "code": mark_translatable("Code"),
    "country": mark_translatable("Country"),
    "depth": mark_translatable("Depth"),
    "depth_m": mark_translatable("Depth m"),
    "distance_km": mark_translatable("Distance km"),
    "distance_to_flood_m": mark_translatable("Distance to flood m"),
    "district": mark_translatable("District"),
    "f1": "F1",
    "facilities": mark_translatable("Facilities"),
    "facility": mark_translatable("Facility"),
    "file": mark_translatable("File"),
    "flood_area_km2": mark_translatable("Flooded km²"),
    "flood_share": mark_translatable("Flooded share"),
    "flooded_km": mark_translatable("Flooded km"),
    "flooded_km2": mark_translatable("Flooded km²"),
    "flooded_share": mark_translatable("Flooded share"),
    "ground": mark_translatable("Ground"),
    "hidden_share": mark_translatable("Hidden from radar"),
    "iou": mark_translatable("Flood IoU"),
    "land_cover": mark_translatable("Land cover"),
    "latitude": mark_translatable("Latitude"),
    "length_km": mark_translatable("Length km"),
    "longitude": mark_translatable("Longitude"),
    "miou": "mIoU",
    "name": mark_translatable("Name"),
    "nearest_town": mark_translatable("Nearest town"),
    "nearest_town_km": mark_translatable("Distance km"),
    "nodata": mark_translatable("No-data value"),
    "number": mark_translatable("Number"),
    "oa": mark_translatable("Accuracy"),
    "observed_km2": mark_translatable("Observed km²"),
    "on_map": mark_translatable("On the map"),
    "parent": mark_translatable("Part of"),
    "people": mark_translatable("People"),
    "pixels": mark_translatable("Pixels"),
    "places_beside": mark_translatable("Places beside it"),
    "places_in": mark_translatable("Places in it"),
    "polarisation": mark_translatable("Polarisation"),
    "population": mark_translatable("Population"),
    "possibly_flooded_km2": mark_translatable("Possibly flooded km²"),
    "possibly_flooded_people": mark_translatable("More people, possibly flooded"),
    "precision": mark_translatable("Precision"),
    "reason": mark_translatable("Reason"),
    "recall": mark_translatable("Recall"),
    "reference_km2": mark_translatable("Flood in the reference, km²"),
    "region": mark_translatable("Region"),
    "road_class": mark_translatable("Class of road"),
    "road_km": mark_translatable("Road km"),
    "size_kb": "Size kB",
    "state": mark_translatable("State"),
    "stretches": mark_translatable("Stretches"),
    "structure": mark_translatable("Structure"),
    "type": mark_translatable("Type"),
    "units": mark_translatable("Units"),
    "unobserved_share": mark_translatable("Not observed"),
}

# Overrides of `COLUMN_HEADINGS` on the Timeline page.
TIMELINE_COLUMN_HEADINGS = {
    "number": "Pass",
    "unobserved_km2": "Not observed km²",
    "people_unobserved": "People not observed",
    "newly_flooded_km2": "Newly flooded km²",
    "still_flooded_km2": "Still flooded km²",
    "receded_km2": "Receded km²",
    "flood_not_seen_again_km2": "Flood not seen again km²",
    "greatest_km2": "Greatest extent km²",
    "longest_days_at_least": "Longest days, at least",
    "not_yet_dry_share": "Not seen dry at the last pass",
    "days_at_least": "Days, at least",
}

# Table headings in the output of `floodcore impact`.
ACCESS_TABLE_HEADINGS = {
    "roads": "Flooded roads",
    "footways": "Flooded footways",
    "bridges": "Bridges and tunnels to check",
    "settlements": "Settlements",
}
TABLE_HEADINGS = {
    "totals": "Totals",
    "check_first": "Check first: hidden ground that is possibly flooded",
    "depths": "Depth",
    "hidden": "What radar cannot see",
    "districts": "Districts, worst first",
    "district_accuracy": "Accuracy in each flooded district",
    "land_cover": "Flooded land",
    "facilities": "Facilities",
    **ACCESS_TABLE_HEADINGS,
    "field_reports": "Field reports, disagreements first",
    "patches": "Largest flooded patches",
}
