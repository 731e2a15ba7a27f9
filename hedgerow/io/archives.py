"""Unpacks a zip archive into the user's cache folder, within limits.

A run stores the archive's own path, and its files by their paths inside it. So the unpacked copy
may be deleted between commands: whatever it lacks is unpacked again.
"""

import contextlib
import hashlib
import logging
import os
import re
import secrets
import shutil
import stat
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO

from hedgerow.errors import UserError
from hedgerow.io import cache, storage

logger = logging.getLogger(__name__)

MAX_ENTRIES = 500_000
MAX_BYTES = 32 * 2**30
"""Of all the files, unpacked."""
MAX_RATIO = 100
"""Of the unpacked size to the archive's, once that is over `SMALL_BYTES`. Photos have about 1."""
SMALL_BYTES = 2**28
MAX_DEPTH = 64

_BY_HAND = "Unpack it yourself, and give its folder."
# zipfile bounds the memory that these take, and not that of bzip2 or LZMA.
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_ENCRYPTED, _UTF8 = 0x1, 0x800
_ZIP64_END = re.compile(rb"PK\x06\x06.{28}(.{8}).{16}.{0,64}PK\x06\x07", re.DOTALL)
_DAMAGED = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError


def unpacked(path: str) -> str:
    """Returns the folder with the files of the zip archive at `path`. Another path stays as it is.

    Raises:
        UserError: If the archive is damaged, is over a limit, or has an entry that would lie
            outside its folder. Only damage is found after anything has been written.
    """
    if not path.lower().endswith(".zip") or not (source := storage.locate(path)).is_file():
        return path
    try:
        with source.open("rb") as file:
            _check_limit(source, "entries", _stated_count(file), MAX_ENTRIES)
            with zipfile.ZipFile(file) as archive:
                return str(_unpack(source, archive))
    except _DAMAGED as error:
        raise UserError(
            f"{source} is not a whole zip archive: {error}. Download it again."
        ) from None
    except OSError as error:
        raise UserError(
            f"{source} cannot be unpacked into {cache.cache_folder()}: {error.strerror}. Set "
            "XDG_CACHE_HOME to a folder with room, or unpack it yourself and give its folder."
        ) from None


def _stated_count(file: IO[bytes]) -> int:
    """Reads a large archive's count of entries from its end, as listing millions takes minutes."""
    file.seek(max(file.seek(0, os.SEEK_END) - 2**17, 0))
    records = _ZIP64_END.findall(file.read())
    return struct.unpack("<Q", records[-1])[0] if records else 0


def _unpack(source: Path, archive: zipfile.ZipFile) -> Path:
    entries = _checked_files(source, archive.infolist())
    listing = sorted((name, entry.CRC, entry.file_size) for name, entry in entries.items())
    home = (
        cache.cache_folder() / "archives" / hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]
    )
    # Under the archive's name, which messages show, and which may be a split's.
    folder = home / source.name
    missing = {folder / n: e for n, e in entries.items() if _size(folder / n) != e.file_size}
    if not missing:
        return folder
    logger.info("Unpacking %s into %s. To change its files, unpack it yourself.", source, folder)
    # Each file appears whole, so processes that unpack one archive need no lock.
    draft = home / f".{secrets.token_hex(8)}"
    try:
        for target, entry in missing.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as packed, draft.open("wb") as plain:
                shutil.copyfileobj(packed, plain)
            # An edit of the copy would be lost.
            draft.chmod(draft.stat().st_mode & 0o444)
            draft.replace(target)
    except (OSError, *_DAMAGED):
        shutil.rmtree(home, ignore_errors=True)
        raise
    return folder


def _checked_files(source: Path, listed: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """Returns the archive's files by their paths, or raises if any of them is refused."""
    _check_limit(source, "entries", len(listed), MAX_ENTRIES)
    by_ratio = max(MAX_RATIO * source.stat().st_size, SMALL_BYTES)
    total = sum(entry.file_size for entry in listed)
    _check_limit(source, "bytes when it is unpacked", total, min(MAX_BYTES, by_ratio))
    files: dict[str, zipfile.ZipInfo] = {}
    for entry in listed:
        name = _name(entry)
        if name.endswith("/"):
            continue
        if fault := _fault(name, entry):
            raise UserError(f"{source}: the entry {name!r:.200} {fault}. {_BY_HAND}")
        if files.setdefault(os.path.normpath(name), entry).CRC != entry.CRC:
            raise UserError(f"{source} has two different files called {name!r}. Pack it again.")
    if not files:
        raise UserError(f"{source} holds no files. Download it again.")
    return files


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    # macOS writes UTF-8 without saying so, and PowerShell writes backslashes.
    if not entry.flag_bits & _UTF8:
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _fault(name: str, entry: zipfile.ZipInfo) -> str | None:
    parts = name.split("/")
    if ".." in parts or re.match(r"/|[a-zA-Z]:/", name) or os.path.normpath(name) == ".":
        return "would lie outside the archive's folder"
    if len(parts) > MAX_DEPTH:
        return f"is over the limit of {MAX_DEPTH} nested folders"
    if stat.S_ISLNK(entry.external_attr >> 16):
        return "is a link"
    if entry.flag_bits & _ENCRYPTED:
        return "needs a password"
    return None if entry.compress_type in _METHODS else "is packed by another method than Deflate"


def _check_limit(source: Path, unit: str, count: int, limit: int) -> None:
    if count > limit:
        raise UserError(f"{source} has {count:,} {unit}, over the limit of {limit:,}. {_BY_HAND}")


def _size(file: Path) -> int | None:
    try:
        return file.stat().st_size
    except OSError:
        return None
