"""Model Garden as a contender, set up as its `official/vision/train.py` sets it up."""

import json
import sys
from typing import Any

import tensorflow as tf
from official.common import distribute_utils
from official.core import exp_factory, task_factory, train_utils
from official.modeling import performance
from official.vision import registry_imports  # noqa: F401

from .cases import BATCHES_PER_LINE, STEPS_PER_LOOP


def train(config: Any) -> None:
    if config.runtime.mixed_precision_dtype:
        performance.set_mixed_precision_policy(config.runtime.mixed_precision_dtype)
    strategy = distribute_utils.get_distribution_strategy(config.runtime.distribution_strategy)
    with strategy.scope():
        task = task_factory.get_task(config.task)
        trainer = train_utils.create_trainer(config, task, train=True, evaluate=False)
        while True:
            trainer.train(tf.constant(STEPS_PER_LOOP))
            print(trainer.global_step.numpy() * config.task.train_data.global_batch_size)


def read(config: Any) -> None:
    params = config.task.train_data
    for number, _ in enumerate(task_factory.get_task(config.task).build_inputs(params)):
        if number % BATCHES_PER_LINE == 0:
            print(number * params.global_batch_size)


def main(job: str, experiment: str, keys: dict[str, Any], dtype: str | None = None) -> None:
    config = exp_factory.get_exp_config(experiment)
    config.override(keys)
    if dtype:
        config.runtime.mixed_precision_dtype = config.task.train_data.dtype = dtype
    {"train": train, "read": read}[job](config)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
