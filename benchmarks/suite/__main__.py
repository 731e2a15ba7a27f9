"""Trains a starter on each labelled set, exports it to LiteRT, and scores and times the files.

Run it as `python -m benchmarks.suite DATA WORK [SET...]`. It writes `WORK/table.md`, and goes on
from what WORK already holds. Choose defaults by the validation scores of all of a task's sets, and
pass `--test` only once they are chosen. `--publish=suite` also stores the int8 files' rows.
"""

import argparse
import functools
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import hedgerow
from benchmarks import exports, tables
from hedgerow.inference.runtimes import timing

from .sets import SETS, with_validation_data

PRECISIONS = ("float32", "int8")
PEER, PEERS_SIZE = "yolo11n", (640, 640)


def kept(path: Path, measure: Callable[[], Any]) -> Any:
    """What `measure` gives, which is called only if `path` does not hold that yet."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def command(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "hedgerow", *words], check=True, stdout=sys.stderr)


def measure(name: str, seed: int, flags: argparse.Namespace) -> dict[str, Any]:
    """One run's minutes, and each of its files' scores."""
    labelled, folder = SETS[name], flags.work / f"{name}-{seed}"
    data, run = with_validation_data(flags.data / name, flags.work / name), folder / "run"
    keys = *labelled.overrides, *flags.params_override, f"runtime.seed={seed}"

    def train() -> float:
        # A run that went on from a checkpoint would seem quicker than it is.
        shutil.rmtree(folder, ignore_errors=True)
        given = f"--experiment={labelled.starter}", f"--data={data}", f"--model_dir={run}"
        overrides = (f"--params_override={key}" for key in (*keys, "trainer.score_test_data=false"))
        begun = time.monotonic()
        command("train", *given, *overrides)
        return (time.monotonic() - begun) / 60

    def score(precision: str, split: str) -> float | None:
        if not (export := folder / precision).exists():
            options = "--format=litert", f"--precision={precision}", "--max_drop=100"
            command("export", f"--model_dir={run}", f"--output={export}", *options)
        labels = labelled.read(data, split)
        return float(labelled.score(hedgerow.load(export), labels)) if labels else None

    figures = {"minutes": kept(folder / "minutes.json", train)}
    for precision in flags.precisions:
        for split in ("val", "test") if flags.test else ("val",):
            scoring = functools.partial(score, precision, split)
            figures[f"{precision} {split}"] = kept(folder / f"{precision}-{split}.json", scoring)
    return figures


def rows(runs: dict[str, list[dict[str, Any]]], flags: argparse.Namespace) -> list[tables.Row]:
    """A row for each file. Scores and minutes are means over the seeds. Files are timed in turn."""
    folders = {(name, p): flags.work / f"{name}-0" / p for name in runs for p in flags.precisions}
    calls = [*map(exports.call_of, folders.values())]
    if flags.ultralytics:
        from benchmarks import yolo

        calls.append(yolo.call_of(yolo.theirs(PEER, PEERS_SIZE, flags.work, flags.ultralytics)))
    times = [each.median_ms for each in timing.latencies(calls, 2)]
    return [
        {
            "Data": name,
            "File": precision,
            "Metric": SETS[name].metric,
            "Validation": _mean(runs[name], f"{precision} val", 3),
            "Test": _mean(runs[name], f"{precision} test", 3),
            "Test in float32": _mean(runs[name], "float32 test", 3),
            "Training (min)": _mean(runs[name], "minutes", 1),
            "Latency (ms)": f"{own:.1f}",
            "Speed": f"{times[-1] / own:.1f}x" if flags.ultralytics else "",
            "MB": f"{exports.report_of(export)['bytes'] / 1e6:.2f}",
        }
        | tables.machine()
        for ((name, precision), export), own in zip(folders.items(), times, strict=False)
    ]


def _mean(runs: Sequence[dict[str, Any]], key: str, digits: int) -> str:
    known = [run[key] for run in runs if run.get(key) is not None]
    return f"{statistics.mean(known):.{digits}f}" if known else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("work", type=Path, help="a folder for one recipe's runs")
    parser.add_argument("sets", nargs="*", help=f"by default all of {', '.join(SETS)}")
    parser.add_argument("--seeds", type=int, default=1, help="how many runs for each set")
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS, choices=PRECISIONS)
    parser.add_argument("--params_override", action="append", default=[])
    parser.add_argument("--test", action="store_true", help="score the test data too")
    parser.add_argument("--ultralytics", type=lambda path: Path(path).absolute(), metavar="PYTHON")
    parser.add_argument("--publish", choices=["suite", "imagenet_start"], help="the table to fill")
    flags = parser.parse_args()
    if unknown := set(flags.sets) - SETS.keys():
        parser.error(f"there is no set {min(unknown)}. Choose from {', '.join(SETS)}.")
    flags.work.mkdir(parents=True, exist_ok=True)
    if kept(flags.work / "recipe.json", lambda: flags.params_override) != flags.params_override:
        parser.error(f"{flags.work} holds runs with other overrides. Give a new folder.")
    seeds = range(flags.seeds)
    runs = {name: [measure(name, seed, flags) for seed in seeds] for name in flags.sets or SETS}
    measured = rows(runs, flags)
    (flags.work / "table.md").write_text(text := tables.markdown(measured))
    print(text)
    for row in measured:
        if flags.publish and row["File"] == "int8":
            tables.store(flags.publish, {k: v for k, v in row.items() if k not in ("File", "MB")})


if __name__ == "__main__":
    main()
