"""The winner's folder, with the account of how it was chosen."""

import json
import logging
import time
from pathlib import Path
from typing import Any

from hedgerow.auditing import reading
from hedgerow.auditing.checks import Found
from hedgerow.errors import UserError
from hedgerow.evaluation import intervals, predictors
from hedgerow.export import directory
from hedgerow.io import files
from hedgerow.report import page, ship
from hedgerow.report.audit import audit
from hedgerow.tasks.image_task import ImageTask
from hedgerow.tuning.auto.journal import Journal, design_of
from hedgerow.tuning.journal import Row

logger = logging.getLogger(__name__)

AUDIT = "audit"
# The share of the budget that the audit may take beyond what is left of it.
_OVERTIME = 0.05
_IMAGES_TO_JUDGE_BY = 64
_NO_TIME = "there is no time left. Run `hedgerow audit`."


def publish(journal: Journal, winner: Row, output: Path) -> None:
    """Makes `output` the export of the best candidate so far, in case no later one comes."""
    with directory.publishing(journal.export_of(winner), output) as (draft, report):
        report |= _account(journal, winner)
        journal.starter.split.write(draft)


def publish_with_page(journal: Journal, winner: Row, output: Path) -> dict[str, Any]:
    """The test data is scored only now, so that it cannot sway the choice."""
    export = journal.export_of(winner)
    config, predictor = predictors.open_model(export)
    doubts = _doubts(journal, winner)
    with directory.publishing(export, output) as (draft, report):
        report |= _account(journal, winner)
        journal.starter.split.write(draft)
        report["data"] = journal.starter.split.summary()
        if _has_unseen_test_data(predictor.task):
            report["test"] = predictor.score(config.task.test_data)
        splits = {"validation": config.task.validation_data, "test": config.task.test_data}
        report["auto"]["scores"] = {
            name: intervals.of_score(predictor, params, report[name])
            for name, params in splits.items()
            if name in report
        }
        text = ship.render(report, predictor, output, journal.options.data, doubts)
        files.write_text(draft / page.FILE, text)
    return report


def _has_unseen_test_data(task: ImageTask) -> bool:
    """Test images that were also given as validation data have had a say."""
    splits = task.data.every()
    seen = {record.name for record in splits["validation"].records}
    return "test" in splits and seen.isdisjoint(record.name for record in splits["test"].records)


def _account(journal: Journal, winner: Row) -> dict[str, Any]:
    options = journal.options
    account = {
        "task": journal.request["task"],
        "winner": journal.rows.index(winner) + 1,
        "run": f"{directory.RUNS}/{winner['run']}",
        "usual_steps": journal.starter.usual_steps(design_of(winner), winner["teacher"]),
        "max_latency_ms": options.max_latency_ms,
        "max_megabytes": options.max_megabytes,
        "candidates": [_line(number, row, journal) for number, row in enumerate(journal.rows, 1)],
    }
    return {"latency_ms": winner["latency_ms"], "max_drop": winner["max_drop"], "auto": account}


def _line(number: int, row: Row, journal: Journal) -> Row:
    design = design_of(row)
    return {
        "number": number,
        "backbone": design.backbone,
        "input": f"{design.width}x{design.height}",
        "teacher": row.get("teacher") and Path(row["teacher"]).name,
        "steps": row.get("steps", 0),
        "precision": row.get("precision", "int8"),
        **{key: row.get(key) for key in ("score", "drop", "latency_ms", "float32_latency_ms")},
        "bytes": row.get("bytes"),
        "fits": journal.fits(row),
        "seconds": row["seconds"],
    }


def _doubts(journal: Journal, winner: Row) -> Found | None:
    """The audit's findings, unless it would take too long."""
    options, begun = journal.options, time.monotonic()
    deadline = max(journal.deadline, begun) + _OVERTIME * 60 * options.budget_minutes
    times: list[float] = []

    def keep_to_the_budget(done: int, total: int | None) -> None:
        times.append(time.monotonic())
        if done >= _IMAGES_TO_JUDGE_BY and total:
            end = times[-1] + (times[-1] - times[0]) / done * (total - done)
            if done < total / 2 and end > deadline:
                raise UserError(_NO_TIME)

    given = journal.starter.stated
    keys = {k: v for k, v in given.items() if reading.is_of_the_data(k) and k != "task.class_names"}
    logger.info("Looking for doubtful labels.")
    try:
        # It decodes every image before it first reports any progress.
        if begun + winner["pace"]["image"] * sum(journal.starter.counts.values()) > deadline:
            raise UserError(_NO_TIME)
        places = options.data, journal.folder / AUDIT, journal.export_of(winner)
        return audit(*places, None, [json.dumps(keys)], keep_to_the_budget)[1]
    except UserError as error:
        logger.warning("The labels were not checked: %s", error)
        return None
