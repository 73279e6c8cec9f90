"""Overture's place categories and segment rules, translated to OpenStreetMap tags."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import shapely
import shapely.ops

from floodcore.layers.providers.schemas import parse_nested_value

# From an OpenStreetMap facility type to the categories of the current taxonomy and of the earlier `categories`.
CATEGORIES = {
    "hospital": "specialty_hospital childrens_hospital emergency_department emergency_room",
    "clinic": """primary_care_or_general_clinic outpatient_care_facility urgent_care_clinic pediatric_clinic
        specialized_medical_facility emergency_or_urgent_care_facility community_health_center public_health_clinic
        medical_center maternity_center maternity_centers dialysis_clinic walk_in_clinic surgery_center""",
    "doctors": "doctors_office family_practice specialized_health_care pediatrician",
    "dentist": "dental_clinic general_dentistry",
    "pharmacy": "pharmacy_and_drug_store drugstore",
    "nursing_home": "senior_living_facility retirement_home assisted_living_facility hospice",
    "social_facility": "food_bank food_banks homeless_shelter",
    "school": """elementary_school middle_school high_school private_school public_school religious_school
        charter_school montessori_school place_of_learning""",
    "kindergarten": "preschool day_care_preschool",
    "childcare": "child_care_and_day_care",
    "university": "college_university",
    "police": "police_station police_department",
    "fire_station": "fire_department",
    "ambulance_station": "ambulance_or_ems_service ambulance_and_ems_services",
    "prison": "jail_or_prison jail_and_prison",
    "townhall": "town_hall",
    "government": """government_office government_department central_government_office government_services
        local_and_state_government_offices""",
    "community_centre": "community_center civic_center",
    "marketplace": "market public_market farmers_market",
    "fuel": "gas_station truck_gas_station",
    "railway_station": "train_station metro_station light_rail_and_subway_station",
    "airport": "airport_terminal",
    "helipad": "heliport heliports",
    "place_of_worship": """christian_place_of_worship muslim_place_of_worship jewish_place_of_worship
        hindu_place_of_worship buddhist_place_of_worship church_cathedral catholic_church baptist_church
        anglican_church evangelical_church pentecostal_church synagogue buddhist_temple hindu_temple sikh_temple""",
}
FACILITY_TYPES = {category: tag for tag, categories in CATEGORIES.items() for category in categories.split()}

# Early 2024 releases have the last two, in one JSON column.
RULE_COLUMNS = ("road_flags", "level_rules", "access_restrictions", "road.flags", "road.restrictions.access")
FLAG_TAGS = {
    "is_bridge": {"bridge": "yes"},
    "is_tunnel": {"tunnel": "yes"},
    "is_abandoned": {"abandoned": "yes"},
    "is_under_construction": {"highway": "construction"},
    "is_indoor": {"motor_vehicle": "no"},
}
MODE_KEYS = {"vehicle": "vehicle", "motor_vehicle": "motor_vehicle", "car": "motorcar", "foot": "foot"}


def _translate_rule(rule: dict[str, Any]) -> dict[str, str]:
    """Return the tags that `rule` sets. An access rule for one heading, period or size of vehicle sets none."""
    if "access_type" in rule:
        scope = {key: value for key, value in (rule.get("when") or {}).items() if value}
        modes = scope.pop("mode", None)
        is_denied = rule["access_type"] == "denied"
        if not is_denied and scope in ({"recognized": ["as_private"]}, {"using": ["at_destination"]}):
            scope, modes = {}, modes or ["motor_vehicle"]
        keys = [MODE_KEYS[mode] for mode in modes if mode in MODE_KEYS] if modes else ["access"]
        return {} if scope else dict.fromkeys(keys, "no" if is_denied else "yes")
    if rule.get("value") is not None:
        return {"layer": str(rule["value"])}
    return {key: value for flag in rule.get("values") or () for key, value in FLAG_TAGS.get(flag, {}).items()}


def split_segment(line: Any, columns: list[Any], is_geographic: bool) -> Iterator[tuple[Any, dict[str, str]]]:
    """Yield the sections of `line` with their tags. `columns` holds its values of `RULE_COLUMNS`.

    A rule's `between` is a range of fractions of the geodesic length of `line`.
    """
    rules: list[tuple[float, float, dict[str, str]]] = [
        (start, end, tags)
        for value in map(parse_nested_value, columns)
        if isinstance(value, list)
        for rule in value
        if isinstance(rule, dict) and (tags := _translate_rule(rule))
        for start, end in [rule.get("between") or (0, 1)]
    ]
    fractions = sorted({0, 1, *(fraction for start, end, _ in rules for fraction in (start, end))})
    if len(fractions) > 2 and line.geom_type == "MultiLineString":
        line = shapely.line_merge(line, directed=True)
    if len(fractions) == 2 or line.geom_type != "LineString":
        tags = {key: value for _, _, tags in rules for key, value in tags.items()}
        # The range of a bridge cannot be located on a line with gaps.
        yield line, tags | ({"@merged": "yes"} if len(fractions) > 2 else {})
        return
    scale = (math.cos(math.radians(line.centroid.y)) if is_geographic else 1, 1)
    scaled = shapely.transform(line, lambda points: points * scale)
    for low, high in itertools.pairwise(fractions):
        section = shapely.ops.substring(scaled, low, high, normalized=True)
        tags = {key: value for start, end, tags in rules if start <= low and high <= end for key, value in tags.items()}
        yield shapely.transform(section, lambda points: points / scale), tags
