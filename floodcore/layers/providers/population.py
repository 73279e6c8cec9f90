"""Naming conventions of population files, bands and columns: WorldPop, GPW, GHSL, Meta and censuses."""

import re
from typing import NamedTuple

from floodcore.io.vector.features import normalize_name
from floodcore.layers.config import PopulationUnits

# Matched against lower-case words. The first that matches decides.
UNIT_PATTERNS: tuple[tuple[str, PopulationUnits], ...] = (
    (r"\bpph\b|\b(per|people|persons|inhabitants) (ha|hectare)\b", "per_hectare"),
    (r"\b(per|people|persons?|pop|inhabitants|inh|hab) (sq |square )?(km|kilomet)|\bper (sqkm|km2)", "density"),
    (r"\b(ppp|cn|counts?|cntm)\b|\bper (pixel|cell|grid)", "people"),
    (r"\b(pd|dens)\b|densit|densidad|popden", "density"),
)
COUNT_UNIT_PATTERN = r"(number of )?(people|persons?|inhabitants|individuals)"  # as a unit tag, not as a file name
# Products whose values are counts per cell, unless their names say otherwise.
COUNT_PRODUCT_PATTERN = (
    r"\b(ghs pop|land ?scan|hrsl|world ?pop)|\b[a-z]{3} general 20\d\d\b|^population [a-z]{3} 20\d\d"
)
# Products that use nodata for every cell without buildings.
SPARSE_PRODUCT_PATTERN = (
    r"\b(constrained|cn|hrsl)\b|^population [a-z]{3} 20\d\d"
    r"|^[a-z]{3} (general|men|women|children|youth|elderly)\b.* 20\d\d\b"
)
# The heading of a total population, without its spaces: pop, POP20, TOT_POP, T_TL (OCHA), P1_001N (US), v0001 (Brazil).
COUNT_COLUMN_PATTERN = (
    r"(tot|total|sum|est|n)?"
    r"(pop|popn|population|people|persons|residents|inhabitants|pob|poblaci[oó]n|popula[cç][aã]o|habitant(e?s)"
    r"|moradores|pessoas|personas|einwohner|penduduk|السكان)"
    r"(tot|total|totale|count|sum|est)?(\d\d|(19|20)\d\d)?|ttl|p1001n|p0010001|b01003001e|v0001"
)
IDENTIFIER_COLUMN_PATTERN = r"\b(id|geoid\d*|gid|code|cd|pcode)\b"
TOTAL_POPULATION_PATTERN = r"\b(pop|population|ppp|general|total|all|everyone)\b"
SEX_PATTERNS = {"f": r"\b(females?|women|t f)\b|^f$", "m": r"\b(males?|men|t m)\b|^m$"}
# WorldPop names a group by its sex, or t for both, and its lowest age: pri_f_15_2020, and M_15 in Earth Engine.
SEX_AND_AGE_PATTERN = r"\b(?P<sex>[fmt]) ?(?P<low>\d{1,2})(?: (?P<high>\d{1,2}))?\b"
AGE_RANGE_PATTERN = (
    r"\b(?:age[sd]?|youth|elderly|males?|females?|men|women) ?(?P<low>\d{1,2})(?: (?:to )?(?P<high>\d{1,2}))?\b"
)
UNDER_FIVE_PATTERN = r"\bunder (five|5)\b"


class DemographicGroup(NamedTuple):
    """A subset of the population, by sex and age."""

    sex: str | None = None  # "f" or "m"
    min_age: int | None = None
    max_age: int | None = None  # None where only the lowest age is stated


def parse_population_units(label: str) -> PopulationUnits | None:
    normalized_label = normalize_name(label)
    return next((units for pattern, units in UNIT_PATTERNS if re.search(pattern, normalized_label)), None)


def is_count_column(heading: str) -> bool:
    return bool(re.fullmatch(COUNT_COLUMN_PATTERN, normalize_name(heading).replace(" ", "")))


def is_total_population(label: str) -> bool:
    return parse_demographic_group(label) is None and bool(re.search(TOTAL_POPULATION_PATTERN, normalize_name(label)))


def parse_demographic_group(label: str) -> DemographicGroup | None:
    normalized_label = normalize_name(label)
    sex = next((sex for sex, pattern in SEX_PATTERNS.items() if re.search(pattern, normalized_label)), None)
    if re.search(UNDER_FIVE_PATTERN, normalized_label):
        return DemographicGroup(sex, 0, 4)
    age_match = re.search(SEX_AND_AGE_PATTERN, normalized_label) or re.search(AGE_RANGE_PATTERN, normalized_label)
    if not age_match:
        return DemographicGroup(sex) if sex else None
    if age_match.groupdict().get("sex") in SEX_PATTERNS:
        sex = age_match["sex"]
    return DemographicGroup(sex, int(age_match["low"]), int(age_match["high"]) if age_match["high"] else None)
