"""Times a private step against a plain one on `fashion_mnist_dp`'s CNN, with Opacus beside it.

Run it as `python -m benchmarks.private_step [PYTHON]`, where PYTHON is an interpreter that has
PyTorch and Opacus. Batches are 2,048 random images that are already in memory.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

BATCH, ROUNDS = 2048, 12
Step = Callable[[], object]


def hedgerow_steps() -> dict[str, Step]:
    import hedgerow  # isort: skip
    import numpy as np
    import tensorflow as tf

    from hedgerow import exp_factory, task_factory
    from hedgerow.cli import process

    process.configure(verbosity=0)
    random = np.random.default_rng(0)
    batch = {
        "image": tf.constant(random.integers(256, size=(BATCH, 28, 28, 1), dtype=np.uint8)),
        "label": tf.constant(random.integers(10, size=BATCH)),
    }

    def step(private: bool) -> Step:
        config = hedgerow.resolve(exp_factory.get_exp_config("fashion_mnist_dp"))
        if not private:
            config.task.differential_privacy_config = None
        config.trainer.optimizer_config.ema = None
        task = task_factory.get_task(config.task)
        model, privacy = task.build_model(), config.task.differential_privacy_config
        optimizer = task.create_optimizer(config.trainer.optimizer_config, config.runtime, privacy)
        traced = tf.function(
            lambda b: task.train_step(b, model, optimizer)["loss"], autograph=False
        )
        return lambda: float(traced(batch))

    return {"plain": step(False), "private": step(True)}


def opacus_steps() -> dict[str, Step]:
    import opacus
    import torch
    from torch import nn

    images, labels = torch.rand(BATCH, 1, 28, 28), torch.randint(10, (BATCH,))

    def step(private: bool) -> Step:
        model = nn.Sequential(
            *(nn.Conv2d(1, 16, 8, 2, 2), nn.Tanh(), nn.MaxPool2d(2, 1)),
            *(nn.Conv2d(16, 32, 4, 2), nn.Tanh(), nn.MaxPool2d(2, 1)),
            *(nn.Flatten(), nn.Linear(512, 32), nn.Tanh(), nn.Linear(32, 10)),
        )
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)
        if private:
            model = opacus.GradSampleModule(model)
            keys = {"noise_multiplier": 2.15, "max_grad_norm": 0.1, "expected_batch_size": BATCH}
            optimizer = opacus.optimizers.DPOptimizer(optimizer, **keys)

        def run() -> None:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

        return run

    return {"plain": step(False), "private": step(True)}


def median_seconds(steps: dict[str, Step]) -> dict[str, float]:
    """In turn, so that a busy moment costs both alike. The first two rounds warm up."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(2 + ROUNDS):
        for name, step in steps.items():
            started = time.perf_counter()
            step()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[2:]) for name, seconds in times.items()}


def main() -> None:
    if sys.argv[1:] == ["--opacus"]:
        print(json.dumps(median_seconds(opacus_steps())))
        return
    found = {"hedgerow": median_seconds(hedgerow_steps())}
    for peer in sys.argv[1:]:
        found["Opacus"] = json.loads(subprocess.check_output([peer, __file__, "--opacus"]))
    from benchmarks import tables  # Not above, since Opacus' interpreter has no hedgerow.

    for name, seconds in found.items():
        private, plain = BATCH / seconds["private"], BATCH / seconds["plain"]
        row = {
            "Library": name,
            "Plain (images/s)": f"{plain:,.0f}",
            "Private (images/s)": f"{private:,.0f}",
            "Cost of privacy": f"{plain / private:.1f}x",
        }
        tables.store("private_step", row | tables.machine())


if __name__ == "__main__":
    main()
