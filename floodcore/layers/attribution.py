"""Attribution text embedded in a fetched layer, so that it is preserved when the file is copied."""

import html
import json
import re

from floodcore.io.files import InputFile

CREDIT_KEY = "FLOODCORE_CREDIT"  # a GeoTIFF's tag, or the first member of a GeoJSON
MAX_SEARCH_BYTES = 2**22  # a large GeoTIFF stores its tags after its block offsets
MAX_CREDIT_BYTES = 2**16


def read_embedded_credit(file: InputFile) -> str | None:
    _, _, remainder = file.read_bytes(MAX_SEARCH_BYTES).partition(f'"{CREDIT_KEY}"'.encode())
    text = remainder[:MAX_CREDIT_BYTES].decode(errors="replace")
    if tag := re.match(">([^<]*)<", text):
        return html.unescape(html.unescape(tag[1]))  # GDAL escapes twice
    member = re.match(r':\s*("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")', text)
    return " ".join(json.loads(member[1]).split()) if member else None
