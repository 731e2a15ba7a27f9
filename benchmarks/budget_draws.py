"""Whether `hedgerow compress` keeps its budget, whichever validation images it gets.

`python -m benchmarks.budget_draws` sets ten validation sets of 500 aside from Fashion-MNIST's
training images, and trains one model on the rest. Each set then steers a search of its own, with
its own seed, and the winner is scored on the test images. That is quicker than `budget.py seeds`,
where each seed also has its own model. The same command goes on after a stop.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import hedgerow
from hedgerow.data.readers import arrays, builtin

from . import budget

SETS, IMAGES = 10, 500
Labelled = tuple[np.ndarray, np.ndarray]


def fashion(split: str) -> Labelled:
    records = arrays.find_idx(sorted(builtin.FASHION_MNIST.iterdir()))[split]().records
    return np.array([r.image.open() for r in records]), np.array([r.label for r in records])


def save(file: Path, images: Labelled, **rows_by_split: np.ndarray) -> Path:
    columns = {
        f"{name}_{split}": column[rows]
        for split, rows in rows_by_split.items()
        for name, column in zip("xy", images, strict=True)
    }
    if not file.exists():
        np.savez(file, **columns)
    return file


def accuracy(export: Path, images: Labelled) -> float:
    results = hedgerow.load(export).predict(list(images[0]))
    return 100 * float(np.mean(np.argmax([each.scores for each in results], 1) == images[1]))


def search(
    run: Path, seed: int, validation: Path, test: Labelled, flags: argparse.Namespace
) -> dict[str, Any]:
    """The test images are in no file that the product reads."""
    keys = {"runtime.seed": seed, "task.validation_data.input_path": str(validation)}
    output = flags.output / f"set{seed}"
    account = budget.compressed(run, output, flags, f"--params_override={json.dumps(keys)}")
    before = accuracy(flags.output / f"set{seed}.candidates" / "0-export", test)
    after = accuracy(output, test)
    print(f"Its test accuracy goes from {before:.2f} to {after:.2f}.", flush=True)
    return account | {"test_drop": before - after}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max_drop", type=float, default=1.0)
    parser.add_argument("--budget_minutes", type=float, default=30.0)
    parser.add_argument("--output", type=Path, default=Path("runs/budget_draws"))
    flags = parser.parse_args()
    flags.output.mkdir(parents=True, exist_ok=True)
    images, test, run = fashion("train"), fashion("test"), flags.output / "run"
    pool, kept = np.split(np.random.default_rng(0).permutation(len(images[1])), [SETS * IMAGES])
    sets = np.split(pool, SETS)
    data = save(flags.output / "data.npz", images, train=kept, validation=sets[0])
    budget.hedgerow("train", "--experiment=fashion_mnist", f"--data={data}", f"--model_dir={run}")
    files = (save(flags.output / f"set{n}.npz", images, validation=s) for n, s in enumerate(sets))
    accounts = [search(run, seed, file, test, flags) for seed, file in enumerate(files)]
    budget.summarize(f"`fashion_mnist`, {SETS} validation sets", accounts, flags.max_drop)


if __name__ == "__main__":
    main()
