"""Column conventions of boundary layers: GADM, OCHA, GAUL, geoBoundaries and national files."""

import re
from typing import Literal, NamedTuple

from floodcore.io.vector.features import normalize_name

FEATURE_LEVEL = 9  # of a column that describes the feature itself; finer than any numbered level
ColumnRole = Literal["name", "code", "measure", "other", "unknown"]

# Headings are matched as lower-case words. These state their level: NAME_2, GID_2, ADM2_EN, admin2Pcode.
NUMBERED_PATTERNS: tuple[tuple[str, ColumnRole], ...] = (
    (r"(?:gid|id) (\d)", "code"),
    (r"(?:adm|admin|gaul) ?(\d) ?(?:p?code?|id)", "code"),
    (r"name (\d)", "name"),
    (r"(?:adm|admin|gaul) ?(\d)(?: ?name)?(?: ?[a-z]{2}|\d)?", "name"),
    (r"(?:[a-z ]+ |adm|admin)(\d)(?:\D.*)?", "other"),  # VARNAME_2, ENGTYPE_2, ADM2ALT1EN
)
GENERIC_NAME_PATTERN = r"(shape ?)?name( en)?|nom|nome|nombre|nama|naam"
MEASURE_PATTERN = r"\b(area|leng|length|len|perimeter|sqkm|km2|ha|hectares|lat|lon|latitude|longitude|x|y)\b"
CODE_PATTERN = r"\b(p?code?|codigo|cd|id|gid|geoid|shapeid|fips|insee)\b"
OTHER_PATTERN = (
    r"\b(fid|objectid|type|group|iso\d?|source|date|valid\w*|version|notes?|remarks?|comments?|description|wiki\w*|url"
    r"|folder|layer|path|level|boundary|tags|status|capital|pop\w*|count|households)\b"
)
LEVEL_PATTERNS = (  # coarsest first. Countries differ, so cardinality orders the terms within a pattern
    "country|nation|pays|pais|país",
    "parent|region|région|state|estado|province|provincia|prov|governorate|oblast|division"
    "|department|departamento|département",
    "district|distrito|dist|county|municipality|municipio|município|lga|zone|prefecture|city",
    "sub ?district|sub ?county|upazila|tehsil|taluk|woreda|commune|comuna|canton|parish|township",
    "ward|barangay|barrio|bairro|village|union|kebele|neighbou?rhood|quartier|locality|tract",
)


class ColumnClassification(NamedTuple):
    role: ColumnRole
    level: int = FEATURE_LEVEL


def classify_column_name(heading: str) -> ColumnClassification:
    normalized_heading = normalize_name(heading)
    for pattern, role in NUMBERED_PATTERNS:
        if match := re.fullmatch(pattern, normalized_heading):
            return ColumnClassification(role, int(match[1]))
    if re.fullmatch(GENERIC_NAME_PATTERN, normalized_heading):
        return ColumnClassification("name")
    levels = [
        level
        for level, pattern in enumerate(LEVEL_PATTERNS)
        if re.search(rf"\b({pattern})(name)?\b", normalized_heading)
    ]
    level = max(levels, default=FEATURE_LEVEL)
    if re.search(CODE_PATTERN, normalized_heading):
        return ColumnClassification("code", level)
    if re.search(r"\b(name|nom|nombre)\b", normalized_heading):
        return ColumnClassification("name" if levels else "unknown", level)
    if re.search(MEASURE_PATTERN, normalized_heading):
        return ColumnClassification("measure")
    if re.search(OTHER_PATTERN, normalized_heading):
        return ColumnClassification("other")
    return ColumnClassification("name" if levels else "unknown", level)


def parse_column_level(heading: str) -> int | None:
    """Return the level number in the name column `heading`, such as 2 for NAME_2, or None."""
    classification = classify_column_name(heading)
    return (
        classification.level
        if classification.role == "name" and re.search(r"\d", heading) and classification.level != FEATURE_LEVEL
        else None
    )


def parse_layer_level(layer_name: str) -> int | None:
    """Return the level number in `layer_name`, as in geoBoundaries-KEN-ADM2, gadm41_KEN_2 or ADM_ADM_2."""
    match = re.search(r"(?i)adm(?:in)?[ _-]?(\d)(?!\d)|^gadm\d+_[a-z]{3}_(\d)$", layer_name)
    return int(match[1] or match[2]) if match else None
