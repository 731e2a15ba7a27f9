"""Learning rates as functions of the step."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_keras.optimizers import schedules as keras_schedules

from hedgerow.configs import optimization as configs
from hedgerow.configs.times import steps

Curve = Callable[[tf.Tensor], tf.Tensor]


class Schedule(keras_schedules.LearningRateSchedule):
    """The learning rate that the config describes for each step, with its warm-up."""

    def __init__(self, config: configs.OptimizationConfig) -> None:
        self._config = config
        block = config.learning_rate.get()
        self.plateau_rate: tf.Variable | None = None
        """Under a plateau schedule, the rate that validation has lowered it to."""
        if isinstance(block, configs.Plateau):
            rate = self.plateau_rate = tf.Variable(block.initial_learning_rate, trainable=False)
            curve: Curve = lambda _: tf.identity(rate)  # noqa: E731
        else:
            curve = _curve(block)
        self._curve = _with_warmup(curve, config.warmup.get())

    def __call__(self, step: tf.Tensor | int) -> tf.Tensor:
        return self._curve(tf.cast(step, tf.float32))

    def get_config(self) -> dict[str, Any]:
        return self._config.as_dict()


def _curve(block: Any) -> Curve:
    match block:
        case configs.Constant():
            return lambda _: tf.constant(block.learning_rate, tf.float32)
        case configs.Power():
            return lambda step: block.initial_learning_rate * tf.maximum(step, 1.0) ** block.power
        case configs.CosineRestarts():
            keys = block.as_dict() | {"first_decay_steps": steps(block.first_decay_steps)}
            return keras_schedules.CosineDecayRestarts(**keys)
        case configs.Chained():
            return _chain(block)
        case configs.Stepwise():
            boundaries = [float(steps(boundary)) for boundary in block.boundaries]
            curve = keras_schedules.PiecewiseConstantDecay(boundaries, block.values)
        case _:
            keys = block.as_dict() | {"decay_steps": steps(block.decay_steps)}
            del keys["offset"]
            curve = _DECAYS[type(block)](**keys)
    offset = steps(block.offset)
    return lambda step: curve(step - offset)


_DECAYS = {
    configs.Exponential: keras_schedules.ExponentialDecay,
    configs.Polynomial: keras_schedules.PolynomialDecay,
    configs.Cosine: keras_schedules.CosineDecay,
}


def _chain(block: configs.Chained) -> Curve:
    starts = [0, *map(steps, block.boundaries)]
    curves = [_curve(piece.get()) for piece in block.schedules]

    def chained(step: tf.Tensor) -> tf.Tensor:
        rate = curves[0](step)
        for start, curve in zip(starts[1:], curves[1:], strict=True):
            rate = tf.where(step >= start, curve(tf.maximum(step - start, 0.0)), rate)
        return rate

    return chained


def _with_warmup(curve: Curve, block: Any) -> Curve:
    length = float(steps(block.warmup_steps)) if block else 0.0
    if not length:
        return curve

    def warmed(step: tf.Tensor) -> tf.Tensor:
        peak = curve(tf.constant(length))
        if isinstance(block, configs.LinearWarmup):
            first = block.warmup_learning_rate
            rising = first + step / length * (peak - first)
        else:
            rising = peak * (tf.maximum(step, 1.0) / length) ** block.power
        return tf.where(step < length, rising, curve(step))

    return warmed
