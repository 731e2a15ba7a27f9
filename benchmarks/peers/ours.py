"""hedgerow as a contender, set up as its command line sets it up."""

import itertools
import json
import os
import sys
import tempfile
from typing import Any

import hedgerow
from hedgerow import loader
from hedgerow.cli import process

from .cases import BATCHES_PER_LINE, STEPS_PER_LOOP


def train(config: hedgerow.ExperimentConfig) -> None:
    config.trainer.override({"steps_per_loop": STEPS_PER_LOOP, "checkpoint_interval": "100%"})
    config.trainer.override({"summary_interval": "100%", "validation_interval": "100%"})
    counts = itertools.count(step=STEPS_PER_LOOP * config.task.train_data.global_batch_size)
    actions = [lambda _: print(next(counts))]
    hedgerow.run_experiment(config, tempfile.mkdtemp(), "train", train_actions=actions)


def read(config: hedgerow.ExperimentConfig) -> None:
    from hedgerow import task_factory

    params = config.task.train_data
    for number, _ in enumerate(task_factory.get_task(config.task).build_inputs(params)):
        if number % BATCHES_PER_LINE == 0:
            print(number * params.global_batch_size)


def main(
    job: str, experiment: str, keys: dict[str, Any], cached: bool = False, cores: int | None = None
) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    process.configure(verbosity=0)
    if not cached:
        from hedgerow.data import cache

        # These few images then cost what those of a set too large for memory do.
        cache.MAX_BYTES = 0
    keys["task"]["validation_fraction"] = 0
    {"train": train, "read": read}[job](loader.load(experiment, [], [json.dumps(keys)]))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
