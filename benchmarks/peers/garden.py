"""Model Garden as a contender, set up as its `official/vision/train.py` sets it up."""

import itertools
import json
import sys
from typing import Any

import tensorflow as tf
from official.common import distribute_utils
from official.core import exp_factory, task_factory, train_utils
from official.modeling import performance
from official.vision import registry_imports  # noqa: F401

_BATCHES_PER_LINE = 4
# Garden takes several steps in one call, which spares it some Python.
_STEPS_PER_LOOP = 2


def train(config: Any) -> None:
    if config.runtime.mixed_precision_dtype:
        performance.set_mixed_precision_policy(config.runtime.mixed_precision_dtype)
    strategy = distribute_utils.get_distribution_strategy(config.runtime.distribution_strategy)
    with strategy.scope():
        task = task_factory.get_task(config.task)
        trainer = train_utils.create_trainer(config, task, train=True, evaluate=False)
        for count in itertools.chain([1], itertools.repeat(_STEPS_PER_LOOP)):
            trainer.train(tf.constant(count))
            print(trainer.global_step.numpy() * config.task.train_data.global_batch_size)


def read(config: Any) -> None:
    params = config.task.train_data
    for number, _ in enumerate(task_factory.get_task(config.task).build_inputs(params)):
        if number % _BATCHES_PER_LINE == 0:
            print(number * params.global_batch_size)


def main(job: str, experiment: str, keys: dict[str, Any], dtype: str | None = None) -> None:
    config = exp_factory.get_exp_config(experiment)
    config.override(keys)
    if dtype:
        config.runtime.mixed_precision_dtype = config.task.train_data.dtype = dtype
    {"train": train, "read": read}[job](config)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
