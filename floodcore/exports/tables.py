"""The CSV tables that `export` writes."""

from collections.abc import Iterable
from pathlib import Path

from floodcore.analysis.exposure.impact import DistrictRow, FacilityRow, Impact, LandCoverRow, impact
from floodcore.analysis.patches import iterate_patches
from floodcore.analysis.places import PatchPlacesRow, list_patch_places
from floodcore.analysis.roads.accessibility import AccessRow, assess_access
from floodcore.analysis.roads.sections import FloodedRoadSection
from floodcore.exports import csv
from floodcore.layers.config import Layers
from floodcore.presentation.provenance import build_provenance
from floodcore.results.result import Result

# The header of each table, for when it has no rows.
CSV_COLUMNS: dict[str, Iterable[str]] = {
    "districts": DistrictRow.__annotations__,
    "land_cover": LandCoverRow.__annotations__,
    "facilities": FacilityRow.__annotations__,
    "patches": ("area_km2", "longitude", "latitude"),
    "roads": FloodedRoadSection.__annotations__,
    "settlements": AccessRow.__annotations__,
    "places": PatchPlacesRow.__annotations__,
}


def _build_rows(result: Result, content: str, layers: Layers) -> csv.Rows:
    if content == "places":
        return list_patch_places(result, layers)
    if content == "roads":
        return assess_access(result, layers).stretches
    if content == "settlements":
        return assess_access(result, layers).settlements
    flood_impact = impact(result, layers)
    rows = flood_impact.district_table if content == "districts" else getattr(flood_impact, content)
    return [row | flood_impact.qualifiers for row in rows]


def write_table(result: Result, path: Path, content: str, layers: Layers) -> None:
    """Write the CSV table `content` of `result` to `path`."""
    result_provenance = build_provenance(result, layers)
    if content == "summary":
        csv.write_csv(csv.build_summary_rows(result, compute_optional_impact(result, layers), result_provenance), path)
    elif content == "patches":
        columns = list(CSV_COLUMNS[content]) if result.grid.crs else ["pixels"]
        rows = ({**patch, **result_provenance.to_dict()} for patch in iterate_patches(result))
        csv.stream_csv(rows, path, [*columns, *result_provenance.to_dict()])
    else:
        csv.write_csv(_build_rows(result, content, layers), path, result_provenance.to_dict(), CSV_COLUMNS[content])


def compute_optional_impact(result: Result, layers: Layers) -> Impact | None:
    """Return the impact of `result` on `layers`, or None if no layer is provided."""
    return impact(result, layers) if layers.get_provided_paths() else None
