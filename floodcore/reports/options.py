"""User-supplied options of a briefing, and their size limits."""

import io
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from PIL import Image, ImageOps

from floodcore.errors import InputError
from floodcore.results.result import Result
from floodcore.types import PathLike

MAX_AGENCY_CHARACTERS = 120
MAX_NOTE_CHARACTERS = 500
MAX_LOGO_BYTES = 5_000_000
MAX_LOGO_PIXELS = 25_000_000
LOGO_SIZE_PX = 600  # exceeds the print resolution of the logo


@dataclass(frozen=True)
class BriefingEdition:
    """The number and issue time of an event's briefing."""

    number: int
    issued: datetime
    replaces: BriefingEdition | None = None


@dataclass(frozen=True)
class ReportOptions:
    title: str | None = None
    agency: str = ""
    logo: bytes | None = None  # from `read_logo`
    note: str = ""
    earlier_result: Result | None = None  # of the previous pass
    edition: BriefingEdition | None = None  # None outside an event

    def __post_init__(self) -> None:
        if len(self.agency) > MAX_AGENCY_CHARACTERS:
            raise InputError("text_too_long", "agency", count=len(self.agency), most=MAX_AGENCY_CHARACTERS)
        if len(self.note) > MAX_NOTE_CHARACTERS:
            raise InputError("text_too_long", "note", count=len(self.note), most=MAX_NOTE_CHARACTERS)


def read_logo(path: PathLike) -> bytes:
    """Return the image at `path` as PNG bytes, at most `LOGO_SIZE_PX` wide and high, without its metadata."""
    path = Path(path)
    if not path.is_file():
        raise InputError("logo_missing", path.name)
    size_error = InputError("logo_too_large", path.name, mb=MAX_LOGO_BYTES / 1e6, millions=MAX_LOGO_PIXELS / 1e6)
    if path.stat().st_size > MAX_LOGO_BYTES:
        raise size_error
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            if image.width * image.height > MAX_LOGO_PIXELS:
                raise size_error
            logo = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError as error:
        raise size_error from error
    except (OSError, ValueError, SyntaxError) as error:  # Pillow raises the last for a broken PNG
        raise InputError("logo_unreadable", path.name) from error
    logo.thumbnail((LOGO_SIZE_PX, LOGO_SIZE_PX))
    stream = io.BytesIO()
    Image.frombytes("RGBA", logo.size, logo.tobytes()).save(stream, "PNG")
    return stream.getvalue()
