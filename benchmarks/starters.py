"""Puts the mobile starters beside the older ones: accuracy, latency and size of their int8 files.

Run it as `python benchmarks/starters.py EXPORT...`, with int8 exports of starters' runs. Files of
one task and format are timed in turn, on one thread. Exports of one experiment, such as several
seeds, are averaged.
"""

import collections
import functools
import json
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

import hedgerow
from hedgerow import processor
from hedgerow.inference.runtimes import registry, timing

Row = dict[str, Any]


def row_of(exports: list[Path]) -> Row:
    """The mean figures of one experiment's exports in one format."""
    reports = [json.loads((path / "report.json").read_text()) for path in exports]
    first, scores = reports[0], [hedgerow.evaluate(path) for path in exports]
    split, metric = "test" if "test" in scores[0] else "validation", first["main_metric"]
    kind = registry.find(first["format"])
    runtime = kind(exports[0] / kind.file, 1)
    with np.load(exports[0] / "samples" / "0.npz") as sample:
        call = functools.partial(runtime.invoke, sample["image"])
    return {
        **{key: first[key] for key in ("experiment", "format", "bytes")},
        "metric": f"{split} {metric}",
        "score": statistics.mean(each[split][metric] for each in scores),
        "drops": [round(report["drop"], 2) for report in reports],
        "call": call,
    }


def main(exports: list[Path]) -> None:
    alike, tasks = collections.defaultdict(list), collections.defaultdict(list)
    for path in exports:
        report = json.loads((path / "report.json").read_text())
        alike[report["experiment"], report["format"]].append(path)
    for (experiment, _), paths in sorted(alike.items()):
        tasks[experiment.removeprefix("mobile_")].append(row_of(paths))
    print(processor.describe())
    for task, rows in tasks.items():
        for row, latency in zip(rows, timing.latencies([r["call"] for r in rows], 2), strict=True):
            row["ms"] = latency.median_ms
        older = {row["format"]: row["ms"] for row in rows if row["experiment"] == task}
        for row in rows:
            print(
                f"{row['experiment']}, {row['format']}: {row['metric']} {row['score']:.4f}, "
                f"{row['ms']:.2f} ms ({older.get(row['format'], np.nan) / row['ms']:.1f}x), "
                f"{row['bytes'] / 1e6:.2f} MB, points lost to int8 {row['drops']}"
            )


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])])
