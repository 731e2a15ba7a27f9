"""Tries candidates until the time is spent, and keeps the best so far in the output folder."""

import dataclasses
import logging
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs.compress import CompressOptions
from hedgerow.distributed import strategies
from hedgerow.errors import RunError, UserError
from hedgerow.export import directory
from hedgerow.io import locking
from hedgerow.runs import opening, weights
from hedgerow.runs.directory import RunDirectory
from hedgerow.training.loop import Progress
from hedgerow.workflows import predictors, resolving
from hedgerow.workflows.compress import measuring, policy
from hedgerow.workflows.compress.budget import Budget
from hedgerow.workflows.compress.candidates import Candidates
from hedgerow.workflows.compress.journal import Journal
from hedgerow.workflows.compress.policy import Plan

logger = logging.getLogger(__name__)


def compress(
    model_dir: Path,
    output: Path,
    options: CompressOptions,
    overrides: Sequence[str] = (),
    on_progress: Callable[[Progress], None] | None = None,
    started: float | None = None,
) -> dict[str, Any]:
    """Returns the winner's `report.json`. The budget counts from `started`, a monotonic time."""
    started = started or time.monotonic()
    run = RunDirectory.finished(model_dir)
    config, prefix = run.config(overrides), run.find_checkpoint()[1]
    directory.check_replaceable(output, run.path)
    if config.runtime.distribution_strategy in ("multi_worker_mirrored", "tpu"):
        config.runtime.distribution_strategy = "mirrored"
    strategies.prepare_devices(config.runtime)
    task = resolving.as_image_task(resolving.task_of(config))
    if not task.has_data(config.task.validation_data):
        raise UserError(
            "candidates are chosen on validation data, and this run has none. Pass "
            "--params_override=task.validation_data.input_path=PATH."
        )
    request = dataclasses.asdict(options) | {
        "model": weights.sha256(opening.load_model(task, prefix)),
        "params_override": list(overrides),
    }
    del request["budget_minutes"]
    folder = _workplace(output.resolve())
    with locking.claimed(folder):
        journal = Journal(folder, request)
        spent = sum(row["seconds"] for row in journal.rows)
        budget = Budget(
            started + 60 * options.budget_minutes - spent, journal.rows, options.max_drop
        )
        candidates = Candidates(config, run, options, overrides, journal, budget, on_progress)
        _search(candidates, output, started)
        winner = policy.best(journal.outcomes())
        return journal.publish(winner, output, _test_figures(journal, winner))


def _workplace(output: Path) -> Path:
    """Beside the output, unless that is not ours to write in, as around a mount or `.`."""
    beside, inside = output.with_name(f"{output.name}.candidates"), output / directory.CANDIDATES
    parent = output.parent
    is_closed = parent.exists() and not (
        os.access(parent, os.W_OK) and parent.stat().st_mode & 0o222
    )
    must_stay_inside = inside.exists() or is_closed or output == Path.cwd()
    return inside if must_stay_inside and not beside.exists() else beside


def _search(candidates: Candidates, output: Path, since: float) -> None:
    journal, rows = candidates.journal, candidates.journal.rows
    if rows:
        logger.info("Going on after %d finished candidates.", len(rows))
    while plan := _next_plan(candidates):
        try:
            row = candidates.make(plan)
        except (RunError, UserError) as error:
            if len(rows) < 2 or isinstance(error, measuring.TimingError):
                raise
            logger.warning("The search ends here, since candidate %d failed: %s", len(rows), error)
            break
        row["seconds"], since = round(time.monotonic() - since, 1), time.monotonic()
        journal.add(row)
        journal.publish(winner := policy.best(journal.outcomes()), output, {})
        logger.info(
            "Candidate %d (%s) %s: %.3g ms, %s bytes, a drop of %.2f. The best so far is %d, "
            "at %.3g ms. %.1f minutes are left.",
            *(row["number"], plan.form, "passed" if row["passed"] else "missed"),
            *(row["latency_ms"], f"{row['bytes']:,}", row["drop"]),
            *(winner, rows[winner]["latency_ms"], max(candidates.budget.deadline - since, 0) / 60),
        )


def _next_plan(candidates: Candidates) -> Plan | None:
    rows, budget = candidates.journal.rows, candidates.budget
    if candidates.are_private and not candidates.options.calibration_data and rows:
        logger.warning("This run is private, so int8 needs public --calibration_data.")
        return None
    if not budget.allows_export():
        return None
    may_train = budget.allows_training() and not candidates.are_private
    plan = policy.next_plan(candidates.journal.outcomes(), may_train)
    if (
        plan is None
        or plan.cost_reduction == 1
        or any(r["cost_reduction"] == plan.cost_reduction for r in rows)
    ):
        return plan
    cut = candidates.cut_at(plan.cost_reduction)
    # The model may be as small as it gets, or too coarse for so small a move.
    is_new = all([list(cut.size), cut.ratios] != row["cut"] for row in rows)
    return plan if is_new else None


def _test_figures(journal: Journal, winner: int) -> dict[str, Any]:
    """Scored once the choice is made, so that it cannot sway it."""
    figures: dict[str, Any] = {}
    for name, number in (("baseline_test", 0), ("test", winner)):
        config, predictor = predictors.open_model(journal.export_of(number))
        if predictor.task.has_data(config.task.test_data):
            known = figures.get("baseline_test") if not winner else None
            figures[name] = known or predictor.score(config.task.test_data)
    return figures
