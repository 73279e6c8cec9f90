"""The pages of the manual, for offline display in the app."""

import re
from typing import NamedTuple

from floodcore.utils.paths import get_bundled_path

DOCS_DIRECTORY = get_bundled_path("docs")
DEFAULT_TOPIC = "start"


class ManualPage(NamedTuple):
    title: str
    text: str  # Markdown


def load_topics() -> dict[str, ManualPage]:
    """Return the manual's pages by file stem, with DEFAULT_TOPIC first."""
    pages_by_name = {}
    for path in sorted(DOCS_DIRECTORY.glob("*.md"), key=lambda path: (path.stem != DEFAULT_TOPIC, path.stem.lower())):
        heading, _, text = path.read_text("utf-8").partition("\n")
        pages_by_name[path.stem] = ManualPage(heading.removeprefix("# "), text)
    return pages_by_name


def rewrite_links(text: str, topic_url: str, images_url: str) -> str:
    """Rewrite the Markdown links in `text`: pages to `topic_url` plus the topic name, and images to `images_url`."""
    text = re.sub(r"\]\((\w[\w-]*)\.md(#[^)]*)?\)", lambda link: f"]({topic_url}{link[1]}{link[2] or ''})", text)
    return text.replace("](images/", f"]({images_url}/")
