"""Puts the mobile starters beside the ResNet ones: the score, latency and size of their int8 files.

Run it as `python -m benchmarks.starters EXPORT...`, with int8 LiteRT exports of starters' runs. The
files are timed in turn, on one thread. Exports of one starter, as from several seeds, are averaged.
"""

import collections
import statistics
import sys
from pathlib import Path

import hedgerow
from benchmarks import exports, tables
from hedgerow.inference.runtimes import timing


def mean_scores(folders: list[Path], metric: str) -> tables.Row:
    scores = [hedgerow.evaluate(folder) for folder in folders]
    return {
        split.title(): f"{statistics.mean(each[split][metric] for each in scores):.3f}"
        if split in scores[0]
        else ""
        for split in ("validation", "test")
    }


def main(folders: list[Path]) -> None:
    by_starter = collections.defaultdict(list)
    for folder in folders:
        by_starter[exports.report_of(folder)["experiment"]].append(folder)
    latencies = timing.latencies([exports.call_of(alike[0]) for alike in by_starter.values()], 2)
    for (starter, alike), latency in zip(by_starter.items(), latencies, strict=True):
        report = exports.report_of(alike[0])
        print(f"{starter} loses to int8: {[exports.report_of(each)['drop'] for each in alike]}")
        row = {
            "Starter": f"`{starter}`",
            "Metric": report["main_metric"],
            **mean_scores(alike, report["main_metric"]),
            "Latency (ms)": f"{latency.median_ms:.1f}",
            "Size (MB)": f"{report['bytes'] / 1e6:.1f}",
        }
        tables.store("starters", row | tables.machine())


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])])
