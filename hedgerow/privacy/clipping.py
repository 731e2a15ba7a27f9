"""Computes each example's gradient, clips it, and sums over the batch."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.core import gradients, randomness
from hedgerow.core.gradients import Observer, Shares
from hedgerow.core.loss import Batch
from hedgerow.core.task import Task
from hedgerow.privacy import layerwise
from hedgerow.privacy.layerwise import Gradient

# Gradients and pixels that one micro-batch may hold. A large model gains no speed from running a
# few examples together.
_MOST_VALUES, _MOST_PIXELS = 2**24, 2**19
_LEAST_TOGETHER, _MOST_TOGETHER = 8, 512


def clipped_sum(
    task: Task, batch: Batch, model: tf_keras.Model, norm: float, observe: Observer
) -> tuple[list[tf.Tensor], Shares]:
    """Returns the sum of the examples' clipped gradients, and the sums of their losses."""
    params = task.config.train_data
    size = params.micro_batch_size or min(_fitting_size(model, batch), params.global_batch_size)
    rows = tf.shape(batch["image"])[0]
    is_plain = size > 1 and not any(technique.loss_names for technique in task.techniques)
    is_plain = (
        is_plain and layerwise.supports(model) and batch["image"].shape[1:] == model.input_shape[1:]
    )

    # A function of its own, so that the model is traced once.
    @tf.function(autograph=False)
    def of_part(number: tf.Tensor) -> tuple[list[tf.Tensor], Shares]:
        places = number * size + tf.range(size)
        part = {name: _rows(values, number * size, size) for name, values in batch.items()}
        part["weight"] = part.get("weight", 1.0) * tf.cast(places < rows, tf.float32)
        each, outputs, losses = (_by_layer if is_plain else _by_example)(task, part, model)
        observe(part, outputs, losses)
        factors = norm / tf.maximum(tf.sqrt(tf.add_n([own.squared_norms for own in each])), norm)
        totals = [
            tf.reshape(own.weighted_sum(factors), weight.shape)
            for own, weight in zip(each, model.trainable_variables, strict=True)
        ]
        return totals, {name: tf.reduce_sum(values) for name, values in losses.items()}

    return gradients.summed(of_part, (rows + size - 1) // size)


def _rows(values: tf.Tensor, first: tf.Tensor, count: int) -> tf.Tensor:
    """`count` rows from `first` on, with the last repeated where there are too few."""
    window = values[first : first + count]
    places = tf.minimum(tf.range(count), tf.shape(window)[0] - 1)
    if values.dtype != tf.uint8:
        return tf.gather(window, places)
    # A GPU gathers no bytes.
    return tf.cast(tf.gather(tf.cast(window, tf.float32), places), tf.uint8)


def _by_example(
    task: Task, batch: Batch, model: tf_keras.Model
) -> tuple[list[Gradient], Any, Shares]:
    def alone(single: Batch) -> tuple[list[tf.Tensor], Any, Shares]:
        with tf.GradientTape() as tape:
            outputs, losses = task.forward(single, model, training=True)
            means = _with_total(gradients.means(losses, single))
        found = tape.gradient(
            means["loss"], model.trainable_variables, unconnected_gradients="zero"
        )
        return found, _first(outputs), means

    found, outputs, means = _for_each(alone, batch)
    return list(map(layerwise.stacked, found)), outputs, means


def _by_layer(
    task: Task, batch: Batch, model: tf_keras.Model
) -> tuple[list[Gradient], Any, Shares]:
    def alone(single: tuple[Batch, Any]) -> tuple[Any, Shares]:
        with tf.GradientTape() as tape:
            tape.watch(single[1])
            means = _with_total(gradients.means(task.weighted_losses(*single), single[0]))
        return _first(tape.gradient(means["loss"], single[1], unconnected_gradients="zero")), means

    with randomness.keyed_by(batch.get("key")):
        outputs, backward = layerwise.forward(model, batch["image"])
    at_outputs, means = _for_each(alone, (batch, outputs))
    return backward(at_outputs), outputs, means


def _for_each(function: Callable[[Any], Any], stacked: Any) -> Any:
    """Calls `function` on each example as a batch of one, so that none can see another."""
    if tf.nest.flatten(stacked)[0].shape[0] == 1:
        return _as_batch(function(stacked))
    return tf.vectorized_map(lambda example: function(_as_batch(example)), stacked, warn=False)


def _as_batch(example: Any) -> Any:
    return tf.nest.map_structure(lambda value: value[None], example)


def _first(batch: Any) -> Any:
    return tf.nest.map_structure(lambda values: values[0], batch)


def _with_total(means: Shares) -> Shares:
    return {**means, "loss": tf.add_n(list(means.values()))}


def _fitting_size(model: tf_keras.Model, batch: Batch) -> int:
    values = sum(weight.shape.num_elements() for weight in model.trainable_variables)
    pixels = batch["image"].shape[1:-1].num_elements()
    size = min(_MOST_VALUES // values, _MOST_PIXELS // pixels, _MOST_TOGETHER)
    return size if size >= _LEAST_TOGETHER else 1
