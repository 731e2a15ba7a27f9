"""Reads scattered pieces of a bucket's files without a request for each."""

import collections
import functools
import threading
from typing import IO

from hedgerow.io import storage

BLOCK_BYTES = 2**22
# Room for the stretch of records that training shuffles together, at ImageNet's size of image.
_MOST_BLOCKS = 384
_MOST_OPEN = 64


class BlockReader:
    """Reads byte ranges of files, and caches a bucket's in blocks. Threads may share one."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
        self._file = functools.lru_cache(_MOST_OPEN)(_open)
        self._block = functools.lru_cache(_MOST_BLOCKS)(self._fetch)

    def read(self, path: str, offset: int, length: int) -> bytes:
        if "://" not in path:
            # The operating system keeps a local file's blocks.
            with open(path, "rb") as file:
                file.seek(offset)
                return file.read(length)
        end, pieces = offset + length, []
        with self._locks[path]:
            for start in range(offset - offset % BLOCK_BYTES, end, BLOCK_BYTES):
                pieces.append(self._block(path, start)[max(offset - start, 0) : end - start])
        return b"".join(pieces)

    def _fetch(self, path: str, start: int) -> bytes:
        file = self._file(path)
        file.seek(start)
        return file.read(BLOCK_BYTES)


def _open(path: str) -> IO[bytes]:
    return storage.locate(path).open("rb")
