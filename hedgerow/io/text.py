"""Turns the bytes of a user's text file into text. No other module decodes such files."""

import functools
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from hedgerow.errors import UserError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

logger = logging.getLogger(__name__)

# Latin-1 fits any bytes, so it is what remains for a file that is in none of the others.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_OPENING_BYTES = 2**20


def decode(content: bytes, source: object) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32 with a byte-order mark, or else Windows-1252.

    Args:
        content: The whole file. A part could end inside a character.
        source: The file's name, for messages.

    Raises:
        UserError: If the file is binary, or in another encoding.
    """
    match = _match(content)
    text = str(match)
    # A NUL at the start is binary data, or UTF-16 with no byte-order mark.
    if match.encoding == "latin_1" or "\0" in text[:2]:
        raise UserError(f"{source} is not text in an encoding that can be read. Save it as UTF-8.")
    if match.encoding == "cp1252":
        _warn_of_code_page(str(source))
    return text


def preview(content: bytes) -> str:
    """Decodes a file only to tell its format. Unlike `decode`, it never refuses or warns."""
    return str(_match(content))


def opening(path: Path) -> str:
    """Returns a file's start, to find ASCII keys in. It is empty if the file cannot be read."""
    try:
        with path.open("rb") as file:
            start = file.read(_OPENING_BYTES)
    except OSError:
        return ""
    # UTF-16 and UTF-32 pad each ASCII character with NULs.
    return start.replace(b"\0", b"").decode(errors="ignore").lstrip("\ufeff \t\r\n")


def _match(content: bytes) -> "CharsetMatch":
    import charset_normalizer  # Not at the top, since a server that only predicts may lack it.

    # With no chunk to sample, the first encoding that fits every byte wins. Judging by the look of
    # the text would misread short files, valid UTF-8 among them.
    return charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )[0]


@functools.cache
def _warn_of_code_page(source: str) -> None:
    # Other code pages, such as the Cyrillic one, cannot be told from this one.
    logger.warning(
        "%s is not UTF-8, so it is read as Windows-1252 (Western European). If names from it look "
        "wrong, save it as UTF-8.",
        source,
    )
