"""Build a map's default title from its location and date."""

from floodcore.geo.grid import Grid
from floodcore.layers import gazetteer
from floodcore.results.result import Result
from floodcore.scenes.pair import PairMetadata

NEAR_TOWN_KM = 20
MAX_TOWN_DISTANCE_KM = 100  # beyond this, coordinates are used instead


def describe_location(grid: Grid) -> str:
    """Describe `grid` by its nearest town or its coordinates. The country is omitted if it is ambiguous."""
    longitude, latitude = grid.to_lonlat(grid.width / 2, grid.height / 2)
    if mapped_towns := gazetteer.find_towns_on_grid(grid):
        location = f"{mapped_towns[0].name} area"
    elif nearest := gazetteer.find_towns_near(longitude, latitude, MAX_TOWN_DISTANCE_KM, 1):
        town, distance_km = nearest[0]
        if distance_km > NEAR_TOWN_KM:
            return f"{distance_km:.0f} km from {town.name}"
        location = f"Near {town.name}"
    else:
        return f"{abs(latitude):.2f}°{'NS'[bool(latitude < 0)]} {abs(longitude):.2f}°{'EW'[bool(longitude < 0)]}"
    countries = gazetteer.infer_countries(grid)
    return f"{location}, {countries[0]}" if len(countries) == 1 else location


def build_default_title(grid: Grid, metadata: PairMetadata) -> str:
    """Return "location, date". A simulated scene has real coordinates, but is never named after a real town."""
    if metadata.pre.simulated or metadata.post.simulated:
        location = "Simulated flood"
    else:
        location = describe_location(grid) if grid.crs else metadata.post.name
    return f"{location}, {metadata.post.date}" if metadata.post.date else location


def has_default_title(result: Result) -> bool:
    return result.record.title == build_default_title(result.grid, result.record.inputs)


def replace_title_date(title: str, old_date: str | None, new_date: str | None) -> str:
    """Return `title` with a trailing `old_date` replaced by `new_date`, or removed if that is None."""
    if not (old_date and title.endswith(old_date)):
        return title
    prefix = title.removesuffix(old_date)
    return prefix + new_date if new_date else prefix.rstrip(", ") or title


def inherit_title(earlier: Result, later: Result) -> str:
    """Return the title of `earlier` for `later`, a later pass of the same event."""
    return replace_title_date(earlier.record.title, earlier.record.inputs.post.date, later.record.inputs.post.date)
