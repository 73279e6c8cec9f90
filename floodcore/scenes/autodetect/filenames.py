"""Parse polarisation, units, role and acquisition metadata from file names and tags."""

import re
from dataclasses import dataclass
from datetime import datetime

from floodcore.io.files import InputFile
from floodcore.sar.orbits import compute_relative_orbit
from floodcore.scenes.autodetect.providers import find_provider

_WORD_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z]{2})))"  # also in camel case, as in sigmaHH
POLARISATION_PATTERN = re.compile(_WORD_START + r"(vv|vh|hh|hv)\1?(?![a-z])", re.IGNORECASE)  # NISAR writes HHHH
POLARISATION_RUN = re.compile(_WORD_START + r"(?:vv|vh|hh|hv)+(?![a-z])", re.IGNORECASE)
_PREFIXES = re.compile(r"sigma0?|gamma0?|beta0?|pre|post|before|after", re.IGNORECASE)
_EDIT_SUFFIX_PATTERN = r"([_\-. ](\(raw\)|clip(ped)?|crop(ped)?|subset|reproj\w*|warp(ed)?|utm\w*|wgs84|cog|db|\d+))*$"
AUXILIARY_FILE_PATTERN = re.compile(
    r"(^|[_\-. ])(dem|inc_map|rgb|browse|thumbnail|quick-?look|preview|elevation|angle|ratio|layover_shadow"
    r"|number_of_looks|rtc_anf\w*|\w*incidence_?angle\w*|latitude|longitude)" + _EDIT_SUFFIX_PATTERN,
    re.IGNORECASE,
)
# "study_area.tif" can be a scene, so these count only beside files that are named for a polarisation.
AMBIGUOUS_AUXILIARY_PATTERN = re.compile(r"(^|[_\-. ])(area|lia|scattering_area)" + _EDIT_SUFFIX_PATTERN, re.IGNORECASE)
MASK_PATTERN = re.compile(
    r"[_\-. ]*(ls_map|layover_?shadow_?mask|data_?mask|mask)" + _EDIT_SUFFIX_PATTERN, re.IGNORECASE
)
VALIDITY_PATTERN = re.compile(r"(data|valid\w*)[_ ]?mask|alpha|valid\w*", re.IGNORECASE)
UNNAMED_BAND_PATTERN = re.compile(r"(b|band[_ ]?|layer[_ ]?)?\d*", re.IGNORECASE)
AUXILIARY_BAND_PATTERN = re.compile(
    r"incidence|elevation|(?<![a-z])(angle|dem|ratio|diff\w*|index|rvi)(?![a-z])|^(area|mask)$"
    r"|v[vh]\s*(/|-|div|minus|over)\W*v[vh]",
    re.IGNORECASE,
)
OPTICAL_BAND_PATTERN = re.compile(r"^(sr_)?b(\d\d?|8a)$|^(red|green|blue|nir|swir\d*|nd[vw]i)$", re.IGNORECASE)
OPTICAL_FILE_PATTERN = re.compile(
    r"sentinel-?2(?!\d)|(^|_)(s2[abc]_|msil[12]|l[cte]0[5789]_)|_b(0\d|1[012]|8a)(_|$)", re.IGNORECASE
)
POWER_TOKENS = {"sigma0", "gamma0", "float", "pwr", "cal", "spk", "tc"}  # the last three are SNAP's steps
TIME_PATTERN = re.compile(r"(?<!\d)(20\d\d)[-_]?([01]\d)[-_]?([0-3]\d)(?:T(\d\d):?(\d\d):?(\d\d))?(?!\d)")
TIME_TAGS = ("ACQUISITION_START", "ZERO_DOPPLER_START_TIME", "ACQUISITION_START_TIME")
_EVENT_PATTERN = r"(flood\w*|event|disaster|storm|image|img|scene)?"
ROLE_PATTERNS = {
    "before": re.compile(rf"(?<![a-z])(pre|before|avant|antes){_EVENT_PATTERN}(?![a-z])", re.IGNORECASE),
    "after": re.compile(rf"(?<![a-z])(post|after|apr[eè]s|despu[eé]s|depois){_EVENT_PATTERN}(?![a-z])", re.IGNORECASE),
}


@dataclass(frozen=True)
class Acquisition:
    time: datetime | None = None
    has_time_of_day: bool = False
    orbit: int | None = None  # relative
    direction: str | None = None

    def count_days_from(self, other: Acquisition) -> int:
        """Return the full days between this and `other`: 0 for slices of one pass, or if either time is unknown."""
        return abs(self.time - other.time).days if self.time and other.time else 0


def parse_polarisation(*texts: str | None) -> str | None:
    """Return the last polarisation in the first of `texts` that has any. Sentinel Hub writes that of the band last."""
    for text in texts:
        if matches := POLARISATION_PATTERN.findall(_PREFIXES.sub(" ", text or "")):
            return str(matches[-1]).upper()
    return None


def list_polarisations(text: str) -> set[str]:
    """Return the linear polarisations that `text` names, including those in a run such as HHHV."""
    runs = POLARISATION_RUN.findall(_PREFIXES.sub(" ", text))
    return {run[index : index + 2].upper() for run in runs for index in range(0, len(run), 2)}


def _tokenize_text(text: str) -> set[str]:
    return set(re.split(r"[^a-z0-9]+", text.lower()))


def parse_units(*texts: str | None) -> str | None:
    for text in filter(None, texts):
        tokens = _tokenize_text(text)
        if "amplitude" in tokens:
            return "amplitude"
        if tokens & {"db", "decibel", "decibels"}:
            return "db"
        if tokens & {"power", "intensity"}:
            return "power"
    return None


def parse_likely_units(*texts: str | None) -> str | None:
    """Return the units that `texts` suggest but do not determine: gamma0, for example, is also stored as amplitude."""
    tokens = _tokenize_text(" ".join(filter(None, texts)))
    return "amplitude" if "amp" in tokens else "power" if tokens & POWER_TOKENS else None


def parse_role(*texts: str) -> str | None:
    """Return "before" or "after" from the first of `texts` that names exactly one role, or None."""
    for text in texts:
        matches = [role for role, pattern in ROLE_PATTERNS.items() if pattern.search(text)]
        if len(matches) == 1:
            return matches[0]
    return None


def _parse_time(text: str) -> tuple[datetime, bool] | None:
    for match in TIME_PATTERN.finditer(text):
        try:
            return datetime(*(int(component) for component in match.groups() if component)), bool(match[4])  # type: ignore[arg-type]
        except ValueError:
            continue
    return None


def parse_acquisition(file: InputFile, tags: dict[str, str]) -> Acquisition:
    """Return the acquisition metadata in `tags` and the path of `file`.

    The directory name is used only if it is a date or a product name, since others may contain a download date.
    """
    directory_name = (
        file.directory.name
        if TIME_PATTERN.fullmatch(file.directory.name) or file.directory.name.startswith("S1")
        else ""
    )
    time, has_time_of_day = next(
        filter(None, map(_parse_time, [*(tags.get(tag, "") for tag in TIME_TAGS), file.stem, directory_name])),
        (None, False),
    )
    orbit, direction = parse_orbit(f"{file.stem} {directory_name}")
    if (orbit_tag := tags.get("RELATIVE_ORBIT") or tags.get("TRACK_NUMBER") or "").isdecimal():
        orbit = int(orbit_tag)
    return Acquisition(time, has_time_of_day, orbit, tags.get("ORBIT_PASS_DIRECTION", "").lower() or direction)


ESA_PRODUCT_PATTERN = re.compile(r"S1([A-D])_\w+?T\d{6}_\d{8}T\d{6}_(\d{6})(?!\d)")
DIRECTIONS = {"A": "ascending", "D": "descending"}


def parse_orbit(name: str) -> tuple[int | None, str | None]:
    pattern = find_provider(name).orbit
    match = re.search(pattern, name) if pattern else None
    groups = match.groupdict() if match else {}
    direction = DIRECTIONS.get(groups.get("direction", ""))
    if "track" in groups:
        return int(groups["track"]), direction
    if product := ESA_PRODUCT_PATTERN.search(name):
        return compute_relative_orbit(product[1], int(product[2])), direction
    return None, direction
