import pytest

import floodcore
from floodcore.cli.main import run_command


def write_batch_list(pair, directory):
    """Write a CSV of three pairs to `directory`. The second pair is unreadable."""
    (directory / "bad.tif").write_text("not a raster")
    rows = [
        "Name; Pre; Post; Model",
        f"one;{pair['pre']};{pair['post']};",
        f"bad;{pair['pre']};bad.tif;",
        f"two;{pair['pre']};{pair['post']};otsu",
        ";;;",
    ]
    (directory / "pairs.csv").write_text("\r\n".join(rows), "utf-8-sig")
    return directory / "pairs.csv"


def test_batch_command_reports_failed_pair(pair, tmp_path):
    assert run_command(["batch", str(write_batch_list(pair, tmp_path)), "--out", str(tmp_path / "out")]) == 2
    assert "bad.tif" in (tmp_path / "out" / "batch-summary.csv").read_text()


@pytest.mark.parametrize(("options", "expected_status"), [({}, "skipped"), ({"threshold": 0.7}, "mapped")])
def test_batch_rerun_maps_only_if_settings_changed(pair, tmp_path, options, expected_status):
    list_path = write_batch_list(pair, tmp_path)
    run_command(["batch", str(list_path), "--out", str(tmp_path / "out")])
    statuses = [outcome.status for outcome in floodcore.batch(list_path, tmp_path / "out", **options)]
    assert statuses == [expected_status, "failed", expected_status]


def test_batch_command_replaces_foreign_summary_only_with_overwrite(pair, tmp_path, capsys):
    (tmp_path / "pairs.csv").write_text(f"pre,post,model\n{pair['pre']},{pair['post']},otsu")
    (summary_path := tmp_path / "batch-summary.csv").write_text("name,status\nmy,notes")
    arguments = ["batch", str(tmp_path / "pairs.csv"), "--out", str(tmp_path)]
    assert run_command(arguments) == 2 and "--overwrite" in capsys.readouterr().err
    assert summary_path.read_text() == "name,status\nmy,notes"
    assert run_command([*arguments, "--overwrite"]) == 0 and "mapped" in summary_path.read_text()
    assert run_command(arguments) == 0 and "skipped" in summary_path.read_text()
