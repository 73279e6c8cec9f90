"""Typst compilation with bundled fonts and no network access. Text is passed as JSON, so it is never evaluated."""

import json
import logging
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
import pymupdf_fonts
import typst
from fontTools.ttLib import TTFont

from floodcore.messages.i18n import current_language, is_right_to_left

# FiraGO covers Latin, Cyrillic, Greek, Arabic, Hebrew, Devanagari, Thai and Georgian. These packages add other scripts.
FALLBACK_FONTS = {"manimgx_fonts": "*.ttf", "noto_cjk_sans_jp_regular": "*.otf"}
log = logging.getLogger(__name__)


class TypstCompiler:
    """Compiles the files in `templates/` in the current locale. They can read only files in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.unsupported_characters: set[str] = set()
        self._supported_characters: set[str] = set()
        self._image_count = 0
        for template in Path(__file__).parent.glob("templates/*.typ"):
            shutil.copyfile(template, directory / template.name)
        for font_name in ("figo", "figbo"):
            (directory / f"{font_name}.ttf").write_bytes(pymupdf_fonts.myfont(font_name))
        fallback_fonts = [
            path
            for package, pattern in FALLBACK_FONTS.items()
            for path in sorted(Path(str(files(package))).glob(pattern))
        ]
        self._font_files = [directory / "figo.ttf", *fallback_fonts]
        font_directories = list(dict.fromkeys(str(path.parent) for path in self._font_files))
        fonts = typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=font_directories)
        self._options: dict[str, Any] = {"root": str(directory), "font_paths": fonts, "ignore_system_fonts": True}

    def add_image(self, image_bytes: bytes, extension: str) -> str:
        """Store `image_bytes` in the compiler's directory, and return the file name for a template to reference."""
        self._image_count += 1
        name = f"{self._image_count}.{extension}"
        (self.directory / name).write_bytes(image_bytes)
        return name

    def _replace_unsupported_characters(self, text: str) -> str:
        """Replace each character of `text` that no bundled font covers with a question mark."""
        characters = {character for character in set(text) if unicodedata.category(character)[0] not in "CZ"}
        unresolved = characters - self._supported_characters - self.unsupported_characters
        for path in self._font_files:
            if unresolved:
                with TTFont(path, lazy=True) as font:
                    font_characters = set(map(chr, font.getBestCmap()))
                self._supported_characters |= font_characters
                unresolved -= font_characters
        self.unsupported_characters |= unresolved
        return text.translate(dict.fromkeys(map(ord, self.unsupported_characters), "?"))

    def _prepare_template(self, template: str, content: object) -> str:
        data = {"language": current_language.get(), "rtl": is_right_to_left(), "content": msgspec.to_builtins(content)}
        text = self._replace_unsupported_characters(json.dumps(data, ensure_ascii=False))
        (self.directory / "data.json").write_text(text, "utf-8", errors="replace")
        return str(self.directory / f"{template}.typ")

    def measure(self, template: str, content: object) -> Any:
        """Return the `<measured>` metadata that `template` emits for `content`."""
        path = self._prepare_template(template, content)
        return json.loads(typst.query(path, "<measured>", field="value", one=True, **self._options))

    def compile_pdf(self, template: str, content: object) -> bytes:
        return bytes(typst.compile(self._prepare_template(template, content), format="pdf", **self._options))

    def compile_png(self, template: str, content: object, pixels_per_mm: float) -> bytes:
        path = self._prepare_template(template, content)
        return bytes(typst.compile(path, format="png", ppi=25.4 * pixels_per_mm, **self._options))


@contextmanager
def open_compiler(output_path: Path) -> Iterator[TypstCompiler]:
    """Yield a compiler that works in a temporary directory beside `output_path`, and log any unsupported characters."""
    with tempfile.TemporaryDirectory(dir=output_path.parent) as directory:
        compiler = TypstCompiler(Path(directory))
        yield compiler
    if compiler.unsupported_characters:
        log.warning(
            "No font here has the letters %s, so ? is printed for them.",
            " ".join(sorted(compiler.unsupported_characters)),
        )
