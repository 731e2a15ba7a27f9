"""Checks what `auto` is given, and runs the tuning loop on it."""

import contextlib
import logging
import logging.handlers
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs.auto import AutoOptions
from hedgerow.errors import UserError
from hedgerow.events import Callback, Progress
from hedgerow.export import directory
from hedgerow.io import locking, storage
from hedgerow.tuning import loop
from hedgerow.tuning.auto import same_data, summary
from hedgerow.tuning.auto.journal import Journal
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.auto.strategy import Auto
from hedgerow.tuning.auto.training import Training


def auto(
    options: AutoOptions,
    output: Path,
    started: float,
    on_progress: Callable[[Progress], None] | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Returns the winner's `report.json`. The budget counts from `started`, a monotonic time."""
    _check_output(output, options)
    with _collecting_warnings() as warnings:
        starter = Starter(options, output.resolve() / directory.RUNS)
    with _workplace(output):
        journal = Journal(starter, started)
        same_data.store_split(starter.config.task, starter.task.data, starter.folder)
        training = Training(starter, journal, on_progress, callbacks)
        publisher = summary.Publisher(starter, journal, output, warnings)
        winner = loop.run(Auto(starter, journal, training, publisher.so_far))
        with journal.keeping_time():
            return publisher.finish(winner)


def _check_output(output: Path, options: AutoOptions) -> None:
    if options.start_from and output.resolve() == storage.locate(options.start_from).resolve():
        raise UserError(f"{output} is the model to start from, and stays. Give a new --output.")
    for flag, path in (
        *(("--data", p) for p in options.data),
        ("--unlabelled", options.unlabelled),
    ):
        if path and output.resolve().is_relative_to(storage.locate(path).resolve()):
            raise UserError(f"{output} lies in {flag}, and would be read. Give another --output.")
    directory.check_replaceable(output)
    if (report := directory.read_report(output)) and "auto" not in report:
        raise UserError(f"{output} holds another command's export. Give a new --output.")


@contextlib.contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Yields a list, which afterwards holds the warnings that the block has logged."""
    handler, texts = logging.handlers.BufferingHandler(sys.maxsize), list[str]()
    handler.setLevel(logging.WARNING)
    logging.getLogger("hedgerow").addHandler(handler)
    try:
        yield texts
    finally:
        logging.getLogger("hedgerow").removeHandler(handler)
        texts += dict.fromkeys(record.getMessage() for record in handler.buffer)


@contextlib.contextmanager
def _workplace(output: Path) -> Iterator[None]:
    """Makes and claims the folder of the runs. A refusal before any training removes it again."""
    folder, is_new = output.resolve() / directory.RUNS, not output.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / directory.RUNS_MARK).touch()
    except OSError as error:
        raise UserError(f"{output}: {error.strerror}. Give another --output.") from None
    with locking.claimed(folder, "--output"):
        try:
            yield
        except UserError:
            if not any(map(Path.is_dir, folder.iterdir())):
                shutil.rmtree(folder)
                if is_new:
                    os.rmdir(output)
            raise
