"""Synthetic events and watched areas for the overview, written without a catalogue or a model."""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import shapely

from floodcore.catalog import bounding_box
from floodcore.monitoring import config, registry, state
from floodcore.service.events.store import FloodEvent
from tests.support.reports import build_flood_squares
from tests.support.results import write_synthetic_result
from tests.support.scenes import UTM, to_lonlat_geojson, write_image

SIZE_PX = 100  # 1 km
PEOPLE_PER_PIXEL = 0.5
TOLERANCE = 0.005  # UTM pixels are not exactly 100 m²


def get_past_date(days_ago):
    return datetime.now(UTC).date() - timedelta(days_ago)


def build_pass(*squares, unobserved_columns=0):
    """Return pixel values with flood in `squares`, whose first `unobserved_columns` are not observed."""
    pixel_values = build_flood_squares(*squares, shape=(SIZE_PX, SIZE_PX))
    pixel_values[:, :unobserved_columns] = 255
    return pixel_values


def write_population(path, people_per_pixel=PEOPLE_PER_PIXEL):
    return write_image(path, np.full((3 * SIZE_PX, 3 * SIZE_PX), people_per_pixel, "float32"), georeference=UTM)


def create_event(workspace, title, template, passes, population=None, **options):
    """Return an event with a map for each of `passes`, which maps an age in days, or None, to pixel values."""
    event = FloodEvent.from_workspace(workspace).create(title=title)
    for days_ago, pixel_values in passes.items():
        map_id = f"{event.id}-{days_ago}"
        day = None if days_ago is None else str(get_past_date(days_ago))
        event.add_map(map_id)
        directory = workspace.get_result_directory(map_id)
        write_synthetic_result(directory, pixel_values, template, date=day, **{"brightness": 128} | options)
    if population:
        event.set_files("population", [population])
        event.update_choices(population_units="people")
    return event


def create_watched_area(name, template, passes, alert_km2=0.1, left_px=0, georeference=UTM):
    """Add an area to the default monitor file, with the state that a run leaves after it has mapped `passes`."""
    path = registry.get_default_config_path()
    extent = shapely.geometry.shape(to_lonlat_geojson(shapely.box(left_px, 0, left_px + SIZE_PX, SIZE_PX)))
    config.add_area(path, name, extent.bounds, get_past_date(max(passes, default=1)), alert_km2)
    monitor_config = config.read_config(path)
    area = state.locate_areas(monitor_config)[-1]
    records = [
        state.PassRecord(
            time=datetime.combine(get_past_date(days_ago), time(), UTC),
            track=1,
            orbit=72,
            direction="descending",
            footprint=bounding_box.to_geometry(extent.bounds).wkt,
            coverage=1,
            scene="",
            status="mapped",
            observed_fraction=1,
        )
        for days_ago in passes
    ]
    for record, pixel_values in zip(records, passes.values(), strict=True):
        directory = area.get_map_directory(record)
        write_synthetic_result(directory, pixel_values, template, georeference, str(record.day), brightness=128)
    area.write_state(
        state.AreaState(
            id=area.directory.name,
            name=name,
            config_name=path.name,
            location_key=area.config.location_key,
            bbox=extent.bounds,
            passes=records,
        )
    )
    write_run_state()
    return area


def write_run_state(days_ago=0, **fields):
    """Record a run of the default monitor file, with the `fields` of `MonitorState`."""
    monitor_state = state.MonitorState(last_run=datetime.now(UTC) - timedelta(days_ago), **fields)
    state.write_monitor_state(config.read_config(registry.get_default_config_path()), monitor_state)
