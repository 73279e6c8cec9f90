import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import floodcore
from floodcore.service import tiles
from floodcore.service.events import briefings, runs, store
from floodcore.service.tasks import queries
from tests.support.reports import assert_contains_text, read_pdf_pages
from tests.support.service import wait_for_output


@pytest.fixture
def run(user_workspace, result):
    shutil.copytree(result.folder, user_workspace.get_result_directory("map"))
    return runs.EventRun(next(iter(store.list_events(user_workspace))), "map")


def issue(run, output_path, **options):
    return briefings.issue_briefing(run, run.uncorrected_result, output_path, **options)


def simulate_briefings(*requests):
    """Return the (number, replaces) of each request, given as (day of the pass, fingerprint)."""
    records, numbers = [], []
    for day, fingerprint in requests:
        record = briefings.select_briefing_record(records, f"pass-{day}", f"2024-05-{day:02}", f"{day}{fingerprint}")
        records += [] if record in records else [record]
        numbers.append((record.number, record.replaces))
    return numbers


def test_submit_briefing_names_replaced_briefing(run):
    def download_briefing():
        output = wait_for_output(queries.submit_briefing(run, run.uncorrected_result, None))
        return read_pdf_pages(tiles.get_download_path(*output.split("/")))[0].lower()

    first_page = download_briefing()
    run.event.update_state(threshold=0.8)

    assert "replaces" not in first_page
    assert_contains_text(first_page, "briefing no. 1")
    assert_contains_text(download_briefing(), "briefing no. 2", "replaces no. 1 of")


@pytest.mark.parametrize("change", ["note", "layer", "title", "language"])
def test_issue_briefing_number_after_change(run, tmp_path, monkeypatch, change):
    monkeypatch.setattr(briefings.api, "write_report", lambda *arguments: None)
    facilities_path = tmp_path / "facilities.csv"
    facilities_path.write_text("lat,lon\n1,2\n")
    run.event.add_files("facilities", [facilities_path])
    issue(run, tmp_path / "first.pdf")
    if change == "note":
        run.event.update_state(note="Evacuate")
    elif change == "layer":
        facilities_path.write_text("lat,lon\n1,3\n")
    elif change == "title":
        run.relabel("Delta", None, None)

    assert issue(run, tmp_path / "second.pdf", language="fr").number == (1 if change == "language" else 2)


def test_issue_briefing_failure_spends_no_number(run, tmp_path):
    with pytest.raises(floodcore.InputError):
        issue(run, tmp_path / "briefing.pdf", language="xx")

    assert briefings.read_briefing_log(run.event.directory).briefings == []


@pytest.mark.parametrize("content", ["{", json.dumps({"format": 2, "briefings": []})])
def test_issue_briefing_unreadable_log(run, tmp_path, content):
    (run.event.directory / briefings.LOG_FILENAME).write_text(content)

    with pytest.raises(floodcore.InputError) as error:
        issue(run, tmp_path / "briefing.pdf")

    assert error.value.code == "briefing_log_damaged"


def test_select_briefing_record_older_pass_keeps_newer_briefing():
    numbers = simulate_briefings((6, "a"), (18, "a"), (6, "a"), (6, "b"), (1, "a"), (30, "a"))

    assert numbers == [(1, None), (2, 1), (1, None), (3, 1), (4, None), (5, 2)]


def test_select_briefing_record_reverted_change_gets_new_number():
    assert simulate_briefings((6, "a"), (6, "b"), (6, "a")) == [(1, None), (2, 1), (3, 2)]


@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from("ab")), min_size=1, max_size=8))
def test_select_briefing_record_is_idempotent(requests):
    numbers = simulate_briefings(*requests, requests[-1])

    assert numbers[-1] == numbers[-2]
