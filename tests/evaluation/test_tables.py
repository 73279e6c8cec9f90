from pathlib import Path

from floodcore.cli.main import run_command
from floodcore.evaluation import tables


def test_render_leaderboard_page_matches_manual():
    expected = (Path(__file__).parents[2] / "docs" / "leaderboard.md").read_text("utf-8")
    assert tables.render_leaderboard_page() == expected


def test_leaderboard_command_replaces_foreign_file_only_with_overwrite(tmp_path):
    (path := tmp_path / "notes.md").write_text("# Leaderboard\n\nMy notes")
    arguments = ["leaderboard", "--out", str(path), "--only", "no-model-to-rescore"]
    assert run_command(arguments) == 2 and path.read_text().endswith("My notes")
    assert run_command([*arguments, "--overwrite"]) == 0 and path.read_text("utf-8") == tables.render_leaderboard_page()
    assert run_command(arguments) == 0
