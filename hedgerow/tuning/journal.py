"""What a command with a time budget has done and how long that took, so that it can go on."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hedgerow import versions
from hedgerow.errors import RunError, UserError, some
from hedgerow.io import files

BEAT_SECONDS = 5.0

Row = dict[str, Any]


class Journal:
    """A row for each finished candidate, kept in the file `path`.

    `request` is what must stay the same for the candidates to still count. `started` is the
    monotonic time at which this process began.
    """

    def __init__(
        self, path: Path, kind: versions.Kind, request: dict[str, Any], started: float
    ) -> None:
        self.folder, self.request = path.parent, request
        self.rows: list[Row] = []
        self.unfinished: Row | None = None
        """The plan of the candidate that is being made."""
        self._path, self._kind = path, kind
        self._since, self._writing = started, threading.RLock()
        if self._path.exists():
            self._read()

    @property
    def seconds(self) -> float:
        """Spent so far, by all the processes that have worked on it."""
        return sum(row["seconds"] for row in self.rows) + time.monotonic() - self._since

    @contextlib.contextmanager
    def keeping_time(self) -> Iterator[None]:
        """Stores the time as it passes, since a process that is killed has no last word."""
        ended = threading.Event()

        def beat() -> None:
            is_last = False
            while not is_last:
                is_last = ended.wait(BEAT_SECONDS)
                # A full disk is reported when a candidate is to be stored.
                with contextlib.suppress(RunError):
                    self._write()

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        finally:
            ended.set()
            heart.join()

    def begin(self, unfinished: Row) -> None:
        self.unfinished = unfinished
        self._write()

    def add(self, row: Row) -> None:
        with self._writing:
            self._since, began = time.monotonic(), self._since
            self.rows.append(row | {"seconds": round(self._since - began, 1)})
            self.unfinished = None
            self._write()

    def _check(self, stored: Row) -> None:
        """Raises `KeyError` or `TypeError` if a stored row lacks what is needed of it."""

    def _read(self) -> None:
        try:
            stored = self._kind.upgrade(json.loads(self._path.read_bytes()), self._path)
            changed = [key for key, now in self.request.items() if stored["request"][key] != now]
            if not changed:
                self.rows, self.unfinished = stored["candidates"], stored["unfinished"]
                self._since -= stored["unfinished_seconds"]
                self._check(stored)
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{self._path} is cut short or damaged. Remove {self.folder}, and run the same "
                "command to start anew. An export that is already in --output is whole."
            ) from None
        if changed and stored["candidates"]:
            raise UserError(
                f"{self.folder} holds candidates for another {some(changed)}. Give another "
                "--output, or remove that folder."
            )

    def _write(self) -> None:
        with self._writing:
            stored = {
                "request": self.request,
                "candidates": self.rows,
                "unfinished": self.unfinished,
                "unfinished_seconds": time.monotonic() - self._since,
            }
            files.write_json(self._path, self._kind.stamp(stored))
