import re

import pytest

from floodcore.service import manual

PAGE_PATHS = [manual.DOCS_DIRECTORY.parent / "README.md", *sorted(manual.DOCS_DIRECTORY.glob("*.md"))]


def list_anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: path.name)
def test_manual_links_resolve(path):
    for filename, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target_path = path.parent / filename if filename else path
        assert target_path.exists(), filename
        assert not anchor or anchor in list_anchors(target_path), f"{filename}#{anchor}"


def test_load_topics_starts_with_default_topic():
    assert next(iter(manual.load_topics())) == manual.DEFAULT_TOPIC
