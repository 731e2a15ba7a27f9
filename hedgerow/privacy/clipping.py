"""Each example's own gradient, clipped, and their sum."""

from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.core import gradients
from hedgerow.core.gradients import Observer, Shares
from hedgerow.core.task import Batch, Task

# Gradients and pixels that one micro-batch may hold. Past a few examples of a large model, running
# them together gains no speed.
_MOST_VALUES = 2**22
_MOST_PIXELS = 2**17
_LEAST_TOGETHER = 8


def by_example(task: Task, batch: Batch, model: tf_keras.Model) -> tuple[list[tf.Tensor], Any, Any]:
    """Each example's gradients, outputs and losses, stacked. None has seen another example."""

    def alone(example: Batch) -> tuple[list[tf.Tensor], Any, Shares]:
        single = {name: value[None] for name, value in example.items()}
        with tf.GradientTape() as tape:
            outputs, losses = task.forward(single, model, training=True)
            means = gradients.means(losses, single)
            means["loss"] = tf.add_n(list(means.values()))
        found = tape.gradient(
            means["loss"], model.trainable_variables, unconnected_gradients="zero"
        )
        return found, tf.nest.map_structure(lambda output: output[0], outputs), means

    if batch["image"].shape[0] != 1:
        return tf.vectorized_map(alone, batch, warn=False)
    only = alone({name: value[0] for name, value in batch.items()})
    return tf.nest.map_structure(lambda value: value[None], only)


def clipped_sum(
    task: Task, batch: Batch, model: tf_keras.Model, norm: float, observe: Observer
) -> tuple[list[tf.Tensor], Shares]:
    """The sum of the examples' clipped gradients, and the sums of their losses."""
    size = task.config.train_data.micro_batch_size or _fitting_size(model, batch)
    rows = tf.shape(batch["image"])[0]

    # A function of its own, so that the model is traced once.
    @tf.function(autograph=False)
    def of_part(number: tf.Tensor) -> tuple[list[tf.Tensor], Shares]:
        places = number * size + tf.range(size)
        part = {name: tf.gather(v, tf.minimum(places, rows - 1)) for name, v in batch.items()}
        part["weight"] = part.get("weight", 1.0) * tf.cast(places < rows, tf.float32)
        each, outputs, losses = by_example(task, part, model)
        observe(part, outputs, losses)
        flat = [tf.reshape(gradient, [size, -1]) for gradient in each]
        norms = tf.sqrt(tf.add_n([tf.reduce_sum(tf.square(rows), 1) for rows in flat]))
        factors = norm / tf.maximum(norms, norm)
        totals = [
            tf.reshape(factors[None] @ rows, gradient.shape[1:])
            for rows, gradient in zip(flat, each, strict=True)
        ]
        return totals, {name: tf.reduce_sum(values) for name, values in losses.items()}

    return gradients.summed(of_part, (rows + size - 1) // size)


def _fitting_size(model: tf_keras.Model, batch: Batch) -> int:
    values = sum(weight.shape.num_elements() for weight in model.trainable_variables)
    size = min(
        _MOST_VALUES // values, _MOST_PIXELS // batch["image"].shape[1:-1].num_elements(), 128
    )
    return size if size >= _LEAST_TOGETHER else 1
