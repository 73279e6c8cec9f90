import pypdf
import shapely

import floodcore
from floodcore.cli.main import run_command
from tests.support.reports import assert_contains_text, read_pdf_pages
from tests.support.scenes import write_geojson_layer


def test_report_logs_unsupported_character(result, tmp_path, caplog):
    assert_contains_text(read_pdf_pages(floodcore.report(result, tmp_path / "b.pdf", title="Male މ"))[0], "Male ?")
    assert "މ" in caplog.text


def test_report_prints_all_supported_scripts(result, tmp_path, caplog):
    names = ["أربيل", "=HYPERLINK(1)", "<b>ঢাকা</b> 武汉 {nb} **Ærø**"]
    shapes = [shapely.box(left, 0, left + 140, 300) for left in (0, 140, 280)]
    districts = write_geojson_layer(tmp_path / "d.geojson", shapes, name=names)
    options = ["--districts", str(districts), "--title", "Đà Nẵng {nb}", "--out", str(tmp_path / "b.pdf")]
    assert run_command(["report", str(result.folder), *options]) == 0
    text = pypdf.PdfReader(tmp_path / "b.pdf").pages[0].extract_text()
    user_texts = ("Đà Nẵng {nb}", "**Ærø**", "=HYPERLINK(1)", "武汉")
    standard_texts = ("Hidden from radar", "km", "°N", "°E", "What radar misses", "Copernicus", "cct-u-vit-wide")
    for expected in (*user_texts, *standard_texts):
        assert expected in text
    assert set("أربيل") <= set(text)
    assert "No font" not in caplog.text


def test_report_embeds_font_for_each_script(result, tmp_path, caplog):
    names_by_script = {
        "Sinhala": "රත්නපුර",
        "Myanmar": "ဧရာဝတီ",
        "Ethiopic": "ጋምቤላ",
        "Malayalam": "ആലപ്പുഴ",
        "Gurmukhi": "ਪਟਿਆਲਾ",
        "Lao": "ອັດຕະປື",
        "Telugu": "విజయవాడ",
        "Kannada": "ಕೊಡಗು",
        "Gujarati": "વડોદરા",
        "Oriya": "କଟକ",
        "Armenian": "Լոռի",
        "Bengali": "ঢাকা",
        "Tamil": "சென்னை",
        "Khmer": "ភ្នំពេញ",
    }
    path = floodcore.report(result, tmp_path / "b.pdf", note=" ".join(names_by_script.values()))
    fonts = pypdf.PdfReader(path).pages[0]["/Resources"]["/Font"].values()
    font_names = " ".join(font.get_object()["/BaseFont"] for font in fonts)
    assert [script for script in names_by_script if script not in font_names] == []
    assert "No font" not in caplog.text
