"""Gathers what runs have stored, and fills in the page."""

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
# Counts, figures by layer, and the finer ones of COCO's twelve.
_NO_CHART = re.compile(r"step|examples|max_detections|unreadable|.*/.*|AR.*|AP[sml]")


def write_run(run: RunDirectory, hardest: Sequence[Mapping[str, Any]] = ()) -> Path:
    results = _results(run)
    scored = results.get("validation", {})
    per_class = scored.get("per_class", {})
    curves = dict(itertools.islice(scored.get("precision_by_recall", {}).items(), _MOST_CURVES))
    shown = {
        name: list(zip(np.linspace(0, 1, len(ps)), ps, strict=True)) for name, ps in curves.items()
    }
    text = templates.render(
        "page.html",
        title=_name(run),
        summary=_summary(
            {split: results[split] for split in ("validation", "test") if split in results}
        ),
        results=results,
        charts=_curves({"": run}),
        per_class=table("class", per_class),
        precision=charts.line_chart("Precision by recall, at an IoU of 0.5", shown),
        thresholds=_thresholds(scored),
        confusion=_confusion(list(per_class), scored.get("confusion_matrix"))
        or _confusion(
            [*per_class, _NOTHING], scored.get("at_thresholds", {}).get("confusion_matrix")
        ),
        hardest=hardest,
        techniques=[_by_layer(each) for each in results.get("techniques", ())],
        config=run.params.read_text(encoding="utf-8") if run.params.exists() else "",
    )
    files.write_text(run.path / FILE, text)
    return run.path / FILE


def write_comparison(runs: Sequence[RunDirectory], path: Path) -> Path:
    names = list(map(_name, runs))
    named = dict(
        zip(
            names if len(set(names)) == len(names) else (str(r.path) for r in runs),
            runs,
            strict=True,
        )
    )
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
    """A run inside another output, such as `auto`'s, is named from there on."""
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
    """A chart for each figure. A later stage's steps count on from the end of the one before."""
    series: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for name, run in runs.items():
        offset = 0
        for _, stage in itertools.groupby(History(run.metrics).read(), lambda e: e.get("stage")):
            for entry in stage:
                for key, value in scalars(entry).items():
                    if not _NO_CHART.fullmatch(key):
                        line = series.setdefault(key, {}).setdefault(
                            f"{name} {entry['split']}".strip(), []
                        )
                        line.append((offset + entry["step"], value))
            offset += entry["step"]
    # Every chart lists every line, so that a line has one colour throughout.
    empty: dict[str, charts.Points] = {label: [] for lines in series.values() for label in lines}
    return [charts.line_chart(f"{key} by step", empty | lines) for key, lines in series.items()]


def _thresholds(scored: Mapping[str, Any]) -> dict[str, Any]:
    curves, counts = scored.get("by_threshold", {}), scored.get("at_thresholds", {})
    rows = counts.get("per_class", {})
    drawn = [
        charts.threshold_chart(name, each, rows.get(name, {}).get("min_score"))
        for name, each in itertools.islice(curves.items(), _MOST_THRESHOLD_CHARTS)
    ]
    return {
        "charts": drawn,
        "left_out": len(curves) - len(drawn),
        "overall": counts.get("overall"),
        "table": table("class", rows),
    }


def _confusion(names: list[str], counts: list[list[int]] | None) -> dict[str, Any]:
    if not counts:
        return {}
    wrong = np.array(counts) * (1 - np.eye(len(counts), dtype=int))
    worst = np.argsort(-wrong, axis=None, kind="stable")[
        : min(_MOST_CONFUSIONS, np.count_nonzero(wrong))
    ]
    pairs = [
        [names[a], names[b], int(wrong[a, b])]
        for a, b in zip(*np.unravel_index(worst, wrong.shape), strict=True)
    ]
    is_small = len(names) <= _MOST_NAMED_CLASSES
    return {
        "names": names,
        "counts": counts if is_small else None,
        "picture": None if is_small else charts.heat_map(counts),
        "pairs": {"header": ["true class", "taken for", "examples"], "rows": pairs}
        if pairs
        else {},
    }


def _by_layer(statistics: Mapping[str, Any]) -> Table:
    rows: dict[str, dict[str, Any]] = {}
    for key, value in scalars(statistics).items():
        figure, _, layer = key.partition("/")
        rows.setdefault(layer or "all", {})[figure] = value
    return table(statistics["type"], rows)
