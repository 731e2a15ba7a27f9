"""Whether the rule of `hedgerow compress` keeps its budget, whichever validation images it gets.

`python -m benchmarks.budget_draws` sets ten validation sets of 500 aside from Fashion-MNIST's
training images. It trains one model on the rest and compresses it once, with the first set. Every
set then judges that search's candidates in their order, and its choice is scored on the test
images. That takes a tenth of the time of `budget.py seeds`, where each seed also has its own model
and steers its own search.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

import numpy as np

import hedgerow
from hedgerow import processor
from hedgerow.data.readers import arrays, builtin
from hedgerow.workflows.compress import drops

from . import budget

SETS, IMAGES = 10, 500
Labelled = tuple[np.ndarray, np.ndarray]


def fashion(split: str) -> Labelled:
    records = arrays.find_idx(sorted(builtin.FASHION_MNIST.iterdir()))[split]().records
    return np.array([r.image.open() for r in records]), np.array([r.label for r in records])


def search(training: Labelled, validation: Labelled, flags: argparse.Namespace) -> dict[str, Any]:
    """The test images are in no file that the product reads."""
    data, run = flags.output / "data.npz", flags.output / "run"
    flags.output.mkdir(parents=True, exist_ok=True)
    names = "x_train", "y_train", "x_validation", "y_validation"
    np.savez(data, **dict(zip(names, (*training, *validation), strict=True)))
    budget.hedgerow("train", "--experiment=fashion_mnist", f"--data={data}", f"--model_dir={run}")
    return budget.compressed(run, flags)


def probabilities(export: Path, pixels: np.ndarray) -> np.ndarray:
    return np.array([result.scores for result in hedgerow.load(export).predict(list(pixels))])


def choice(
    candidates: list[dict[str, Any]], rows: np.ndarray, labels: np.ndarray, max_drop: float
) -> dict[str, Any]:
    """The fastest that passes. Any `rows` of the pool beyond `labels` serve as unlabelled."""
    parent, passed = candidates[0]["pool"][rows], [candidates[0]]
    for attempt, each in enumerate(candidates[1:], 1):
        drop = drops.of_accuracy(parent, each["pool"][rows], labels, drops.risk_of(attempt))
        passed += [each] * (drop.bound <= max_drop)
    return min(passed, key=lambda each: each["latency_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max_drop", type=float, default=1.0)
    parser.add_argument("--budget_minutes", type=float, default=30.0)
    parser.add_argument("--output", type=Path, default=Path("runs/budget_draws"))
    flags = parser.parse_args()
    print(processor.describe())
    (pixels, labels), test = fashion("train"), fashion("test")
    pool, kept = np.split(np.random.default_rng(0).permutation(len(labels)), [SETS * IMAGES])
    first = pool[:IMAGES]
    account = search((pixels[kept], labels[kept]), (pixels[first], labels[first]), flags)

    candidates = [each for each in account["candidates"] if not each["error"]]
    for each in candidates:
        export = flags.output / "run-small.candidates" / f"{each['number']}-export"
        each["pool"] = probabilities(export, pixels[pool])
        each["test"] = 100 * np.mean(probabilities(export, test[0]).argmax(1) == test[1])
        each["test_drop"] = round(candidates[0]["test"] - each["test"], 4)
        each["gain"] = candidates[0]["latency_ms"] / each["latency_ms"]
        print("{number}, {form}: {gain:.2f}x as fast, test accuracy {test:.2f}".format(**each))
    for count in (IMAGES, len(pool)):
        draws = (np.roll(np.arange(len(pool)), -n * IMAGES)[:count] for n in range(SETS))
        chosen = [choice(candidates, d, labels[pool][d[:IMAGES]], flags.max_drop) for d in draws]
        held = sum(each["test_drop"] <= flags.max_drop for each in chosen)
        speed = statistics.median(each["gain"] for each in chosen)
        print(
            f"With {count - IMAGES} unlabelled images, the sets choose "
            f"{[each['number'] for each in chosen]}. {held} of {SETS} keep the budget, and the "
            f"median file is {speed:.2f}x as fast."
        )


if __name__ == "__main__":
    main()
