"""Tokens that stand for local paths in the files that a user passes on.

A token is a hash with a secret key, so no guess at its path can be checked. The key, and a file
with each token's path, lie in this user's cache folder.
"""

import hmac
import logging
import os
import re
import secrets
from pathlib import Path

from hedgerow.io import cache, files
from hedgerow.io.storage import HIDDEN

logger = logging.getLogger(__name__)

# A path's ending says what kind of weights it holds, which a config needs even without the file.
_ENDING = re.compile(r"\.(keras|h5|hdf5|onnx|safetensors)$")
_TOKEN = re.compile(rf"{HIDDEN}([0-9a-f]{{16}})(\.\w+)?")
_PATH_IN_TEXT = re.compile(r"(?<![\w.])(~|[a-z]+:/)?/[^\s/]+/\S*")


def hide(path: str) -> str:
    """Returns the token for `path`, which is the same each time."""
    folder, content = _folder(), os.fsencode(path)
    try:
        key = _stored(folder / "key", secrets.token_bytes(32))
        name = hmac.new(key, content, "sha256").hexdigest()[:16]
        _stored(folder / name, content)
    except OSError as error:
        logger.warning(
            "%s: %s. So the export will not find %s again.", folder, error.strerror, path
        )
        name = secrets.token_hex(8)
    ending = _ENDING.search(path)
    return HIDDEN + name + (ending[0] if ending else "")


def reveal(text: str) -> str:
    """Returns the path that a token stands for. Other text, and an unknown token, stay as it is."""
    if not (token := _TOKEN.fullmatch(text)):
        return text
    try:
        return os.fsdecode((_folder() / token[1]).read_bytes())
    except OSError:
        return text


def erase(message: str) -> str:
    """Returns a message with each absolute path in it replaced by `PATH`."""
    return _PATH_IN_TEXT.sub("PATH", message)


def _folder() -> Path:
    return cache.cache_folder() / "paths"


def _stored(file: Path, content: bytes) -> bytes:
    """Returns what `file` holds, having written `content` there if it did not exist."""
    if not file.exists():
        with files.replacing(file) as draft:
            draft.write_bytes(content)
    return file.read_bytes()
