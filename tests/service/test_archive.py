import json
import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import floodcore
from floodcore.cli.main import run_command
from floodcore.service import tiles, workspace
from floodcore.service.archive import format as archive_format
from floodcore.service.archive.paths import MemberTable
from floodcore.service.events import briefings, flood_sources, store
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import TunedModelRef
from floodcore.service.tasks import archive
from floodcore.utils import filesystem
from tests.support.layers import write_vector_layer
from tests.support.reports import assert_contains_text, read_pdf_pages
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import to_lonlat_geojson, write_geojson_layer, write_image
from tests.support.service import make_drawing, read_directory, upload_file, wait_for_output

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
STORED_FILE = STORED_DIRECTORY / "archive-1.floodcore"
PRIVATE_NAME = "private-directory"

pytestmark = pytest.mark.filterwarnings("ignore:.*states no unit", "ignore:Field reports that disagree")


def get_figures(event, threshold=None):
    results = [result.at(threshold or result.threshold) for result in event.results]
    impacts = [floodcore.impact(result, event.layers) for result in results]
    return [
        (asdict(result.figures), result.metrics, impact.totals, impact.districts, impact.field_reports)
        for result, impact in zip(results, impacts, strict=True)
    ]


def get_stored_event(event):
    return store.FloodEvent(workspace.Workspace(workspace.get_home_directory()), event.id)


def create_event(home_directory, directory, pair):
    """Create an event with two passes, external and uploaded layers, corrections, evidence and a tuned model."""
    shutil.copytree(STORED_DIRECTORY / "model-2", home_directory / "models" / "delta")
    event = store.FloodEvent.from_workspace(workspace.Workspace(home_directory)).create(title="Delta")
    for map_id, post_date in (("first", "2024-05-06"), ("second", "2024-05-18")):
        scenes = shutil.copytree(pair["pre"].parent, directory / map_id)
        (scenes / "after.txt").write_text(PRIVATE_NAME)
        paths = {role: scenes / path.name for role, path in pair.items()}
        floodcore.detect(**paths, out=home_directory / "runs" / map_id, post_date=post_date)
        event.add_map(map_id, paths.values())
    halves = [shapely.box(0, 0, 200, 300), shapely.box(200, 0, 420, 300)]
    event.add_files("districts", [write_vector_layer(directory / "districts.shp", halves, {"name": ["West", "East"]})])
    (directory / "districts.env").write_text(PRIVATE_NAME)
    upload_file(event, "population", write_image(directory / "people.tif", np.ones((300, 420), "float32")))
    heights = np.tile(np.maximum(np.arange(420, dtype="float32") - 250, 0) * 3, (300, 1))
    event.add_files("dem", [write_image(directory / "dem" / "tile.tif", heights).parent])
    longitude, latitude = to_lonlat_geojson(shapely.Point(20, 20))["coordinates"]
    (directory / "reports.csv").write_text(f"lat,lon,status\n{latitude},{longitude},flooded\n")
    upload_file(event, "field_reports", directory / "reports.csv")
    run = EventRun(event, "second")
    run.add_drawing(make_drawing("erased", "erase", 100, 0, 140, 300))
    run.add_drawing(make_drawing("added", "added_flood", 0, 270, 30, 300))
    added_path = write_geojson_layer(directory / "drone.geojson", [shapely.box(40, 0, 60, 20)])
    upload_file(event, flood_sources.get_upload_role(run.unverified_result), added_path)
    event.update_state(threshold=0.7, min_patch_ha=0.2, agency="River board", tuned=TunedModelRef("delta", "first"))


@pytest.fixture(scope="module")
def exported(pair, tmp_path_factory):
    """The files and figures of an event that was briefed once. Its home directory and its inputs are deleted."""
    directory = tmp_path_factory.mktemp("sender") / PRIVATE_NAME
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOODCORE_HOME", str(directory / "home"))
        create_event(directory / "home", directory, pair)
        (event,) = floodcore.list_events()
        event.write_briefing(directory / "briefing.pdf")
        sent = SimpleNamespace(
            path=floodcore.export_event(event, directory.parent / "delta.floodcore"),
            path_with_scenes=floodcore.export_event(event, directory.parent / "scenes.floodcore", scenes=True),
            figures={threshold: get_figures(event, threshold) for threshold in (None, 0.3)},
            added_flood_km2=[result.added_flood_km2 for result in event.results],
            briefing_pages=read_pdf_pages(directory / "briefing.pdf"),
        )
    store.close_and_remove_directory(directory)
    return sent


@pytest.fixture
def receiver_home(home, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOODCORE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def rewrite_archive(path, changes):
    """Copy STORED_FILE to `path`. `changes` maps a member to its bytes, a function that edits its JSON, or None."""
    with zipfile.ZipFile(STORED_FILE) as source:
        members = {name: source.read(name) for name in source.namelist()}
    manifest = json.loads(members["manifest.json"])
    manifest["members"] += [name for name in changes if name not in members]
    members["manifest.json"] = json.dumps(manifest)
    for name, change in changes.items():
        if callable(change):
            change(value := json.loads(members[name]))
            change = json.dumps(value)
        members[name] = change
    with zipfile.ZipFile(path, "w") as output:
        for name, content in members.items():
            if content is not None:
                output.writestr(name, content)
    return path


def assert_refused(path, home_directory, code):
    with pytest.raises(floodcore.InputError, match=path.name) as error:
        floodcore.import_event(path)
    assert error.value.code == code
    assert read_directory(home_directory) == {}


def test_import_event_has_same_figures(exported, receiver_home):
    event = floodcore.import_event(exported.path)
    get_stored_event(event).delete_unused_files()

    assert {threshold: get_figures(event, threshold) for threshold in exported.figures} == exported.figures
    assert [result.added_flood_km2 for result in event.results] == exported.added_flood_km2
    assert exported.added_flood_km2[0] == 0 < exported.added_flood_km2[1]
    assert exported.figures[None] != exported.figures[0.3]


def test_import_event_continues_briefing_numbers(exported, receiver_home, tmp_path):
    event = floodcore.import_event(exported.path)

    assert event.write_briefing(tmp_path / "same.pdf") == 1
    assert read_pdf_pages(tmp_path / "same.pdf") == exported.briefing_pages
    get_stored_event(event).update_state(threshold=0.3)
    assert event.write_briefing(tmp_path / "changed.pdf") == 2
    assert_contains_text(read_pdf_pages(tmp_path / "changed.pdf")[0], "Replaces no. 1 of", "River board")


def test_export_event_accepts_imported_event(exported, receiver_home, tmp_path):
    path = floodcore.export_event(floodcore.import_event(exported.path), tmp_path / "forwarded.floodcore")

    assert get_figures(floodcore.import_event(path)) == exported.figures[None]


def test_export_event_omits_sender_paths_and_unrelated_files(exported, tmp_path_factory):
    with zipfile.ZipFile(exported.path_with_scenes) as file:
        content = b"".join(name.encode() + file.read(name) for name in file.namelist())

    assert PRIVATE_NAME.encode() not in content
    assert tmp_path_factory.getbasetemp().as_posix().encode() not in content


def test_import_event_with_scenes_can_be_mapped_again(exported, receiver_home):
    event = get_stored_event(floodcore.import_event(exported.path_with_scenes))
    event.delete_unused_files()
    run = EventRun(event, event.state.tuned.map_id)
    scenes = run.get_scenes()
    remapped_result = floodcore.detect(scenes.pre, scenes.post, reference=scenes.reference)

    assert remapped_result.metrics == run.unverified_result.metrics


def test_get_scenes_after_import_without_scenes(exported, receiver_home):
    event = get_stored_event(floodcore.import_event(exported.path))

    with pytest.raises(floodcore.InputError, match="exported without them"):
        EventRun(event, next(iter(event.state.maps))).get_scenes()


def test_import_event_twice_keeps_both_events(exported, receiver_home):
    first_event = floodcore.import_event(exported.path)
    get_stored_event(first_event).update_state(note="Edited")
    files_before = read_directory(receiver_home)
    second_event = floodcore.import_event(exported.path)

    assert floodcore.list_events() == [second_event, first_event]
    assert files_before.items() <= read_directory(receiver_home).items()
    assert [path.name for path in (receiver_home / "models").iterdir()] == ["delta"]


def test_import_event_renames_model_of_taken_name(exported, receiver_home):
    own_files = read_directory(shutil.copytree(STORED_DIRECTORY / "model-1", receiver_home / "models" / "delta"))
    events = [get_stored_event(floodcore.import_event(exported.path)) for _ in range(2)]

    assert [event.state.tuned.model for event in events] == ["delta-2", "delta-2"]
    assert floodcore.find_model("delta-2").card.tuning.verdict == "better"
    assert read_directory(receiver_home / "models" / "delta") == own_files


def test_import_event_failed_move_changes_nothing(exported, receiver_home, monkeypatch):
    move_directory = filesystem.move_directory

    def fail_for_last_map(source, destination):
        if source.parts[-2:] == ("maps", "1"):
            raise OSError("no space left")
        move_directory(source, destination)

    monkeypatch.setattr(filesystem, "move_directory", fail_for_last_map)
    with pytest.raises(OSError, match="no space"):
        floodcore.import_event(exported.path)

    assert read_directory(receiver_home) == {}


def test_import_event_reads_stored_file(receiver_home):
    event = floodcore.import_event(STORED_FILE)
    expected = json.loads(STORED_FILE.with_suffix(".json").read_bytes())
    (result,) = event.results

    assert result.flood_area_km2 == pytest.approx(expected["flood_area_km2"])
    assert floodcore.impact(result, event.layers).totals["people"]["flooded"] == pytest.approx(expected["people"])
    assert floodcore.find_model(get_stored_event(event).state.tuned.model).card.tuning
    assert briefings.read_briefing_log(get_stored_event(event).directory).briefings[0].number == 1


def set_layer_path(path):
    return {"event.json": lambda state: state["files"].update(districts=[path])}


DAMAGES = {
    "missing member": {"maps/0/probability.tif": None},
    "missing manifest": {"manifest.json": None},
    "invalid state": {"event.json": b"[]"},
    "no map": {"event.json": lambda state: state.update(maps={})},
    "invalid threshold": {"event.json": lambda state: state.update(threshold=7)},
    "invalid drawing": {"event.json": lambda state: state["drawings"][0].update(geometry={"type": "Polygon"})},
    "invalid briefing log": {"briefings.json": b"{"},
    "invalid model": {"models/0.zip": b"not a zip"},
    "model name with a directory": {"manifest.json": lambda manifest: manifest.update(models=["../model"])},
    "map id with a directory": {"event.json": lambda state: state.update(maps={"../0": []})},
    "member outside": {"files/../../outside.txt": b"text"},
    "member with a backslash": {"files/..\\outside.txt": b"text"},
    "unknown member": {"sitecustomize.py": b"print()"},
    "result sidecar": {"maps/0/flood.tif.aux.xml": b"<PAMDataset/>"},
    "database journal": {"files/9/d9/roads.gpkg-wal": b""},
    "virtual raster as a map": {"maps/0/flood.tif": b'<VRTDataset rasterXSize="1" rasterYSize="1"/>'},
    "absolute layer path": set_layer_path("/districts.geojson"),
    "parent layer path": set_layer_path("files/../../other/districts.geojson"),
    "virtual layer path": set_layer_path("/vsimem/districts.geojson"),
    "absolute scene path": {"maps/0/result.json": lambda data: data["inputs"]["pre"].update(paths=["/before.tif"])},
    "absolute correction path": {
        "maps/0/result.json": lambda data: data.update(corrections=[{"kind": "slope", "paths": ["/dem.tif"]}])
    },
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_import_event_refuses_invalid_content(damage, receiver_home, tmp_path):
    assert_refused(rewrite_archive(tmp_path / "bad.floodcore", DAMAGES[damage]), receiver_home, "event_file_damaged")


@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
def test_import_event_refuses_truncated_file(fraction, receiver_home, tmp_path):
    content = STORED_FILE.read_bytes()
    (path := tmp_path / "bad.floodcore").write_bytes(content[: int(len(content) * fraction)])

    assert_refused(path, receiver_home, "event_file_damaged")


def test_import_event_refuses_changed_byte(receiver_home, tmp_path):
    path = rewrite_archive(tmp_path / "bad.floodcore", {})
    path.write_bytes(path.read_bytes().replace(b"West", b"Wist"))

    assert_refused(path, receiver_home, "event_file_damaged")


@pytest.mark.parametrize("member", ["manifest.json", "event.json", "maps/0/result.json"])
def test_import_event_refuses_newer_format(member, receiver_home, tmp_path):
    path = rewrite_archive(tmp_path / "new.floodcore", {member: lambda data: data.update(format=2)})

    assert_refused(path, receiver_home, "event_file_newer")


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_GB", 1e-6), ("MAX_MEMBERS", 3), ("MAX_JSON_BYTES", 100), ("MAX_INDEX_BYTES", 100)]
)
def test_import_event_refuses_oversized_file_unread(limit, value, receiver_home, monkeypatch):
    monkeypatch.setattr(archive_format, limit, value)
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *arguments: pytest.fail("a member was read"))

    assert_refused(STORED_FILE, receiver_home, "event_file_too_large")


def test_import_event_writes_link_as_regular_file(receiver_home, tmp_path):
    path = rewrite_archive(tmp_path / "link.floodcore", {"files/9/link.csv": None})
    with zipfile.ZipFile(path, "a") as file:
        member = zipfile.ZipInfo("files/9/link.csv")
        member.external_attr = (stat.S_IFLNK | 0o777) << 16
        file.writestr(member, str(tmp_path / "outside.csv"))
    link_path = get_stored_event(floodcore.import_event(path)).directory / member.filename

    assert link_path.is_file() and not link_path.is_symlink()


def test_impact_refuses_imported_virtual_raster(receiver_home, tmp_path):
    outside_path = write_image(tmp_path / "outside.tif", np.ones((96, 128), "float32"))
    source = f"<SimpleSource><SourceFilename>{outside_path}</SourceFilename></SimpleSource>"
    vrt = f'<VRTDataset rasterXSize="128" rasterYSize="96"><VRTRasterBand>{source}</VRTRasterBand></VRTDataset>'
    changes = {"files/9/people.tif": vrt, "event.json": lambda state: state["files"].update(population=[name])}
    name = next(iter(changes))
    event = floodcore.import_event(rewrite_archive(tmp_path / "vrt.floodcore", changes))

    with pytest.raises(floodcore.InputError) as error:
        floodcore.impact(event.results[0], event.layers)

    assert error.value.code == "not_an_image"


@given(st.text("aé. \\:\0?~", min_size=1) | st.sampled_from(["CON", "nul.txt", "é" * 150, f"a.{'b' * 199}"]))
def test_get_member_name_is_valid_on_import(name):
    assert archive_format.is_file_path(MemberTable().get_member_name(f"/data/{name}/{name}.tif"))


@pytest.mark.parametrize(
    ("path", "expected_ending"),
    [
        ("/home/name/after.tif", "/d0/after.tif"),
        ("/scenes/2024-05-06/vv.tif", "/2024-05-06/vv.tif"),
        ("/photos/flooded/1.jpg", "/flooded/1.jpg"),
        ("/data/canoas/reference.tif", "/canoas/reference.tif"),
    ],
)
def test_get_member_name_keeps_only_parsed_directory(path, expected_ending):
    assert MemberTable().get_member_name(path) == f"files/0{expected_ending}"


def test_export_event_applies_write_ahead_log(result, receiver_home, tmp_path):
    path = write_vector_layer(tmp_path / "districts.gpkg", [shapely.box(0, 0, 420, 300)], {"name": ["Old"]})
    with closing(sqlite3.connect(path, autocommit=True)) as database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f'DROP TRIGGER "{trigger}"')
        database.executescript("PRAGMA journal_mode = WAL; UPDATE districts SET name = 'New'")
        (copy_directory := tmp_path / "copy").mkdir()
        copies = [shutil.copy(source, copy_directory) for source in (path, f"{path}-wal")]
    floodcore.export_event(result, tmp_path / "event.floodcore", floodcore.Layers(districts=copies[0]))
    assert (copy_directory / "districts.gpkg-wal").exists()  # the sender's files are unchanged
    event = floodcore.import_event(tmp_path / "event.floodcore")

    assert floodcore.impact(event.results[0], event.layers).districts[0]["district"] == "New"


def test_export_event_keeps_slope_limit_of_each_result(result, receiver_home, tmp_path):
    heights_m = np.tile(2 * np.arange(420, dtype="float32").clip(210), (300, 1))  # level in the west, 11° in the east
    layers = floodcore.Layers(dem=write_image(tmp_path / "dem.tif", heights_m))
    results = [
        write_synthetic_result(tmp_path / day, np.full((300, 420), FLOOD, "uint8"), result, date=day)
        for day in ("2024-05-06", "2024-05-18")
    ]
    corrections = floodcore.Corrections(dem=layers.dem, max_slope_deg=30)
    results[0] = floodcore.correct(results[0], tmp_path / "corrected", corrections)
    event = floodcore.import_event(floodcore.export_event(results, tmp_path / "event.floodcore", layers))

    expected_km2 = [floodcore.impact(other, layers).totals["area_km2"]["flooded"] for other in results]
    assert [other.flood_area_km2 for other in event.results] == pytest.approx(expected_km2, 1e-4)
    assert expected_km2[1] < 0.6 * expected_km2[0]


def test_export_event_refuses_missing_layer(result, receiver_home, tmp_path):
    with pytest.raises(floodcore.InputError, match="roads.gpkg: this file of the event no longer exists"):
        floodcore.export_event(result, tmp_path / "event.floodcore", floodcore.Layers(roads=tmp_path / "roads.gpkg"))

    assert list(tmp_path.iterdir()) == []


def test_export_event_replaces_only_event_file(result, receiver_home, tmp_path):
    path = floodcore.export_event(result, floodcore.export_event(result, tmp_path / "event.floodcore"))
    path.write_text("notes")

    with pytest.raises(floodcore.InputError):
        floodcore.export_event(result, path)

    assert path.read_text() == "notes"


def test_event_commands_round_trip(result, receiver_home, tmp_path, capsys, monkeypatch):
    def run_event_command(*arguments):
        assert run_command(["event", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    layers = floodcore.Layers(population=write_image(tmp_path / "people.tif", np.ones((300, 420), "float32")))
    run_event_command("export", result.folder, "--population", layers.population, "--out", tmp_path / "a.floodcore")
    event_id = json.loads(run_event_command("import", tmp_path / "a.floodcore", "--json"))["id"]
    run_event_command("export", event_id, "--out", tmp_path / "b.floodcore")
    monkeypatch.setattr(briefings.api, "write_report", lambda *arguments: None)
    (row,) = json.loads(run_event_command("show", event_id, "--json"))["passes"]

    assert event_id in run_event_command("list")
    assert (row["flood_area_km2"], row["totals"]) == (result.flood_area_km2, floodcore.impact(result, layers).totals)
    assert "no. 1" in run_event_command("report", event_id, "--out", tmp_path / "briefing.pdf")


def test_submit_event_import_stays_in_workspace(user_workspace):
    other_workspace = workspace.open_workspace()
    wait_for_output(archive.submit_event_import(user_workspace, STORED_FILE, STORED_FILE.name))
    (event,) = store.list_events(user_workspace)
    download = wait_for_output(archive.submit_event_export(event, False))

    assert event.state.tuned.model in user_workspace.load_models().keys() - other_workspace.load_models().keys()
    assert read_directory(other_workspace.root) == {}
    with zipfile.ZipFile(tiles.get_download_path(*download.split("/"))) as file:
        assert not any(user_workspace.token.encode() in file.read(name) for name in file.namelist())


def test_extract_event_file_over_quota(user_workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOODCORE_QUOTA_GB", "1e-6")

    with pytest.raises(floodcore.InputError) as error:
        archive.reader.extract_event_file(STORED_FILE, "event", tmp_path, user_workspace, print)

    assert error.value.code == "over_quota" and list(tmp_path.iterdir()) == []
