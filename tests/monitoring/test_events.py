import floodcore
from floodcore.monitoring import events, status
from floodcore.service.events.runs import list_event_runs
from floodcore.service.workspace import open_workspace
from tests.support.season import EAST_HALF, WEST_HALF


def test_sync_event_replaces_revised_map_and_isolates_edits(season, config_path):
    season.add_pass(-12)
    for columns in (WEST_HALF, EAST_HALF):
        season.add_pass(0, columns=columns)
        floodcore.monitor(config_path)
    (coast,) = status.list_area_statuses()
    event = events.sync_event(open_workspace(), coast.area)
    (run,) = list_event_runs(event)
    assert run.uncorrected_result.figures.unobserved_share < 0.01

    run.relabel("Edited", None, None)
    assert events.sync_event(open_workspace(), coast.area).title == "Edited"
    event.delete()
    assert floodcore.open_result(coast.area.get_map_directory(coast.passes[0])).record.title == "Coast"
    assert len(list_event_runs(events.sync_event(open_workspace(), coast.area))) == 1
