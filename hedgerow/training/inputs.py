"""Hands a task's batches to a strategy's replicas."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import orbit
import tensorflow as tf
from tensorflow.python.data.ops import multi_device_iterator_ops

from hedgerow.configs.task import DataConfig
from hedgerow.core.task import Task


class DistributedBatches:
    """A distributed dataset whose iterators can be freed at once.

    A strategy gives each device an iterator with a thread that tunes it. That thread often misses
    the call to stop, and freeing the iterator then waits out its sleep of up to a minute. No public
    option reaches these iterators, which have nothing to tune.
    """

    def __init__(self, strategy: tf.distribute.Strategy, task: Task, params: DataConfig) -> None:
        self._dataset = orbit.utils.make_distributed_dataset(strategy, task.build_inputs, params)

    def __iter__(self) -> Iterator[Any]:
        create, options = multi_device_iterator_ops._create_device_dataset, tf.data.Options()
        options.autotune.enabled = False
        with mock.patch.object(
            multi_device_iterator_ops,
            "_create_device_dataset",
            lambda *arguments: create(*arguments).with_options(options),
        ):
            return iter(self._dataset)
