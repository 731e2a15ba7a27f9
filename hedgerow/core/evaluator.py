"""Scores a model on one split."""

import collections
from typing import Any

import numpy as np
import orbit
import tensorflow as tf
import tf_keras

from hedgerow.configs.task import DataConfig
from hedgerow.core import scorer
from hedgerow.core.input_errors import user_errors_from_inputs
from hedgerow.core.task import Task


class Evaluator(orbit.StandardEvaluator):
    """Counts each example once. Losses are divided only at the end, so batches weigh right."""

    def __init__(self, task: Task, model: tf_keras.Model, params: DataConfig) -> None:
        self._task, self._model, self._params = task, model, params
        self._strategy = tf.distribute.get_strategy()
        self._metrics = task.build_metrics(training=False)
        dataset = orbit.utils.make_distributed_dataset(self._strategy, task.build_inputs, params)
        super().__init__(dataset)

    def score(self, max_batches: int = -1) -> dict[str, Any]:
        """The figures over the whole split, or over its first `max_batches`."""
        with user_errors_from_inputs():
            return self.evaluate(tf.constant(max_batches))

    def eval_begin(self) -> bool:
        for metric in self._metrics:
            metric.reset_state()
        self._scorer = self._task.build_scorer(self._params)
        self._sums: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        self._examples = 0
        return True

    def eval_step(self, iterator: Any) -> Any:
        def step(batch: dict[str, tf.Tensor]) -> dict[str, Any]:
            logs = self._task.validation_step(batch, self._model, metrics=self._metrics)
            weight = batch.get("weight", tf.ones(tf.shape(batch["image"])[:1]))
            return {**logs, "weight": weight, "index": batch.get("index", tf.zeros_like(weight))}

        logs = self._strategy.run(step, args=(next(iterator),))
        return self._strategy.experimental_local_results(logs)

    def eval_reduce(self, state: bool, step_outputs: Any) -> bool:
        for logs in tf.nest.map_structure(np.asarray, step_outputs):
            for name, pair in logs["sums"].items():
                self._sums[name] += pair
            self._examples += int(np.count_nonzero(logs["weight"]))
            if self._scorer is not None:
                scorer.add_batch(self._scorer, logs["index"], logs["weight"], logs["predictions"])
        return state

    def eval_end(self, *_: Any) -> dict[str, Any]:
        losses = {
            name: float(value / max(weight, 1)) for name, (value, weight) in self._sums.items()
        }
        unreadable = self._task.unreadable(self._params)
        return {
            **{metric.name: metric.result().numpy().tolist() for metric in self._metrics},
            **(losses if len(losses) > 1 else {}),
            "loss": sum(losses.values()),
            **(self._scorer.result() if self._scorer is not None else {}),
            "examples": self._examples,
            **({"unreadable": unreadable} if unreadable else {}),
        }
