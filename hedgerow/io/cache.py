"""Keeps results that are slow to compute between runs, in the user's cache folder."""

import contextlib
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

logger = logging.getLogger(__name__)

MAX_BYTES = 4 * 2**30
_WAIT_SECONDS = 60


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "hedgerow"


class DiskCache:
    """A key-value store of bytes in one SQLite file, which drops its oldest entries when full.

    A write is whole or absent, and each entry has a checksum, since SQLite keeps none. So a cache
    that is damaged or cannot be used only costs time.

    Args:
        name: Of the file. It should hold the version of what is stored.
    """

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"
        self._warned = False

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Returns the entries that exist for `keys` and are undamaged."""
        found: dict[bytes, bytes] = {}
        with self._warning_on_failure(), self._opened() as database:
            for key in keys:
                rows = database.execute("SELECT value, checksum FROM kept WHERE key = ?", [key])
                for value, checksum in rows:
                    if isinstance(value, bytes) and checksum == _checksum(key, value):
                        found[key] = value
        return found

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Stores the entries, in place of any with the same keys."""
        rows = ((key, value, _checksum(key, value)) for key, value in entries.items())
        with self._warning_on_failure(), self._opened() as database:
            database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", rows)
            while _used_bytes(database) > MAX_BYTES and _drop_oldest(database):
                pass

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(self.path, _WAIT_SECONDS)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS kept (key BLOB UNIQUE, value BLOB, checksum INTEGER)"
            )
            yield database

    @contextlib.contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        # SQLite quotes a damaged schema in its message, which then may not be text.
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            if not self._warned:
                logger.warning(
                    "The cache %s cannot be used (%s), so its work is done anew. Delete it, or "
                    "set XDG_CACHE_HOME to a folder with room.",
                    self.path,
                    error,
                )
            self._warned = True


def _checksum(key: bytes, value: bytes) -> int:
    # Of the key too, since a damaged index may lead to another entry.
    return zlib.crc32(value, zlib.crc32(key))


def _used_bytes(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def _drop_oldest(database: sqlite3.Connection) -> int:
    return database.execute("DELETE FROM kept WHERE rowid = (SELECT min(rowid) FROM kept)").rowcount
