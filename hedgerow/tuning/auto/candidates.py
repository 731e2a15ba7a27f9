"""Trains and exports what a plan asks for."""

import functools
import logging
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hedgerow.export import formats
from hedgerow.inference.runtimes import timing
from hedgerow.inference.runtimes.runtime import INPUT
from hedgerow.running.train import run as run_experiment
from hedgerow.runs.directory import RunDirectory
from hedgerow.shipping import export_check
from hedgerow.shipping.export import export
from hedgerow.training.loop import Pause, Progress
from hedgerow.tuning.auto import policy
from hedgerow.tuning.auto.journal import Journal, design_of
from hedgerow.tuning.auto.policy import Pace
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.journal import Row

logger = logging.getLogger(__name__)

_NEAR, _FURTHER_TIMINGS = 1.1, 4


def make(
    plan: Row, starter: Starter, journal: Journal, on_progress: Callable[[Progress], None] | None
) -> Row:
    """The plan's int8 file, or its float file if that measures better and fits too."""
    plan = plan | {"steps": _train(plan, starter, journal, on_progress)}
    row = _exported(plan, "int8", journal)
    if _is_float_better(row, starter.counts["validation"]):
        figures = row["drop"], row["latency_ms"], row["float32_latency_ms"]
        logger.info("int8 loses %.1f points, in %.3g ms against %.3g. float32 is tried.", *figures)
        in_float = _exported(plan, "float32", journal)
        return in_float if journal.fits(in_float) else row
    return row


def _is_float_better(int8: Row, examples: int) -> bool:
    """A faster file may lose a point, which is within noise. Any other may lose none."""
    is_faster = int8["latency_ms"] < int8["float32_latency_ms"]
    return int8["drop"] > (export_check.usual_limit(examples, 1.0) if is_faster else 0)


def _train(
    plan: Row, starter: Starter, journal: Journal, on_progress: Callable[[Progress], None] | None
) -> int:
    """Returns the steps taken, which are fewer than planned if the machine has slowed down."""
    run, pace = RunDirectory(journal.folder / plan["run"]), Pace(**plan["pace"])
    if run.checkpoints.steps():
        config = run.config()
    else:
        config = starter.config_of(design_of(plan), plan["teacher"])
        config.trainer.train_steps = plan["steps"]

    def keep_to_the_budget(progress: Progress) -> None:
        if on_progress is not None:
            on_progress(progress)
        if policy.ends_early(pace, progress.step / progress.total, journal.seconds_left):
            raise Pause

    teacher = f", taught by {plan['teacher']}" if plan["teacher"] else ""
    logger.info("Training %s for %s steps%s.", design_of(plan), f"{plan['steps']:,}", teacher)
    try:
        return run_experiment(config, run.path, "train", on_progress=keep_to_the_budget)["step"]
    except Pause:
        step = max(run.checkpoints.steps())
        logger.info("The time is up, so the run ends at step %s.", f"{step:,}")
        # The stored config has the planned schedule in steps, so it still repeats the run.
        config = run.config()
        config.trainer.train_steps = step
        return run_experiment(config, run.path, "train")["step"]


def _exported(plan: Row, precision: str, journal: Journal) -> Row:
    row, options = plan | {"precision": precision}, journal.options.export(precision)
    folder = journal.export_of(row)
    report = export(journal.folder / plan["run"], folder, options)
    latencies, metric = [report["latency_ms"]], report["main_metric"]
    # Near the limit, neither one busy second nor one lucky one should decide.
    if not journal.options.is_fast_enough(_NEAR * latencies[0]):
        latencies += [_latency_ms(folder, options.format) for _ in range(_FURTHER_TIMINGS)]
    return row | {
        "latency_ms": statistics.median(latencies),
        "bytes": report["bytes"],
        "score": report["validation"][metric],
        "drop": report["drop"],
        "max_drop": export_check.usual_limit(report["validation"]["examples"]),
        "float32_latency_ms": report.get("float32_latency_ms"),
    }


def _latency_ms(folder: Path, format_name: str) -> float:
    file_format = formats.get(format_name)
    runtime = file_format.load(folder / file_format.file, 1)
    with np.load(folder / "samples" / "0.npz") as sample:
        return timing.latencies([functools.partial(runtime.invoke, sample[INPUT])])[0].median_ms
