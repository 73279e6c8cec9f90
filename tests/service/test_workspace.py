"""Isolation, tokens, quota and expiry of workspaces."""

import os
import shutil

import numpy as np
import pytest

import floodcore
from floodcore.service import tiles, workspace
from floodcore.service.events import runs
from floodcore.service.tasks import queries
from tests.support.scenes import read_first_band, read_flood_classes
from tests.support.service import (
    create_draft,
    create_run,
    wait_for_output,
)


def test_workspace_hides_models_from_other_users(user_workspace):
    other_user = workspace.open_workspace()
    shutil.copytree(floodcore.find_model("cnn2d-1").directory, user_workspace.models_directory / "private")
    assert (
        workspace.open_workspace("0" * 32, user_workspace.token) == user_workspace
        and "private" in user_workspace.load_models()
    )
    assert "private" not in other_user.load_models()


def test_open_workspace_rejects_unknown_tokens(user_workspace):
    for candidate in ("..", f"../workshop/{user_workspace.token}", "0" * 32):
        assert workspace.open_workspace(candidate).token not in (candidate, user_workspace.token)


def test_find_run_rejects_run_of_other_user(user_workspace, pair):
    other_user = workspace.open_workspace()
    run = create_run(user_workspace, pair)
    assert runs.list_all_runs(other_user) == []
    for candidate in (run.id, f"../../{user_workspace.token}/runs/{run.id}", str(run.directory)):
        with pytest.raises(floodcore.InputError, match="not found"):
            runs.find_run(other_user, candidate)


def test_get_download_path_requires_exact_token(user_workspace, pair):
    run = create_run(user_workspace, pair)
    token, name = wait_for_output(queries.submit_export(run, run.uncorrected_result, "flood.tif")).split("/")
    assert np.array_equal(
        read_first_band(tiles.get_download_path(token, name)), read_flood_classes(run.uncorrected_result)
    )
    for arguments in (
        (token[::-1], name),
        (token, "../result.json"),
        (f"../workshop/{user_workspace.token}/runs/{run.id}", name),
    ):
        with pytest.raises(KeyError):
            tiles.get_download_path(*arguments)


def test_render_tile_rejects_unknown_token(user_workspace, pair):
    run = create_run(user_workspace, pair)
    with pytest.raises(KeyError):
        tiles.render_tile(tiles.issue_map_token(run, [run.uncorrected_result])[::-1], "flood", 0, 0, 0)


def test_add_upload_over_quota(user_workspace, pair, monkeypatch):
    monkeypatch.setenv("FLOODCORE_QUOTA_GB", "0.000001")
    with pytest.raises(floodcore.InputError, match="over its"):
        create_draft(user_workspace, pair)


def test_remove_expired_directories_removes_only_old_workspaces(user_workspace, home):
    old = workspace.open_workspace()
    (home / "runs" / "kept").mkdir(parents=True)
    for directory in (old.root, home / "runs" / "kept"):
        os.utime(directory, (0, 0))
    workspace.remove_expired_directories()
    assert not old.root.exists() and user_workspace.root.exists() and (home / "runs" / "kept").exists()


def test_export_over_quota_evicts_oldest_download_of_owner(user_workspace, pair, monkeypatch):
    run, other_run = (create_run(owner, pair) for owner in (user_workspace, workspace.open_workspace()))

    def export_file(source_run):
        job = queries.submit_export(source_run, source_run.uncorrected_result, "flood.tif")
        return workspace.get_downloads_directory() / wait_for_output(job)

    paths = [export_file(other_run), export_file(run), export_file(run)]
    monkeypatch.setenv("FLOODCORE_QUOTA_GB", str(2.5 * paths[1].stat().st_size / 1e9))
    paths.append(export_file(run))
    assert [path.exists() for path in paths] == [True, False, True, True]
