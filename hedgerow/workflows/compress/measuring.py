"""A candidate's latency, and its drop with an interval."""

import functools
import math
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from hedgerow.configs.compress import CompressOptions
from hedgerow.core import scorer
from hedgerow.errors import RunError
from hedgerow.export import formats
from hedgerow.inference.runtimes import timing
from hedgerow.workflows import predictors

_FOLDS = 20
_COMMAND_SECONDS = 600


class TimingError(RunError):
    """`--latency_command` failed, so no other candidate could be timed either."""


def scores_without_each_fold(export: Path) -> list[float]:
    """The file's main metric on the validation data, with each twentieth of it left out in turn."""
    config, predictor = predictors.open_model(export)
    task, params = predictor.task, config.task.validation_data
    feed = task.evaluation_feed(params)
    folds = [task.build_scorer(params) for _ in range(min(_FOLDS, len(feed.dataset.records)))]
    for step in range(feed.steps):
        batch = feed.batch(step)
        rows = np.flatnonzero(batch["weight"])
        indices = batch["index"][rows]
        predictions = predictor.run(batch["image"][rows]) if len(rows) else {}
        for number, fold in enumerate(folds):
            assert fold is not None
            scorer.add_batch(fold, indices, indices % len(folds) == number, predictions)
    tables = [fold.rows() for fold in folds if fold]
    return [
        fold.result(np.concatenate(tables[:number] + tables[number + 1 :]))[task.main_metric]
        for number, fold in enumerate(folds)
        if fold and len(folds) > 1
    ]


def error_and_reach(baseline: Sequence[float], candidate: Sequence[float]) -> tuple[float, float]:
    """The drop's standard error in points, by the jackknife, and half its 95% interval.

    Both models leave out the same images, so what makes an image hard for both cancels.
    """
    drops = 100 * np.subtract(baseline, candidate)
    if len(drops) < 2:
        return 100.0, 100.0
    error = math.sqrt((len(drops) - 1) * drops.var())
    return error, error * float(stats.t.ppf(0.975, len(drops) - 1))


def latency_ms(
    export: Path, baseline: Path, baseline_ms: float | None, options: CompressOptions
) -> float:
    """Here, files are timed in turn with the baseline, so that a busy minute misleads nobody."""
    file_format = formats.get(options.format)
    if options.latency_command:
        return _on_device(options.command(str((export / file_format.file).absolute())))
    runtimes = [file_format.load(path / file_format.file, 1) for path in (export, baseline)]
    shapes = ([side or 1 for side in runtime.shape] for runtime in runtimes)
    calls = [
        functools.partial(runtime.invoke, np.full(shape, 128, runtime.dtype))
        for runtime, shape in zip(runtimes, shapes, strict=True)
    ]
    own, beside = (latency.median_ms for latency in timing.latencies(calls))
    return own * (baseline_ms or beside) / beside


def _on_device(words: list[str]) -> float:
    try:
        run = subprocess.run(
            words,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
            stdin=subprocess.DEVNULL,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TimingError(f"--latency_command could not be run: {error}.") from None
    try:
        milliseconds = float(run.stdout.strip().splitlines()[-1].removesuffix("ms"))
    except (IndexError, ValueError):
        milliseconds = math.nan
    printed = (run.stdout + run.stderr).strip()[-2000:]
    if run.returncode or not 0 < milliseconds < math.inf:
        raise TimingError(
            f"--latency_command must exit with 0 and print milliseconds as its last line. It "
            f"exited with {run.returncode}, and printed:\n{printed}"
        )
    return milliseconds
