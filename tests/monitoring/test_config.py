from datetime import date

import pytest

from floodcore.errors import InputError
from floodcore.monitoring import config, registry, status

COAST = '[[area]]\nname = "Coast"\nbbox = [-66.4, 18.4, -66.3, 18.5]  # the bay\nsince = 2017-09-10\n'
BBOX = (10.0, 50.0, 10.1, 50.1)
SINCE = date(2024, 5, 6)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "watch.toml"


def test_read_config_accepts_notepad_file(path):
    path.write_bytes(f'output_directory = "out"\n{COAST}'.replace("\n", "\r\n").encode("utf-8-sig"))
    parsed = config.read_config(path)
    assert parsed.output_directory == path.parent / "out"
    assert parsed.areas == [config.AreaConfig("Coast", (-66.4, 18.4, -66.3, 18.5), date(2017, 9, 10))]
    assert "population" in parsed.layers


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ("since", "alert_km = 1\nsince", "alert_km is not a known key"),
        ("since = 2017-09-10", "", "since is missing"),
        ("2017-09-10", '"10/09/2017"', "since must be a date"),
        ("since", "alert_km2 = nan\nsince", "alert_km2 must be a number above 0"),
        ("since", 'place = "Dorado"\nsince', "either bbox or place"),
        ("since", "alert_people = 5\nsince", "needs the population layer"),
        ("18.5", "18.3", "this is not an area"),
        ("Coast", "Bay", "another area has this name"),
    ],
)
def test_read_config_isolates_invalid_area(path, old, new, expected_text):
    path.write_text("layers = []\n" + COAST.replace("Coast", "Bay") + COAST.replace(old, new))
    parsed = config.read_config(path)
    assert [area.name for area in parsed.areas] == ["Bay"]
    ((label, message),) = parsed.invalid_areas.items()
    assert message.startswith(label) and expected_text in message


@pytest.mark.parametrize("text", ["[[areas]]", "catalog = 5", "[area]", 'layers = ["dme"]', "name = "])
def test_read_config_rejects_invalid_file(path, text):
    path.write_text(text)
    with pytest.raises(InputError):
        config.read_config(path)


@pytest.mark.parametrize("key", ["url", "url_variable"])
def test_read_config_omits_channel_url_from_error(path, key):
    path.write_text(f'[[channel]]\n{key} = "json://user:s3cret@127.0.0.1"')
    (message,) = config.read_config(path).invalid_channels.values()
    assert "s3cret" not in message


def test_add_area_preserves_comments(path):
    original_text = f'# Our areas\n{COAST}\n[[channel]]\nurl_variable = "MAIL"  # duty officer'
    path.write_text(original_text)
    config.add_area(path, 'Río "Sur"', BBOX, SINCE, alert_people=50)
    config.add_channel(path, "CHAT")
    parsed = config.read_config(path)
    assert parsed.areas[1] == config.AreaConfig('Río "Sur"', BBOX, SINCE, alert_km2=None, alert_people=50)
    assert parsed.channels == ["MAIL", "CHAT"]
    config.remove_area(path, 'Río "Sur"')
    config.remove_channel(path, "CHAT")
    assert path.read_text().split() == original_text.split()


@pytest.mark.parametrize(("name", "bbox"), [("Coast", BBOX), ("", BBOX), ("Bay", (0, 5, 1, 4))])
def test_add_area_leaves_file_unchanged_if_invalid(path, name, bbox):
    path.write_text(COAST)
    with pytest.raises(InputError):
        config.add_area(path, name, bbox, SINCE)
    assert path.read_text() == COAST


def test_list_area_statuses_includes_default_and_registered_files(path):
    config.create_config(registry.get_default_config_path(), "http://127.0.0.1:1/stac")
    config.add_area(registry.get_default_config_path(), "Bay", BBOX, SINCE)
    path.write_text("[[areas]]")
    registry.register_config(path)
    bay, invalid_file = status.list_area_statuses()
    assert (bay.name, bay.bbox, bay.warnings[0].code, bay.event_id) == ("Bay", BBOX, "area_never_mapped", None)
    assert invalid_file.failure.code == "monitor_unknown_key"


@pytest.mark.parametrize("directory", [r"C:\Users\Ana\maps", r"D:\floods"])
def test_read_config_explains_backslash_in_path(path, directory):
    path.write_text(f'output_directory = "{directory}"\n{COAST}')
    with pytest.raises(InputError, match="forward slashes"):
        config.read_config(path)
