"""The exported HTML map."""

import floodcore
from floodcore.layers.config import IMPACT_LAYERS
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect


def test_html_map_escapes_user_text(page, pair, tmp_path):
    title = "</title><script>alert(1)</script> $x"
    (towns := tmp_path / "towns.csv").write_text('name,longitude,latitude\n"</script><img src=x>",{},{}\n')
    result = floodcore.detect(**pair, out=tmp_path / "run", title=title)
    towns.write_text(towns.read_text().format(*result.grid.to_lonlat(200, 150)))
    page.goto(floodcore.export(result, tmp_path / "map.html", layers=floodcore.Layers(settlements=towns)).as_uri())
    expect(page.locator("h1")).to_have_text(title)
    expect(page.locator(".town span")).to_have_text("</script><img src=x>")
    assert page.external_requests == []


def test_html_map_has_interactive_layers_offline(page, tmp_path):
    sample = floodcore.sample_files("simulated-river")
    layers = floodcore.Layers(**{kind: paths for kind, paths in sample.items() if kind in IMPACT_LAYERS})
    result = floodcore.detect(sample["pre"], sample["post"], tmp_path / "run")
    page.goto(floodcore.export(result, tmp_path / "map.html", layers=layers, language="es").as_uri())
    for selector in (".town", ".district", ".facility", ".leaflet-roads-pane img", ".leaflet-control-scale-line"):
        expect(page.locator(selector).first).to_be_visible()
    assert page.locator("html").get_attribute("lang") == "es"
    images = page.locator(".leaflet-flood-pane img")
    flood = images.nth(1).get_attribute("src")
    page.locator("#view-depth").click()
    assert images.nth(1).get_attribute("src") != flood
    page.locator("#roads").click()
    expect(page.locator(".leaflet-roads-pane img")).to_have_count(0)
    page.locator(".facility").first.click(force=True)
    expect(page.locator(".card dt")).to_have_count(3)
    assert page.external_requests == []
