"""Whether the budget of `hedgerow compress` holds on test data, and what speed it leaves.

`python -m benchmarks.budget seeds` trains Fashion-MNIST ten times, each time with another 500
validation images, and compresses each run. `python -m benchmarks.budget runs RUN...` compresses
runs that you have trained, such as those of flowers.yaml, camvid.yaml and bccd.yaml in
`experiments/`. Test data is scored only after the choice. The same command goes on after a stop.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks import tables

FASHION = Path(__file__).parents[1] / "experiments" / "fashion_mnist.yaml"
VALIDATION_SHARE = 500 / 60_000


def hedgerow(*arguments: object) -> dict[str, Any]:
    """In a process of its own, so that one search's memory does not slow the next."""
    command = [sys.executable, "-m", "hedgerow", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def trained(seed: int, flags: argparse.Namespace) -> Path:
    run = flags.output / f"seed{seed}"
    keys = {
        "runtime.seed": seed,
        "task.validation_seed": seed,
        "task.validation_fraction": VALIDATION_SHARE,
        "trainer.score_test_data": False,
    }
    overrides = (f"--params_override={each}" for each in (json.dumps(keys), *flags.params_override))
    hedgerow("train", f"--config_file={FASHION}", f"--model_dir={run}", *overrides)
    return run


def compressed(run: Path, output: Path, flags: argparse.Namespace, *more: str) -> dict[str, Any]:
    report = hedgerow(
        *("compress", f"--model_dir={run}", f"--output={output}", *more),
        *(f"--max_drop={flags.max_drop}", f"--budget_minutes={flags.budget_minutes}"),
    )
    account, metric = report["compression"], report["main_metric"]
    line = (
        "{speed_up:.1f}x as fast, {shrinkage:.1f}x as small; validation drop {drop:.2f} "
        "({drop_low:.2f} to {drop_high:.2f}, at most {drop_bound:.2f})".format(**account)
    )
    if "test" in account:
        account["test_drop"] = 100 * (account["baseline_test"][metric] - account["test"][metric])
        line += f"; test drop {account['test_drop']:.2f}"
    if unproven := account["unproven"]:
        line += "; {gain:.1f}x would take {images_needed} images".format(**unproven)
    images = report["validation"]["examples"]
    print(f"{output.name}, {images} validation images: {line}", flush=True)
    return account


def summarize(name: str, accounts: list[dict[str, Any]], max_drop: float) -> None:
    """Stores one row for all the searches."""
    tested = [each for each in accounts if "test_drop" in each]
    held = sum(each["test_drop"] <= max_drop + 1e-9 for each in tested)
    inside = sum(each["drop_low"] <= each["test_drop"] <= each["drop_high"] for each in tested)
    speed = statistics.median(each["speed_up"] for each in accounts)
    print(f"{inside} test drops lie inside the interval. The median file is {speed:.2f}x as fast.")
    row = {
        "Run": name,
        "Times as fast": _span((each["speed_up"] for each in accounts), 1),
        "Times as small": _span((each["shrinkage"] for each in accounts), 1),
        "Test drop": _span((each["test_drop"] for each in tested), 2),
        "Within budget": f"{held} of {len(tested)}" if tested else "no test data",
    }
    tables.store("compress", row | tables.machine())


def _span(values: Iterable[float], digits: int) -> str:
    ordered = [f"{value:.{digits}f}" for value in sorted(values)]
    return " to ".join(dict.fromkeys(ordered[:1] + ordered[-1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["seeds", "runs"])
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--params_override", action="append", default=[], help="For `seeds`.")
    parser.add_argument("--max_drop", type=float, default=1.0)
    parser.add_argument("--budget_minutes", type=float, default=30.0)
    parser.add_argument("--output", type=Path, default=Path("runs/budget"))
    flags = parser.parse_args()
    if (flags.what == "runs") != bool(flags.runs):
        parser.error("give runs after `runs`, and none after `seeds`")

    def account(run: Path) -> dict[str, Any]:
        return compressed(run, flags.output / f"{run.name}-small", flags)

    if flags.what == "seeds":
        accounts = [account(trained(seed, flags)) for seed in range(flags.seeds)]
        summarize(f"`fashion_mnist`, {flags.seeds} seeds", accounts, flags.max_drop)
    for run in flags.runs:
        summarize(f"`{run.name}`", [account(run)], flags.max_drop)


if __name__ == "__main__":
    main()
