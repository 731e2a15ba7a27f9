"""Measures whether images that `hedgerow pick` chooses teach more than random ones.

`python -m benchmarks.picking DATA STARTER --steps=N` trains on 50 random images of the training
split, adds 100 more of it in either way, trains anew and scores the test split. `DATA` has class
folders or YOLO labels under `train`, and a `test` split.
"""

import argparse
import json
import random
import shutil
import statistics
import tempfile
from pathlib import Path

import hedgerow
from benchmarks import tables
from hedgerow import loader
from hedgerow.picking.command import most_useful

FIRST, ADDED, SEEDS = 50, 100, 3


def _copy(data: Path, images: list[Path], folder: Path) -> Path:
    """Makes a data set of some training images, with their labels and the class list."""
    labels = [Path(str(f.with_suffix(".txt")).replace("/images/", "/labels/")) for f in images]
    for file in filter(Path.exists, (*images, *labels, data / "data.yaml")):
        (own := folder / file.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, own)
    for split in ("val", "valid", "test"):
        if (data / split).is_dir():
            (folder / split).symlink_to((data / split).absolute())
    return folder


def _train(flags: argparse.Namespace, images: list[Path], run: Path, seed: int, mode: str) -> dict:
    data = _copy(flags.data, images, run.with_name(f"{run.name} data"))
    keys: dict[str, object] = {"task.train_data.input_path": str(data), "runtime.seed": seed}
    keys["trainer.train_steps"] = flags.steps
    if not (flags.data / "data.yaml").exists():
        # A few random images may lack a class.
        keys["task.class_names"] = sorted(f.name for f in (flags.data / "train").iterdir())
    return hedgerow.run_experiment(loader.load(flags.starter, [], [json.dumps(keys)]), run, mode)


def _scores(flags: argparse.Namespace, seed: int, root: Path) -> dict[str, float]:
    images = sorted((flags.data / "train").rglob("*.jpg"))
    random.Random(seed).shuffle(images)
    mode = "train_and_post_eval"
    _train(flags, images[:FIRST], root / "first", seed, mode)
    model = hedgerow.load(root / "first")
    picked = most_useful(model, root / "first", flags.data / "train", ADDED, lambda *_: None)
    added = {"Random": images[FIRST : FIRST + ADDED], "Picked": picked}
    runs = {k: _train(flags, images[:FIRST] + v, root / k, seed, mode) for k, v in added.items()}
    metric = "accuracy" if model.task == "classification" else "AP"
    return {name: results["test"][metric] for name, results in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("starter")
    parser.add_argument("--steps", type=int, required=True)
    flags, found = parser.parse_args(), []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as root:
            found.append(_scores(flags, seed, Path(root)))
        print(seed, found[-1], flush=True)
    row = {"Data": flags.data.name, "Steps": str(flags.steps)}
    for name in found[0]:
        scores = [each[name] for each in found]
        each = ", ".join(f"{score:.3f}" for score in scores)
        row[name] = f"{statistics.mean(scores):.3f} ({each})"
    tables.store("picking", row)


if __name__ == "__main__":
    main()
