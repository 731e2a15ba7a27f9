"""Trains candidates until the time is spent, and keeps the best so far in the output folder."""

import contextlib
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hedgerow.configs.auto import AutoOptions
from hedgerow.errors import RunError, UserError
from hedgerow.export import directory
from hedgerow.io import locking, storage
from hedgerow.training.loop import Progress
from hedgerow.tuning.auto import account, candidates
from hedgerow.tuning.auto.journal import Journal, design_of
from hedgerow.tuning.auto.planning import Planner
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.auto.survey import Survey
from hedgerow.tuning.journal import Row

logger = logging.getLogger(__name__)


def auto(
    options: AutoOptions,
    output: Path,
    started: float,
    on_progress: Callable[[Progress], None] | None = None,
) -> dict[str, Any]:
    """Returns the winner's `report.json`. The budget counts from `started`, a monotonic time."""
    _check_output(output, options)
    starter = Starter(options, output.resolve() / directory.RUNS)
    with _workplace(output) as folder:
        journal = Journal(folder, starter, started)
        starter.store_split()
        planner = Planner(starter, journal, Survey(starter, journal))
        if journal.rows:
            logger.info("Going on after %d finished candidates.", len(journal.rows))
        with journal.keeping_time():
            while plan := journal.unfinished or planner.next_plan():
                journal.begin(plan)
                if best := journal.best():
                    account.publish(journal, best, output)
                journal.add(row := _attempt(plan, starter, journal, on_progress))
                _tell(row, journal)
            winner = journal.best()
            assert winner is not None
            if winner["drop"] > winner["max_drop"]:
                logger.warning("int8 loses %.1f points, and float32 does not fit.", winner["drop"])
            return account.publish_with_page(journal, winner, output)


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
def _workplace(output: Path) -> Iterator[Path]:
    """The folder of the runs. A refusal that comes before any training leaves nothing behind."""
    folder, is_new = output.resolve() / directory.RUNS, not output.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / directory.RUNS_MARK).touch()
    except OSError as error:
        raise UserError(f"{output}: {error.strerror}. Give another --output.") from None
    with locking.claimed(folder, "--output"):
        try:
            yield folder
        except UserError:
            if not any(map(Path.is_dir, folder.iterdir())):
                shutil.rmtree(folder)
                if is_new:
                    os.rmdir(output)
            raise


def _attempt(
    plan: Row, starter: Starter, journal: Journal, on_progress: Callable[[Progress], None] | None
) -> Row:
    try:
        return candidates.make(plan, starter, journal, on_progress)
    except (RunError, UserError) as error:
        if journal.best() is None:
            raise
        return plan | {"error": str(error)}


def _tell(row: Row, journal: Journal) -> None:
    if "error" in row:
        logger.warning("%s failed: %s", design_of(row), row["error"])
        return
    logger.info(
        "Its %s file scores %.4f, in %.3g ms and %.2f MB%s. %.1f minutes are left.",
        *(row["precision"], row["score"], row["latency_ms"], row["bytes"] / 1e6),
        "" if journal.fits(row) else ", which is beyond the limits",
        max(journal.seconds_left, 0) / 60,
    )
