"""Keeps a second trainer out of a run's folder, without letting a dead one block it."""

import contextlib
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from hedgerow.errors import RunError, UserError
from hedgerow.io.storage import BucketPath

logger = logging.getLogger(__name__)

BEAT_SECONDS = 5.0
_BEATS_TO_WAIT = 3


@contextlib.contextmanager
def claimed(folder: Path, flag: str = "--model_dir") -> Iterator[None]:
    """Locks `folder` for the block, or raises `UserError` if another process holds it.

    `flag` is the one by which the user would choose another folder.
    """
    path = folder / ".lock"
    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if isinstance(path, BucketPath):
                held.enter_context(_lease(path))
            else:
                # The lock is the system's, so it ends with its process.
                held.enter_context(filelock.FileLock(path).acquire(blocking=False))
        except filelock.Timeout:
            raise UserError(
                f"another process is training in {folder}. Stop it, or use another {flag}."
            ) from None
        except OSError as error:
            raise UserError(f"{folder}: {error.strerror}. Use another {flag}.") from None
        yield


@contextlib.contextmanager
def _lease(path: Path) -> Iterator[None]:
    """Locks a bucket's folder by a file that the holder keeps changing. No clocks need agree."""

    holder = secrets.token_hex(16)

    def read() -> str:
        return path.read_text() if path.exists() else ""

    def write() -> str:
        draft = path.with_name(f".lock.{(token := holder + secrets.token_hex(16))}")
        draft.write_text(token)
        draft.replace(path)
        return token

    if seen := read():
        logger.info("Waiting to see whether the trainer that left %s is alive.", path)
        time.sleep(_BEATS_TO_WAIT * BEAT_SECONDS)
        if read() not in (seen, ""):
            raise filelock.Timeout(str(path))
    mine = write()
    # Of two that start together, the later one to write goes on.
    time.sleep(BEAT_SECONDS / 5)
    if read() != mine:
        raise filelock.Timeout(str(path))

    def renew() -> None:
        with contextlib.suppress(RunError, OSError):
            if read()[: len(holder)] not in (holder, ""):
                # This process stalled for so long that it was taken for dead. It must not save.
                logger.error("another trainer has taken over %s.", path.parent)
                os._exit(1)
            write()

    try:
        with heartbeat(renew, BEAT_SECONDS):
            yield
    finally:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def heartbeat(beat: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `beat` every `seconds`, in a thread of its own, while the block runs."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            beat()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
