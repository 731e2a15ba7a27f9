"""Tries candidates until the time is spent, and keeps the best so far in the output folder."""

import dataclasses
import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs.compress import CompressOptions
from hedgerow.configs.export import ExportOptions
from hedgerow.data import unlabelled
from hedgerow.data.records import Record
from hedgerow.distributed import strategies
from hedgerow.errors import RunError, UserError
from hedgerow.evaluation import predictors
from hedgerow.evaluation.evidence import Evidence
from hedgerow.export import directory
from hedgerow.graph import cost
from hedgerow.io import locking
from hedgerow.privacy import ledger
from hedgerow.runs import opening, weights
from hedgerow.runs.directory import RunDirectory
from hedgerow.shipping.export_images import ExportImages
from hedgerow.tasks import resolving
from hedgerow.tasks.image_task import ImageTask
from hedgerow.teaching import answers
from hedgerow.training.loop import Progress
from hedgerow.tuning.compress import account, policy
from hedgerow.tuning.compress.budget import Budget
from hedgerow.tuning.compress.candidates import Candidates
from hedgerow.tuning.compress.journal import Journal, plan_of
from hedgerow.tuning.compress.policy import Plan
from hedgerow.tuning.compress.training import Training
from hedgerow.tuning.journal import Row

logger = logging.getLogger(__name__)

_FAILURES_IN_A_ROW = 3
# Beyond these, what is left in doubt is what only labels can tell.
_MOST_UNLABELLED = 5000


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
    run = RunDirectory.of_model(model_dir)
    config, prefix = run.config(overrides), run.find_checkpoint()[1]
    directory.check_replaceable(output, model_dir)
    if config.runtime.distribution_strategy in ("multi_worker_mirrored", "tpu"):
        config.runtime.distribution_strategy = "mirrored"
    strategies.prepare_devices(config.runtime)
    task = resolving.as_image_task(resolving.task_of(config))
    is_private = bool(ledger.report(prefix))
    _check_data(task, options, is_private)
    further = _further_images(task, options.unlabelled) if options.unlabelled else []
    sha256, macs = _describe(task, prefix)
    request = dataclasses.asdict(options) | {"model": sha256, "params_override": list(overrides)}
    del request["budget_minutes"], request["max_drop"]
    folder = _workplace(output.resolve())
    with locking.claimed(folder, "--output"):
        journal = Journal(folder, request, options.max_drop, started)
        deadline = time.monotonic() + 60 * options.budget_minutes - journal.seconds
        budget = Budget(deadline, journal.rows, options.max_drop)
        training = Training(config, run, macs, options, journal, budget, on_progress)
        evidence = Evidence(journal.export_of(0), further)
        candidates = Candidates(options, overrides, journal, training, evidence)
        with journal.keeping_time(), answers.shared():
            _Search(candidates, journal, budget, is_private).run(output)
        return account.publish(journal, output, _test_figures(journal))


def _check_data(task: ImageTask, options: CompressOptions, is_private: bool) -> None:
    """Refuses what would otherwise show only as one failed candidate after another."""
    if not task.has_data(task.config.validation_data):
        raise UserError(
            "candidates are chosen on validation data, and this run has none. Pass "
            "--params_override=task.validation_data.input_path=PATH."
        )
    if folder := options.calibration_data:
        int8 = ExportOptions(format=options.format, precision="int8", calibration_data=folder)
        ExportImages(task, int8, is_private)


def _further_images(task: ImageTask, folder: str) -> list[Record]:
    """None of the run's own: models agree more where both have trained, and tests must not sway."""
    if task.main_metric != "accuracy":
        raise UserError("--unlabelled serves only a classifier with one label an image. Remove it.")
    own = dict(task.data.every())
    if taught := task.unlabelled():
        own["run's unlabelled"] = taught
    most_lost = task.config.max_unreadable_fraction
    found = unlabelled.read(folder, own, task.resizing.pixel_range, most_lost).records
    return found[:: math.ceil(len(found) / _MOST_UNLABELLED)]


def _describe(task: ImageTask, prefix: Path) -> tuple[str, float]:
    """The model's digest, and its arithmetic."""
    model = opening.load_model(task, prefix)
    return weights.sha256(model), cost.totals(cost.by_layer(model))["macs"]


def _workplace(output: Path) -> Path:
    """Beside the output, unless that is not ours to write in, as around a mount or `.`."""
    beside, inside = output.with_name(f"{output.name}.candidates"), output / directory.CANDIDATES
    parent = output.parent
    is_closed = parent.exists() and not (
        os.access(parent, os.W_OK) and parent.stat().st_mode & 0o222
    )
    must_stay_inside = inside.exists() or is_closed or output == Path.cwd()
    return inside if must_stay_inside and not beside.exists() else beside


@dataclasses.dataclass
class _Search:
    candidates: Candidates
    journal: Journal
    budget: Budget
    is_private: bool
    _exhausted: set[str] = dataclasses.field(default_factory=set)

    def run(self, output: Path) -> None:
        rows, failures = self.journal.rows, 0
        if rows:
            logger.info("Going on after %d finished candidates.", len(rows))
        while failures < _FAILURES_IN_A_ROW and (plan := self._next_plan()):
            if (row := self._attempt(plan)) is None:
                self._exhausted.add(plan.family)
                continue
            self.journal.add(row)
            failures = failures + 1 if row["error"] else 0
            self._tell(row, account.publish(self.journal, output, {})["compression"]["winner"])
        if failures == _FAILURES_IN_A_ROW:
            logger.warning("The search ends here, after %d failures in a row.", failures)

    def _next_plan(self) -> Plan | None:
        journal = self.journal
        if self.is_private and not self.candidates.options.calibration_data and journal.rows:
            logger.warning("This run is private, so int8 needs public --calibration_data.")
            return None
        if not self.budget.allows_export():
            return None
        if journal.unfinished:
            return plan_of(journal.unfinished)
        may_train = len(journal.rows) > 1 and self.budget.allows_training() and not self.is_private
        families = self.candidates.training.families if may_train else {}
        left = {name: first for name, first in families.items() if name not in self._exhausted}
        return policy.next_plan(journal.outcomes(), left)

    def _attempt(self, plan: Plan) -> Row | None:
        try:
            return self.candidates.make(plan)
        except Exception as error:  # Whatever one candidate does, the search goes on.
            if not self.journal.rows:
                raise
            logger.debug("Where it failed:", exc_info=True)
            known = isinstance(error, UserError | RunError)
            reason = str(error) if known else f"{type(error).__name__}: {error}"
            return self.candidates.failed(plan, " ".join(reason.split())[:500])

    def _tell(self, row: Row, winner: int) -> None:
        name = "Candidate {number} ({family}, {form})".format(**row)
        if row["error"]:
            logger.warning("%s %s", name, row["error"])
            return
        logger.info(
            "%s %s: %.3g ms, %s bytes, a drop of %.2f and at most %.2f. The best so far is %d, at "
            "%.3g ms. %.1f minutes are left.",
            *(name, "passed" if self.journal.passes(row) else "missed"),
            *(row["latency_ms"], f"{row['bytes']:,}", row["drop"], row["drop_bound"]),
            *(winner, self.journal.rows[winner]["latency_ms"]),
            max(self.budget.deadline - time.monotonic(), 0) / 60,
        )


def _test_figures(journal: Journal) -> dict[str, Any]:
    """Scored once the choice is made, so that it cannot sway it."""
    figures: dict[str, Any] = {}
    winner = policy.best(journal.outcomes())
    for name, number in (("baseline_test", 0), ("test", winner)):
        config, predictor = predictors.open_model(journal.export_of(number))
        if predictor.task.has_data(config.task.test_data):
            known = figures.get("baseline_test") if not winner else None
            figures[name] = known or predictor.score(config.task.test_data)
    return figures
