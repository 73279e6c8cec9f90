"""Access to the operator's scene directory."""

import pytest

import floodcore
from floodcore.service import server_files


def test_resolve_server_paths_rejects_outside_paths(tmp_path, monkeypatch):
    (root := tmp_path / "offered" / "scene").mkdir(parents=True)
    for path in (root / "a.tif", root / "b.nc", root / "c.csv", root / "a.tfw", tmp_path / "secret.tif"):
        path.touch()
    with pytest.raises(floodcore.InputError, match="outside the folder"):
        server_files.resolve_server_paths([str(root)])
    monkeypatch.setenv("FLOODCORE_FOLDER", str(root.parent))
    assert server_files.list_server_paths() == ["scene", "scene/a.tif", "scene/b.nc", "scene/c.csv"]
    assert server_files.resolve_server_paths(["scene", "scene/a.tif"]) == [root, root / "a.tif"]
    (root / "link.tif").symlink_to(tmp_path / "secret.tif")
    (root / "a.tif.aux.xml").symlink_to(tmp_path / "secret.tif")
    for name in ("../secret.tif", str(tmp_path / "secret.tif"), "scene/link.tif", "scene", "scene/a.tif"):
        with pytest.raises(floodcore.InputError, match="outside the folder"):
            server_files.resolve_server_paths([name])
