"""A map that was adopted while its event was unreadable has one owner once that event is restored."""

import shutil

import pytest

from floodcore.service.events import runs, store
from floodcore.service.events.store import FloodEvent


@pytest.fixture
def owners(user_workspace, result):
    """The restored event, and the event that was created for its map while it was unreadable."""
    shutil.copytree(result.folder, user_workspace.get_result_directory("map"))
    original = FloodEvent.from_workspace(user_workspace).create(maps={"map": []})
    path = original.directory / "event.json"
    content = path.read_bytes()
    path.write_bytes(content[:20])
    store.list_events(user_workspace)
    path.write_bytes(content)
    return original, FloodEvent(user_workspace, "map")


def test_list_events_removes_unedited_duplicate_owner(user_workspace, owners):
    assert list(store.list_events(user_workspace)) == [owners[0]]


def test_list_events_copies_map_for_edited_duplicate_owner(user_workspace, owners):
    original, adopter = owners
    adopter.update_state(note="Keep this")
    original.delete()
    assert [run.event.state.note for run in runs.list_all_runs(user_workspace)] == ["Keep this"]


@pytest.mark.parametrize("delete", [FloodEvent.delete, lambda event: event.remove_map("map")])
def test_delete_duplicate_owner_keeps_map(delete, user_workspace, owners):
    delete(owners[1])
    assert runs.list_all_runs(user_workspace) == [runs.EventRun(owners[0], "map")]
