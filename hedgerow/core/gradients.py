"""Computes the gradients of a batch, whole or in micro-batches."""

from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.core.loss import Batch, Loss
from hedgerow.errors import UserError

Forward = Callable[[Batch, tf_keras.Model, bool], tuple[Any, dict[str, Loss]]]
"""Runs a model on a batch, in training mode or not, and returns its outputs and losses."""
Observer = Callable[[Batch, Any, Collection[str]], None]
"""Is called with each micro-batch, the model's outputs for it, and the losses' names."""
Shares = dict[str, tf.Tensor]
"""This replica's share of each loss, and under `loss` of their total."""


def of_batch(
    forward: Forward,
    batch: Batch,
    model: tf_keras.Model,
    optimizer: Any,
    observe: Observer,
    micro_batch_size: int | None,
) -> tuple[list[tf.Tensor], Shares]:
    """Returns this replica's share of the gradients and of the losses of the global batch."""
    scaled = isinstance(optimizer, tf_keras.mixed_precision.LossScaleOptimizer)
    count, part = _micro_batches(batch, micro_batch_size)

    def weigh(number: tf.Tensor) -> dict[str, tf.Tensor]:
        # Weights come from the labels, so in a graph the model is pruned from this pass.
        piece = part(number)
        return _weights(forward(piece, model, False)[1], piece)

    known = _over_replicas(summed(weigh, count)) if count > 1 else None

    def differentiate(number: tf.Tensor) -> tuple[dict[int, tf.Tensor], Shares]:
        piece = part(number)
        with tf.GradientTape() as tape:
            outputs, losses = forward(piece, model, True)
            weights = known or _over_replicas(_weights(losses, piece))
            shares = {
                name: sums(loss, piece)[0]
                / divisor(weights[name], loss.extra_weight, loss.min_weight)
                for name, loss in losses.items()
            }
            total = tf.add_n(list(shares.values())) + regularization(model) / count
            target = optimizer.get_scaled_loss(total) if scaled else total
        observe(piece, outputs, losses)
        found = enumerate(tape.gradient(target, model.trainable_variables))
        reached = {place: tf.convert_to_tensor(each) for place, each in found if each is not None}
        return reached, {**shares, "loss": total}

    reached, shares = summed(differentiate, count)
    gradients = [reached.get(place) for place in range(len(model.trainable_variables))]
    return optimizer.get_unscaled_gradients(gradients) if scaled else gradients, shares


def sums(loss: Loss, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
    """Sums the loss's values and its weights over the batch, leaving out padding."""
    counted = batch.get("weight", tf.ones_like(loss.values))
    return tf.reduce_sum(loss.values * counted), tf.reduce_sum(loss.weights * counted)


def divisor(weight: tf.Tensor, extra_weight: float, min_weight: float) -> tf.Tensor:
    """Returns the denominator of a `Loss` whose weights add up to `weight`."""
    weight = tf.maximum(weight + extra_weight, min_weight)
    return tf.where(weight > 0, weight, tf.ones_like(weight))


def means(losses: dict[str, Loss], batch: Batch) -> dict[str, tf.Tensor]:
    """Averages each loss over this batch alone, without the other replicas."""
    totals = {name: sums(loss, batch) for name, loss in losses.items()}
    return {
        name: value / divisor(weight, losses[name].extra_weight, losses[name].min_weight)
        for name, (value, weight) in totals.items()
    }


def regularization(model: tf_keras.Model) -> tf.Tensor:
    """Returns this replica's share of the model's regularization losses."""
    losses = [tf.cast(loss, tf.float32) for loss in model.losses]
    return tf.nn.scale_regularization_loss(tf.add_n(losses)) if losses else tf.zeros(())


def summed(function: Callable[[tf.Tensor], Any], count: int | tf.Tensor) -> Any:
    """Adds up `function(n)` for n below `count`, one call at a time so that memory stays flat."""

    def add(number: tf.Tensor, total: Any) -> tuple[tf.Tensor, Any]:
        with tf.control_dependencies(tf.nest.flatten(total)):
            return number + 1, tf.nest.map_structure(tf.add, total, function(tf.identity(number)))

    state = tf.constant(1), function(tf.constant(0))
    replicas = tf.distribute.get_replica_context().num_replicas_in_sync
    if isinstance(count, int) and (count == 1 or replicas > 1):
        # Replicas cannot talk inside a loop, as synchronized batch norm has them do.
        for _ in range(count - 1):
            state = add(*state)
        return state[1]
    return tf.while_loop(lambda number, _: number < count, add, state, parallel_iterations=1)[1]


def _micro_batches(batch: Batch, size: int | None) -> tuple[int, Callable[[tf.Tensor], Batch]]:
    rows = batch["image"].shape[0]
    if size is None or (rows is not None and size >= rows):
        return 1, lambda _: batch
    if rows is None or rows % size:
        raise UserError(
            f"micro_batch_size is {size}, and a replica's batch has {rows or 'a varying count of'} "
            "examples. Make that a multiple of it."
        )
    stacked = {name: tf.reshape(v, [-1, size, *v.shape[1:]]) for name, v in batch.items()}
    return rows // size, lambda number: {name: v[number] for name, v in stacked.items()}


def _weights(losses: dict[str, Loss], batch: Batch) -> dict[str, tf.Tensor]:
    counted = batch.get("weight", tf.ones(tf.shape(batch["image"])[:1]))
    return {name: tf.reduce_sum(loss.weights * counted) for name, loss in losses.items()}


def _over_replicas(weights: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    replica = tf.distribute.get_replica_context()
    return replica.all_reduce("sum", tf.nest.map_structure(tf.stop_gradient, weights))
