"""Publishes the winner of `auto`, with its page and the table of all the candidates."""

import contextlib
import dataclasses
import json
import logging
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hedgerow.auditing import reading
from hedgerow.auditing.checks import Found
from hedgerow.configs.auto import AutoOptions
from hedgerow.errors import UserError
from hedgerow.evaluation import facts, intervals, predictors, verdict
from hedgerow.export import directory
from hedgerow.io import files
from hedgerow.report import page, ship
from hedgerow.report.audit import audit
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks.image_task import ImageTask
from hedgerow.tuning.auto.journal import Candidate, Journal, Plan
from hedgerow.tuning.auto.planning import Planner
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.journal import Failure

logger = logging.getLogger(__name__)

AUDIT = "audit"
# The share of the budget that the audit may take beyond what is left of it.
_OVERTIME = 0.05
_IMAGES_TO_JUDGE_BY = 64
_NO_TIME = "there is no time left. Run `hedgerow audit`."


@contextlib.contextmanager
def publishing(
    starter: Starter, journal: Journal, winner: Candidate, output: Path
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Makes `output` the winner's export. Yields its draft folder and its report, to add to."""
    with directory.publishing(journal.export_of(winner), output) as (draft, report):
        report |= {"latency_ms": winner.result.latency_ms, "max_drop": winner.result.max_drop}
        starter.split.write(draft)
        report["data"] = starter.split.summary()
        report["auto"] = {
            "task": starter.kind.name,
            "winner": winner.number + 1,
            "run": f"{directory.RUNS}/{winner.plan.run}",
            "usual_steps": starter.usual_steps(winner.plan.design, winner.plan.teacher),
            "max_latency_ms": journal.options.max_latency_ms,
            "max_megabytes": journal.options.max_megabytes,
            "candidates": [_row(each, journal) for each in journal.attempts],
        }
        yield draft, report


def publish_with_page(
    starter: Starter, journal: Journal, winner: Candidate, output: Path, warnings: list[str]
) -> dict[str, Any]:
    """Publishes the winner with its page. The test data is scored only now, to sway no choice."""
    config, predictor = predictors.open_model(journal.export_of(winner))
    audited, findings = _audit(starter, journal, winner) or ({}, None)
    with publishing(starter, journal, winner, output) as (draft, report):
        if _has_unseen_test_data(predictor.task):
            report["test"] = predictor.score(config.task.test_data)
        splits = {"validation": config.task.validation_data, "test": config.task.test_data}
        report["auto"]["scores"] = {
            name: intervals.of_score(predictor, params, report[name])
            for name, params in splits.items()
            if name in report
        }
        run = RunDirectory(journal.folder / winner.plan.run)
        minutes = Planner(starter, journal).minutes_for_longer(winner)
        cure = minutes and f"Run the same command again with --budget_minutes={minutes}."
        training = facts.on_training_images(predictor)
        known = facts.gather(predictor.task, run, report, training=training, longer_run=cure)
        report |= dataclasses.asdict(verdict.judge(known))
        command = _command(journal.options, output, minutes) if minutes else None
        data, judge = journal.options.data, audited.get("judge")
        context = ship.Context(output, run, data, command, warnings, findings, judge)
        files.write_text(draft / page.FILE, ship.render(report, predictor, context))
    return report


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
        "backbone": plan.design.backbone,
        "input": f"{plan.design.width}x{plan.design.height}",
        "teacher": plan.teacher and Path(plan.teacher).name,
        "steps": (result or plan).steps,
        "precision": result.precision if result else "int8",
        "score": trained and trained.score,
        "drop": trained and trained.drop,
        "latency_ms": result and result.latency_ms,
        "float32_latency_ms": result and result.float32_latency_ms,
        "bytes": result and result.bytes,
        "fits": result is not None and journal.fits(result),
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
        if begun + winner.plan.pace.image * sum(starter.counts.values()) > deadline:
            raise UserError(_NO_TIME)
        places = options.data, journal.folder / AUDIT, journal.export_of(winner)
        return audit(*places, None, [json.dumps(keys)], keep_to_the_budget)
    except UserError as error:
        logger.warning("The labels were not checked: %s", error)
        return None
