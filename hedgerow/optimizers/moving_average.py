"""An exponential moving average of the weights, kept beside an optimizer."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.configs.optimization import MovingAverage
from hedgerow.configs.times import steps


class ExponentialMovingAverage:
    """Wraps an optimizer, and keeps a moving average of the weights that it updates.

    Args:
        optimizer: A Keras optimizer.
        **keys: Those of `trainer.optimizer_config.ema`.

    Example:
        optimizer = ExponentialMovingAverage(tf_keras.optimizers.SGD(), average_decay=0.99)
        optimizer.shadow_copy(model)
        with optimizer.averaged():
            outputs = model(images)
    """

    def __init__(self, optimizer: Any, **keys: Any) -> None:
        self.optimizer = optimizer
        self._config = MovingAverage.parse(keys)
        self._pairs: dict[int, tuple[tf.Variable, tf.Variable]] = {}

    @property
    def iterations(self) -> tf.Variable:
        return self.optimizer.iterations

    @property
    def learning_rate(self) -> Any:
        return self.optimizer.learning_rate

    @property
    def has_shadow_copy(self) -> bool:
        """Whether the averages exist yet."""
        return bool(self._pairs)

    def shadow_copy(self, model: tf_keras.Model) -> None:
        """Starts an average of each of `model`'s weights that has none."""
        weights = model.trainable_weights if self._config.trainable_weights_only else model.weights
        for weight in weights:
            if id(weight) not in self._pairs and weight.dtype.is_floating:
                with tf.init_scope():
                    average = tf.Variable(weight.read_value(), trainable=False)
                self._pairs[id(weight)] = weight, average

    def copies(self, weight: tf.Variable) -> list[tf.Variable]:
        """Lists `weight`, then its average if it has one."""
        return list(self._pairs.get(id(weight), (weight,)))

    def apply_gradients(self, grads_and_vars: Iterable[tuple[tf.Tensor, tf.Variable]]) -> None:
        """Updates the weights, then their averages."""
        self.optimizer.apply_gradients(grads_and_vars)
        tf.distribute.get_replica_context().merge_call(lambda _: self.update_average())

    def update_average(self) -> None:
        """Moves each average towards its weight. Runs across replicas."""
        age = tf.cast(self.iterations, tf.float32) - steps(self._config.start_step)
        decay = self._config.average_decay
        if self._config.dynamic_decay:
            decay = tf.minimum(decay, (1 + age) / (10 + age))
        pull = tf.where(age < 0, 1.0, 1.0 - decay)
        for weight, average in self._pairs.values():
            average.assign_sub(pull * (average - weight), read_value=False)

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Puts the averages in the weights' place for the length of the block."""
        live = [weight.numpy() for weight, _ in self._pairs.values()]
        try:
            for weight, average in self._pairs.values():
                weight.assign(average.numpy())
            yield
        finally:
            for (weight, _), value in zip(self._pairs.values(), live, strict=True):
                weight.assign(value)
