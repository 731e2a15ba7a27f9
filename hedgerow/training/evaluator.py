"""Scores a model on one split."""

import collections
import heapq
from collections.abc import Callable
from typing import Any

import numpy as np
import orbit
import tensorflow as tf
import tf_keras

from hedgerow.configs.task import DataConfig
from hedgerow.core import gradients
from hedgerow.core.scorer import ThresholdScorer
from hedgerow.core.task import Task
from hedgerow.distributed import cluster
from hedgerow.graph import grappler
from hedgerow.inference.thresholds import Thresholds
from hedgerow.training.input_errors import user_errors_from_inputs
from hedgerow.training.inputs import DistributedBatches

_HARDEST = 12


class Evaluator(orbit.StandardEvaluator):
    """Computes a model's losses and metrics on a split, counting each example once.

    Losses are divided only at the end, so that a short last batch weighs no more than its examples.
    """

    def __init__(
        self, task: Task, model: tf_keras.Model, params: DataConfig, fixed: Thresholds | None = None
    ) -> None:
        self._task, self._model, self._params, self._fixed = task, model, params, fixed
        self._strategy = tf.distribute.get_strategy()
        self._metrics = task.build_metrics(training=False)
        dataset = DistributedBatches(self._strategy, task, params)
        self._traced_step = grappler.briefly_optimized(tf.function(self._step, autograph=False))
        super().__init__(dataset, orbit.StandardEvaluatorOptions(use_tf_function=False))

    def score(
        self, max_batches: int = -1, after_batch: Callable[[], None] | None = None
    ) -> dict[str, Any]:
        """Returns the metrics of the whole split, or of its first `max_batches`."""
        self._after_batch = after_batch
        with user_errors_from_inputs():
            return self.evaluate(tf.constant(max_batches))

    def eval_begin(self) -> bool:
        for metric in self._metrics:
            metric.reset_state()
        self._scorer = self._task.build_scorer(self._params)
        if self._fixed and isinstance(self._scorer, ThresholdScorer):
            self._scorer.fix_thresholds(self._fixed)
        self._sums: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        self._extra_and_min: dict[str, np.ndarray] = {}
        self._by_example = [np.zeros((0, 2))]
        return True

    def eval_step(self, iterator: Any) -> Any:
        return self._traced_step(iterator)

    def _step(self, iterator: Any) -> Any:
        def step(batch: dict[str, tf.Tensor]) -> dict[str, Any]:
            logs = self._task.validation_step(batch, self._model, metrics=self._metrics)
            weight = batch.get("weight", tf.ones(tf.shape(batch["image"])[:1]))
            return {**logs, "weight": weight, "index": batch.get("index", tf.zeros_like(weight))}

        logs = self._strategy.run(step, args=(next(iterator),))
        return self._strategy.experimental_local_results(logs)

    def eval_reduce(self, state: bool, step_outputs: Any) -> bool:
        for logs in tf.nest.map_structure(np.asarray, step_outputs):
            for name, (value, weight, self._extra_and_min[name]) in logs["sums"].items():
                self._sums[name] += value, weight
            self._penalty = float(logs["penalty"])
            counted = np.column_stack([logs["by_example"], logs["index"]])[logs["weight"] > 0]
            self._by_example.append(counted)
            if self._scorer is not None:
                for row in np.flatnonzero(logs["weight"]):
                    prediction = {name: value[row] for name, value in logs["predictions"].items()}
                    self._scorer.add(int(logs["index"][row]), prediction)
        if self._after_batch is not None:
            self._after_batch()
        return state

    def eval_end(self, *_: Any) -> dict[str, Any]:
        names = sorted(self._sums)
        own = {
            "sums": np.array([self._sums[name] for name in names]),
            "by_example": np.concatenate(self._by_example),
            "unreadable": np.array(list(self._task.unreadable(self._params)), str),
            **({"rows": self._scorer.rows()} if self._scorer is not None else {}),
        }
        shares = cluster.gather(own)
        sums = dict(zip(names, sum(share["sums"] for share in shares), strict=True))  # type: ignore[arg-type]
        losses = {
            name: float(
                value / float(gradients.divisor(weight, *self._extra_and_min[name].tolist()))
            )
            for name, (value, weight) in sums.items()
        }
        by_example = np.concatenate([share["by_example"] for share in shares]).tolist()
        unreadable = len({name for share in shares for name in share["unreadable"]})
        scores = self._scorer and self._scorer.result(np.concatenate([s["rows"] for s in shares]))
        return {
            **{metric.name: metric.result().numpy().tolist() for metric in self._metrics},
            **(losses if len(losses) > 1 else {}),
            "loss": sum(losses.values()) + self._penalty,
            **(scores or {}),
            "examples": len(by_example),
            "hardest": [int(index) for _, index in heapq.nlargest(_HARDEST, by_example)],
            **({"unreadable": unreadable} if unreadable else {}),
        }
