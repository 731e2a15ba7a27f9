"""Gathers what runs have stored, and fills in the page."""

import collections
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.configs import overrides
from hedgerow.errors import UserError
from hedgerow.io import files, outputs
from hedgerow.report import charts, templates
from hedgerow.report.templates import Table, table
from hedgerow.runs.directory import RunDirectory
from hedgerow.runs.history import History, scalars

FILE = "report.html"
_MOST_NAMED_CLASSES, _MOST_CURVES, _MOST_CONFUSIONS = 16, 8, 10
_MOST_THRESHOLD_CHARTS = 100
_NOTHING = "(nothing)"
_UNIT = [(0, 0), (1, 1)]
# Counts, figures by layer, and the finer ones of COCO's twelve.
_NO_CHART = re.compile(r"step|examples|max_detections|unreadable|.*/.*|AR.*|AP[sml]")


def write_run(run: RunDirectory, hardest: Sequence[Mapping[str, Any]] = ()) -> Path:
    """Writes a run's `report.html`, with the pictures `hardest`, and returns its path."""
    results = _results(run)
    scored = results.get("validation", {})
    per_class = scored.get("per_class", {})
    curves = dict(itertools.islice(scored.get("precision_by_recall", {}).items(), _MOST_CURVES))
    text = templates.render(
        "page.html",
        title=_name(run),
        summary=_summary(
            {split: results[split] for split in ("validation", "test") if split in results}
        ),
        results=results,
        charts=_curves({"": run}),
        per_class=table("class", per_class),
        precision=charts.line_chart("Precision by recall, at an IoU of 0.5", _from_0_to_1(curves)),
        thresholds=_thresholds(scored),
        confusion=confusion(scored),
        hardest=hardest,
        techniques=[_by_layer(each) for each in results.get("techniques", ())],
        config=run.params.read_text(encoding="utf-8") if run.params.exists() else "",
    )
    files.write_text(run.path / FILE, text)
    return run.path / FILE


def write_comparison(runs: Sequence[RunDirectory], path: Path) -> Path:
    """Writes a page with several runs' figures, curves and differing keys side by side."""
    names = list(map(_name, runs))
    if len(set(names)) < len(names):
        names = [str(run.path) for run in runs]
    named = dict(zip(names, runs, strict=True))
    figures = {
        name: {
            f"{block} {key}": value
            for block in ("validation", "test", "model", "privacy")
            for key, value in scalars(_results(run).get(block, {})).items()
        }
        for name, run in named.items()
    }
    configs = {name: overrides.unnest(run.stored_config().as_dict()) for name, run in named.items()}
    keys = dict.fromkeys(key for config in configs.values() for key in config)
    values = {
        key: {name: json.dumps(c[key]) for name, c in configs.items() if key in c} for key in keys
    }
    differing = {
        key: row for key, row in values.items() if len({row.get(name) for name in named}) > 1
    }
    text = templates.render(
        "page.html",
        title=", ".join(named),
        summary=_summary(figures),
        charts=_curves(named),
        differences=table("key", differing, list(named)),
    )
    files.write_text(path, text)
    return path


def _name(run: RunDirectory) -> str:
    """Names a run by its folder, or by its path within an output such as `auto`'s."""
    path = run.path.resolve()
    return path.relative_to(outputs.top_of(path).parent).as_posix()


def _results(run: RunDirectory) -> dict[str, Any]:
    if not (results := run.read_results()):
        raise UserError(
            f"{run.path} has no results.json. Give a run that has ended or been scored."
        )
    return results


def _summary(columns: Mapping[str, Mapping[str, Any]]) -> Table:
    keys = dict.fromkeys(key for column in columns.values() for key in scalars(column))
    return table(
        "", {key: {name: column.get(key) for name, column in columns.items()} for key in keys}
    )


def _curves(runs: Mapping[str, RunDirectory]) -> list[charts.Chart | None]:
    """Charts each logged figure. A stage's steps count on from the end of the one before."""
    series: dict[str, dict[str, list[tuple[float, float]]]] = collections.defaultdict(dict)
    for name, run in runs.items():
        offset = 0
        for _, stage in itertools.groupby(History(run.metrics).read(), lambda e: e.get("stage")):
            for entry in stage:
                for key, value in scalars(entry).items():
                    if not _NO_CHART.fullmatch(key):
                        label = f"{name} {entry['split']}".strip()
                        series[key].setdefault(label, []).append((offset + entry["step"], value))
            offset += entry["step"]
    # Every chart lists every line, so that a line has one colour throughout.
    empty: dict[str, charts.Points] = {label: [] for lines in series.values() for label in lines}
    return [charts.line_chart(f"{key} by step", empty | lines) for key, lines in series.items()]


def _from_0_to_1(curves: Mapping[str, Sequence[float | None]]) -> dict[str, charts.Points]:
    """Spreads each curve's values evenly from an x of 0 to 1, and leaves out the missing ones."""
    return {
        name: [(n / max(len(ys) - 1, 1), y) for n, y in enumerate(ys) if y is not None]
        for name, ys in curves.items()
    }


def _thresholds(scored: Mapping[str, Any]) -> dict[str, Any]:
    curves, counts = scored.get("by_threshold", {}), scored.get("at_thresholds", {})
    rows = counts.get("per_class", {})
    drawn = [
        charts.line_chart(name, _from_0_to_1(each), _UNIT, rows.get(name, {}).get("min_score"))
        for name, each in itertools.islice(curves.items(), _MOST_THRESHOLD_CHARTS)
    ]
    return {
        "charts": drawn,
        "left_out": len(curves) - len(drawn),
        "overall": counts.get("overall"),
        "table": table("class", rows),
    }


def confusion(scored: Mapping[str, Any]) -> dict[str, Any]:
    """Arranges a classifier's or a detector's confusion matrix for the `confusions` macro."""
    names, counts = list(scored.get("per_class", {})), scored.get("confusion_matrix")
    if of_boxes := scored.get("at_thresholds", {}).get("confusion_matrix"):
        names, counts = [*names, _NOTHING], of_boxes
    if not counts:
        return {}
    wrong = np.array(counts) * (1 - np.eye(len(counts), dtype=int))
    order = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_CONFUSIONS]
    cells = (divmod(cell, len(wrong)) for cell in order.tolist())
    rows = [[names[a], names[b], int(wrong[a, b])] for a, b in cells if wrong[a, b]]
    is_small = len(names) <= _MOST_NAMED_CLASSES
    return {
        "names": names,
        "of_boxes": bool(of_boxes),
        "counts": counts if is_small else None,
        "picture": None if is_small else charts.heat_map(counts),
        "pairs": {"header": ["true class", "taken for", "examples"], "rows": rows} if rows else {},
    }


def _by_layer(statistics: Mapping[str, Any]) -> Table:
    rows: dict[str, dict[str, Any]] = {}
    for key, value in scalars(statistics).items():
        figure, _, layer = key.partition("/")
        rows.setdefault(layer or "all", {})[figure] = value
    return table(statistics["type"], rows)
