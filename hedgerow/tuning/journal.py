"""Records the candidates of a tuning loop, so that a stopped command can go on."""

import contextlib
import dataclasses
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import pydantic

from hedgerow import versions
from hedgerow.errors import RunError, UserError, some
from hedgerow.io import files, locking
from hedgerow.tuning.clock import Clock

BEAT_SECONDS = 5.0

P = TypeVar("P")
"""A strategy's plan: all that decides one candidate."""
R = TypeVar("R")
"""What the strategy measures of a candidate."""


@dataclasses.dataclass(frozen=True)
class Candidate(Generic[P, R]):
    """A plan that was carried out."""

    number: int
    plan: P
    result: R
    seconds: float


@dataclasses.dataclass(frozen=True)
class Failure(Generic[P]):
    """A plan that could not be carried out."""

    number: int
    plan: P
    error: str
    seconds: float


class Journal(Generic[P, R]):
    """The attempts so far, in order. It is kept in memory until `open` gives it a file."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.attempts: list[Candidate[P, R] | Failure[P]] = []
        self.unfinished: P | None = None
        """The plan that is being carried out, or was when an earlier process stopped."""
        self._file: tuple[Path, dict[str, Any]] | None = None
        self._lock = threading.RLock()

    @property
    def candidates(self) -> list[Candidate[P, R]]:
        """The attempts that succeeded."""
        return [each for each in self.attempts if isinstance(each, Candidate)]

    def open(
        self, path: Path, kind: versions.Kind, request: dict[str, Any], plan: Any, result: Any
    ) -> dict[str, Any]:
        """Reads the file `path` if it exists, and from now on keeps it up to date.

        Args:
            path: The journal's file.
            kind: Its format.
            request: What must be the same for the stored candidates to still count.
            plan: The class of the plans.
            result: The class of the results.

        Returns:
            All that the file held.
        """
        self._file = path, kind.stamp({"request": request})
        if not path.exists():
            return {}
        attempts = pydantic.TypeAdapter(list[Candidate[plan, result] | Failure[plan]])
        try:
            stored = kind.upgrade(json.loads(path.read_bytes()), path)
            changed = [key for key, now in request.items() if stored["request"][key] != now]
            if not changed:
                self.attempts = attempts.validate_python(stored["candidates"])
                self.unfinished = pydantic.TypeAdapter(plan | None).validate_python(
                    stored["unfinished"]
                )
                self.clock.earlier_laps = sum(each.seconds for each in self.attempts)
                self.clock.lap_start -= stored["unfinished_seconds"]
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{path} is cut short or damaged. Remove {path.parent}, and run the same "
                "command to start anew. An export that is already in --output is whole."
            ) from None
        if changed and stored["candidates"]:
            raise UserError(
                f"{path.parent} holds candidates for another {some(changed)}. Give another "
                "--output, or remove that folder."
            )
        return stored

    def begin(self, plan: P) -> None:
        self.unfinished = plan
        self._write()

    def add(self, plan: P, result: R) -> Candidate[P, R]:
        with self._lock:
            self._append(done := Candidate(len(self.attempts), plan, result, self.clock.end_lap()))
        return done

    def add_failure(self, plan: P, error: str) -> None:
        with self._lock:
            self._append(Failure(len(self.attempts), plan, error, self.clock.end_lap()))

    @contextlib.contextmanager
    def keeping_time(self) -> Iterator[None]:
        """Stores the clock every few seconds, so that the time of a killed process still counts."""

        def beat() -> None:
            # A full disk is reported when a candidate is to be stored.
            with contextlib.suppress(RunError):
                self._write()

        try:
            with locking.heartbeat(beat, BEAT_SECONDS):
                yield
        finally:
            beat()

    def _append(self, attempt: Candidate[P, R] | Failure[P]) -> None:
        self.attempts.append(attempt)
        self.unfinished = None
        self._write()

    def _write(self) -> None:
        if self._file is None:
            return
        path, head = self._file
        with self._lock:
            state = {
                "candidates": self.attempts,
                "unfinished": self.unfinished,
                "unfinished_seconds": self.clock.lap_seconds,
            }
            files.write_json(path, head | pydantic.TypeAdapter(dict).dump_python(state))
