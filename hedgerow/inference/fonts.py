"""Finds fonts on this machine for text beyond ASCII, which Pillow's own font cannot draw."""

# Left unevaluated, the annotations do not load the font library for a program that never draws.
from __future__ import annotations

import functools
import importlib.util
import itertools
import logging
import os
import re
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL import ImageFont

    Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

logger = logging.getLogger(__name__)

_FOLDERS = (
    "/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts",
    "/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts",
    "$WINDIR/Fonts", "$LOCALAPPDATA/Microsoft/Windows/Fonts",
)  # fmt: skip
# Plain fonts are tried before decorative ones, by their files' names.
_PREFERRED = r"dejavusans$", r"(arial|helvetica|msyh|pingfang)$", r"sans.*regular", r"sans|gothic"
# These draw a box or a blank for every character.
_PLACEHOLDERS = r"last.?resort|blank|notdef"
_NO_CHARACTER = "\U0010ffff"
_TRIAL_SIZE = 16


def legible(name: str, number: int) -> str:
    """Returns a class's name if some font can draw it, or else without accents, or `[number]`."""
    if all(word.isascii() or _file_for(word) for word in _words(name)):
        return name
    _warn_once()
    plain = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    return plain if plain.isascii() else f"[{number}]"


def runs(text: str, size: int) -> list[tuple[str, Font]]:
    """Splits a line into as few parts as need different fonts. A word that none has becomes `?`."""
    words = [word if word.isascii() or _file_for(word) else "?" for word in _words(text)]
    files = [file for word in words if not word.isascii() and (file := _file_for(word))]

    def file_of(word: str) -> Path | None:
        return next((file for file in files if _covers(file, word)), None)

    groups = itertools.groupby(words, file_of)
    return [
        (f"{' ' if place else ''}{' '.join(group)}", _open(file, size))
        for place, (file, group) in enumerate(groups)
    ]


def _words(text: str) -> list[str]:
    # macOS stores the é of a folder's name as two characters.
    return re.sub(r"[\x00-\x1f\x7f]", " ", unicodedata.normalize("NFC", text)).split()


@functools.lru_cache(maxsize=4096)
def _file_for(word: str) -> Path | None:
    from PIL import features

    is_right_to_left = any(unicodedata.bidirectional(each) in ("R", "AL") for each in word)
    if is_right_to_left and not features.check("raqm"):
        return None  # Pillow would draw it backwards.
    return next((file for file in _installed() if _covers(file, word)), None)


def _covers(file: Path, word: str) -> bool:
    return all(_has_glyph(file, each) for each in word if unicodedata.category(each) != "Cf")


@functools.lru_cache(maxsize=2**16)
def _has_glyph(file: Path, character: str) -> bool:
    """Whether the font draws `character` differently from one that does not exist."""
    from PIL import ImageFont

    try:
        font = ImageFont.truetype(file, _TRIAL_SIZE, layout_engine=ImageFont.Layout.BASIC)
        return bytes(font.getmask(character)) != bytes(font.getmask(_NO_CHARACTER))
    except OSError:  # It is damaged, or comes in fixed sizes only.
        return False


@functools.cache
def _installed() -> list[Path]:
    """Lists the system's font files and Matplotlib's DejaVu Sans, the plainest first."""
    folders = (Path(os.path.expanduser(os.path.expandvars(each))) for each in _FOLDERS)
    files = [file for folder in folders for file in folder.rglob("*.[oOtT][tT][fFcC]")]
    if (matplotlib := importlib.util.find_spec("matplotlib")) and matplotlib.origin:
        files += Path(matplotlib.origin).parent.glob("mpl-data/fonts/ttf/DejaVuSans.ttf")

    def rank(file: Path) -> tuple[list[bool], int, Path]:
        return [not re.search(each, file.stem.lower()) for each in _PREFERRED], len(file.stem), file

    return sorted((f for f in files if not re.search(_PLACEHOLDERS, f.stem.lower())), key=rank)


@functools.lru_cache(maxsize=32)
def _open(file: Path | None, size: int) -> Font:
    from PIL import ImageFont

    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)


@functools.cache
def _warn_once() -> None:
    logger.warning(
        "No font here can draw some class names, so pictures show them without accents, or as "
        "their number from 0. Install a font for their script, such as fonts-noto-cjk."
    )
