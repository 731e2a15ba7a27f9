"""Publishes the winner of `auto`, with its page and the table of all the candidates."""

import dataclasses
import json
import logging
import shlex
import time
from pathlib import Path
from typing import Any

from hedgerow.auditing import reading
from hedgerow.auditing.checks import Found
from hedgerow.configs.auto import AutoOptions
from hedgerow.errors import UserError
from hedgerow.evaluation import facts, intervals, predictors, verdict
from hedgerow.evaluation.predictors import Predictor
from hedgerow.evaluation.verdict import Figures
from hedgerow.export import directory
from hedgerow.io import files
from hedgerow.report import page, ship
from hedgerow.report.audit import audit
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks.image_task import ImageTask
from hedgerow.tuning.auto import large
from hedgerow.tuning.auto.design import LARGE
from hedgerow.tuning.auto.journal import Candidate, Journal, Plan
from hedgerow.tuning.auto.prospects import Prospects
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.journal import Failure

logger = logging.getLogger(__name__)

AUDIT = "audit"
# The share of the budget that the audit may take beyond what is left of it.
_OVERTIME = 0.05
_IMAGES_TO_JUDGE_BY = 64
_NO_TIME = "there is no time left. Run `hedgerow audit`."


@dataclasses.dataclass
class Publisher:
    """Keeps the best file so far in `output`, with its page."""

    starter: Starter
    journal: Journal
    output: Path
    warnings: list[str]
    """All that reading the data warned of."""
    _measured: dict[int, tuple[Figures, Figures]] = dataclasses.field(default_factory=dict)

    def so_far(self, best: Candidate) -> None:
        """Publishes a new best candidate, in case the command is stopped."""
        shown = (directory.read_report(self.output) or {}).get("auto", {}).get("winner")
        if shown != best.number + 1:
            self._publish(best, {"is_finished": False})
            if shown is None:
                logger.info("A first checked file is in %s. Better ones replace it.", self.output)

    def finish(self, winner: Candidate) -> dict[str, Any]:
        """Publishes the winner. The test data is scored only now, so that it sways no choice."""
        stopped = Prospects(self.starter, self.journal).why_it_stops(winner)
        return self._publish(winner, {"is_finished": True, "stopped": stopped})

    def _publish(self, best: Candidate, state: dict[str, Any]) -> dict[str, Any]:
        starter, journal, is_finished = self.starter, self.journal, state["is_finished"]
        config, predictor = predictors.open_model(journal.export_of(best))
        audited, findings = (is_finished and _audit(starter, journal, best)) or ({}, None)
        with directory.publishing(journal.export_of(best), self.output) as (draft, report):
            report |= {"latency_ms": best.result.latency_ms, "max_drop": best.result.max_drop}
            starter.split.write(draft)
            report["data"] = starter.split.summary()
            validation, training = self._measure(best, predictor)
            scores = {"validation": validation}
            if is_finished and _has_unseen_test_data(predictor.task):
                report["test"], scores["test"] = intervals.scored(predictor, config.task.test_data)
            report["auto"] = self._summary(best) | {"scores": scores, **state}
            run = RunDirectory(journal.folder / best.plan.run)
            minutes = Prospects(starter, journal).minutes_for_longer(best) if is_finished else None
            cure = minutes and f"Run the same command again with --budget_minutes={minutes}."
            known = facts.gather(predictor.task, run, report, training=training, longer_run=cure)
            report |= dataclasses.asdict(verdict.judge(known))
            command = _command(journal.options, self.output, minutes) if minutes else None
            found = self.warnings, findings, audited.get("judge")
            context = ship.Context(self.output, run, journal.options.data, command, *found)
            files.write_text(draft / page.FILE, ship.render(report, predictor, context))
        return report

    def _measure(self, best: Candidate, predictor: Predictor) -> tuple[Figures, Figures]:
        """The file's validation interval and its training figures, which are measured once."""
        if best.number not in self._measured:
            interval = intervals.scored(predictor, predictor.task.config.validation_data)[1]
            self._measured[best.number] = interval, facts.on_training_images(predictor)
        return self._measured[best.number]

    def _summary(self, best: Candidate) -> dict[str, Any]:
        journal = self.journal
        beyond = (each for each in journal.trained if not journal.may_ship(each.result))
        larger = max(beyond, key=lambda each: each.result.score, default=best)
        return {
            "task": self.starter.kind.name,
            "winner": best.number + 1,
            "run": f"{directory.RUNS}/{best.plan.run}",
            "steps": journal.steps_of(best),
            "usual_steps": self.starter.usual_steps(best.plan.design, best.plan.teacher),
            "max_latency_ms": journal.options.max_latency_ms,
            "max_megabytes": journal.options.max_megabytes,
            "beyond_limits": None if larger is best else larger.number + 1,
            "large_is_untried": self.starter.kind in large.KINDS
            and self.starter.has_free_backbone
            and not any(each.plan.design.weights == LARGE for each in journal.attempts),
            "candidates": [_row(each, journal) for each in journal.attempts],
        }


def _command(options: AutoOptions, output: Path, minutes: int) -> str:
    """The command that was given, with another budget."""
    usual = AutoOptions(data=())
    words = ["hedgerow", "auto", f"--output={output}"]
    for name, value in (vars(options) | {"budget_minutes": minutes}).items():
        if value and value != getattr(usual, name):
            each = value if isinstance(value, list | tuple) else [value]
            words += [f"--{name}={one}" for one in each]
    return shlex.join(words)


def _has_unseen_test_data(task: ImageTask) -> bool:
    """Whether there are test images, none of which were also given as validation data."""
    splits = task.data.every()
    seen = {record.name for record in splits["validation"].records}
    return "test" in splits and seen.isdisjoint(record.name for record in splits["test"].records)


def _row(attempt: Candidate | Failure[Plan], journal: Journal) -> dict[str, Any]:
    plan, result = attempt.plan, None if isinstance(attempt, Failure) else attempt.result
    trained = result if plan.run else None
    return {
        "number": attempt.number + 1,
        "kind": plan.kind if plan.run else "timing",
        "backbone": plan.design.backbone,
        "input": f"{plan.design.width}x{plan.design.height}",
        "teacher": plan.teacher and Path(plan.teacher).name,
        "steps": (result or plan).steps,
        "rate": plan.rate,
        "precision": result.precision if result else "int8",
        "score": trained and trained.score,
        "drop": trained and trained.drop,
        "latency_ms": result and result.latency_ms,
        "float32_latency_ms": result and result.float32_latency_ms,
        "bytes": result and result.bytes,
        "fits": result is not None and journal.may_ship(result),
        "seconds": attempt.seconds,
    }


def _audit(
    starter: Starter, journal: Journal, winner: Candidate
) -> tuple[dict[str, Any], Found] | None:
    """Looks for doubtful labels, unless that would take too long."""
    options, begun = journal.options, time.monotonic()
    deadline = max(journal.clock.deadline, begun) + _OVERTIME * 60 * options.budget_minutes
    times: list[float] = []

    def keep_to_the_budget(done: int, total: int | None) -> None:
        times.append(time.monotonic())
        if done >= _IMAGES_TO_JUDGE_BY and total:
            end = times[-1] + (times[-1] - times[0]) / done * (total - done)
            if done < total / 2 and end > deadline:
                raise UserError(_NO_TIME)

    given = starter.stated
    keys = {k: v for k, v in given.items() if reading.is_of_the_data(k) and k != "task.class_names"}
    logger.info("Looking for doubtful labels.")
    try:
        # It decodes every image before it first reports any progress.
        if begun + winner.result.pace.image * sum(starter.counts.values()) > deadline:
            raise UserError(_NO_TIME)
        places = options.data, journal.folder / AUDIT, journal.export_of(winner)
        return audit(*places, None, [json.dumps(keys)], keep_to_the_budget)
    except UserError as error:
        logger.warning("The labels were not checked: %s", error)
        return None
