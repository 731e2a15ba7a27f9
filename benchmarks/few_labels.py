"""Measures what a teacher and unlabelled images add to a few labels.

Run it as `python -m benchmarks.few_labels NAME...`, with the names of files in `experiments/` that
start with `flowers_` or `camvid_`, and with `--seeds` for others than 0 to 2. Each seed draws its
own labelled images. It prints each run's figures, and stores the scores.
"""

import argparse
import collections
import json
import os
import random
import statistics
import time
from pathlib import Path

import hedgerow
from benchmarks import tables
from hedgerow import loader, processor
from hedgerow.tasks import resolving

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
LISTS = Path("runs/few_labels")


def write_flower_lists(seed: int) -> None:
    """Ten training photos of each class, and the photos that the run on all labels holds out."""
    config, task = resolving.resolve_with_task(
        loader.load(files=[EXPERIMENTS / "flowers_mobile.yaml"])
    )
    splits = resolving.as_image_task(task).data.every()
    by_class = collections.defaultdict(list)
    for record in splits["training"].records:
        by_class[record.label].append(record)
    draw, names = random.Random(seed), config.task.class_names or []
    few = [record for records in by_class.values() for record in draw.sample(records, 10)]
    for name, records in ("flowers_train", few), ("flowers_val", splits["validation"].records):
        rows = [f"{record.name},{names[record.label or 0]}" for record in records]
        (LISTS / f"{name}.csv").write_text("\n".join(["file,label", *rows]))


def write_camvid_list(seed: int) -> None:
    """Every tenth frame, since neighbours in a video are much alike."""
    config = loader.load(files=[EXPERIMENTS / "camvid_mobile.yaml"])
    home = Path(str(config.task.train_data.input_path)).absolute()
    pairs = (home / "train.txt").read_text().splitlines()[seed::10]
    rows = [" ".join(os.path.abspath(home / file) for file in pair.split()) for pair in pairs]
    (LISTS / "camvid_train.txt").write_text("\n".join(rows))


def measure(name: str, seed: int) -> dict[str, float]:
    LISTS.mkdir(parents=True, exist_ok=True)
    (write_flower_lists if name.startswith("flowers") else write_camvid_list)(seed)
    config = loader.load(None, [EXPERIMENTS / f"{name}.yaml"], [f"runtime.seed={seed}"])
    start = time.process_time()
    results = hedgerow.run_experiment(config, LISTS / f"{name}_{seed}")
    figures = results.get("test", results["validation"])
    return {
        "score": figures.get("accuracy") or figures["mean_iou"],
        "cpu_minutes": (time.process_time() - start) / 60,
        **{k: v for each in results.get("techniques", ()) for k, v in each.items() if k != "type"},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    print(processor.describe())
    for name in arguments.names:
        rows = []
        for seed in arguments.seeds:
            rows.append(measure(name, seed))
            print(name, f"seed {seed}", json.dumps(rows[-1]), flush=True)
        scores = [row["score"] for row in rows]
        teachers = [row[key] for row in rows for key in row if key.startswith("teacher_")]
        cells = {
            "Config": f"`{name}`",
            "Each seed": ", ".join(f"{score:.3f}" for score in scores),
            "Mean": f"{statistics.mean(scores):.3f}",
            "The teacher": f"{statistics.mean(teachers):.3f}" if teachers else "",
        }
        tables.store("few_labels", cells)


if __name__ == "__main__":
    main()
