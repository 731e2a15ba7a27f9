"""The page that `auto` leaves beside its file, to answer "can I ship this?"."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hedgerow.auditing import reading
from hedgerow.auditing.checks import Found
from hedgerow.auditing.findings import Item
from hedgerow.configs import kinds
from hedgerow.data.members import relative
from hedgerow.evaluation.predictors import Predictor
from hedgerow.export import formats
from hedgerow.inference.model import Model
from hedgerow.models.zoo import starting
from hedgerow.report import audit_page, charts, mistakes, templates
from hedgerow.report.templates import Table, table

_MOST_CLASSES, _MOST_MISTAKES, _MOST_FINDINGS = 10, 6, 6
# Below this, a class's score says little.
_FEW_EXAMPLES = 10
_METRICS = {"mean_iou": "mean IoU", "meanPR-AUC": "mean PR-AUC"}

Report = Mapping[str, Any]


def render(
    report: Report, predictor: Predictor, output: Path, data: Sequence[str], findings: Found | None
) -> str:
    """Renders the page of an export's `report`. `findings` are an audit's, if there was one."""
    task, summary, scored = predictor.task, report["auto"], report["validation"]
    metric = _METRICS.get(task.main_metric, task.main_metric)
    model = Model(predictor.codec or task.codec, predictor.runtime)
    home, records = reading.home_of(data), task.dataset(task.config.validation_data).records
    items = [
        Item(relative(each.name, home), "validation", each, task.resizing.pixel_range)
        for each in records
    ]
    # The file's thresholds were chosen on these figures.
    in_float = report["checkpoint_validation"]
    is_classifier = model.task == "classification"
    worst = mistakes.worst(task, model, items, _MOST_MISTAKES * (1 + is_classifier))
    return templates.render(
        "ship.html",
        title=output.resolve().name,
        report=report,
        summary=summary,
        metric=metric,
        handicap=starting.handicap(task.config),
        file=formats.get(report["format"]).file,
        weakest=_weakest(scored.get("per_class", {})),
        classes=len(scored.get("per_class", {})),
        rare=[name for name, count in _examples(scored).items() if count < _FEW_EXAMPLES],
        is_built_in=task.config.task_kind in kinds.BUILT_IN,
        mistakes=[(each, [charts.data_url(p, "jpeg") for p in each.draw()]) for each in worst],
        colors={"False": mistakes.FALSE, "Missed": mistakes.MISSED},
        min_score=model.min_score,
        at_thresholds=in_float.get("at_thresholds"),
        thresholds=_thresholds(in_float),
        findings=None if findings is None else _sections(findings),
        plot=_plot(summary, metric),
        candidates=_candidates(summary, metric),
        folder={"python": repr(str(output)), "shell": shlex.quote(str(output))},
        data=shlex.join(f"--data={path}" for path in data),
    )


def _weakest(per_class: Mapping[str, Mapping[str, Any]]) -> Table:
    def score(name: str) -> float:
        figures = per_class[name]
        own = figures.get("recall", next(iter(figures.values())))
        return 2 if own is None else own

    names = sorted(per_class, key=score)[:_MOST_CLASSES]
    return table("class", {name: per_class[name] for name in names})


def _examples(scored: Report) -> dict[str, int]:
    """How many images or objects each class has in the validation data."""
    if counts := scored.get("at_thresholds"):
        return {name: own["right"] + own["missed"] for name, own in counts["per_class"].items()}
    return {
        name: own["examples"]
        for name, own in scored.get("per_class", {}).items()
        if "examples" in own
    }


def _thresholds(scored: Report) -> Table:
    rows = scored.get("at_thresholds", {}).get("per_class", {})
    columns = "min_score", "precision", "recall", "false", "missed"
    return table("class", rows, columns)


def _sections(found: Found) -> list[audit_page.Section]:
    every = [finding for each in found.values() for finding in each]
    return [each for each in audit_page.sections(found, every, _MOST_FINDINGS) if each.count]


def _plot(summary: Report, metric: str) -> charts.Chart | None:
    series = {}
    for row in (row for row in summary["candidates"] if row["score"] is not None):
        chosen = " (chosen)" if row["number"] == summary["winner"] else ""
        series["{number} in {precision}".format(**row) + chosen] = [
            (row["latency_ms"], row["score"])
        ]
        if milliseconds := row["float32_latency_ms"]:
            series[f"{row['number']} in float32"] = [
                (milliseconds, row["score"] + row["drop"] / 100)
            ]
    # Axes that fit the points alone would make noise look like a gap.
    interval = summary["scores"]["validation"]
    in_view = [(0, interval["low"]), (0, interval["high"])]
    return charts.line_chart(f"Validation {metric} by milliseconds", series, in_view)


def _candidates(summary: Report, metric: str) -> Table:
    rows = {
        row["number"]: {
            metric: row["score"],
            "ms": row["latency_ms"] and round(row["latency_ms"], 2),
            "MB": row["bytes"] and round(row["bytes"] / 1e6, 2),
            "fits": "yes" if row["fits"] else "no",
            **{key: row[key] for key in ("backbone", "input", "precision", "steps", "teacher")},
        }
        for row in summary["candidates"]
    }
    return table("", rows)
