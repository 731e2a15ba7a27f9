"""The techniques that zero single weights."""

import abc
import functools
import logging
import zlib

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.compression import choosing, masks
from hedgerow.configs.compression import (
    ConstantSparsity,
    LearnedSparsity,
    MagnitudePruning,
    SparsitySchedule,
)
from hedgerow.configs.times import steps
from hedgerow.core.loss import Batch, Loss, penalty
from hedgerow.core.technique import Batches, Copies, Technique, register_technique, without_average
from hedgerow.errors import UserError, some
from hedgerow.graph import adjusting, flat

logger = logging.getLogger(__name__)


class Masking(Technique, abc.ABC):
    """Keeps a mask for each chosen kernel, and applies it after every update."""

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        self.layers = self.choose(model)
        for layer in self.layers:
            self.state[layer.name] = tf.Variable(tf.ones(flat.kernel(layer).shape), trainable=False)
        return model

    def choose(self, model: tf_keras.Model) -> list[layers.Layer]:
        return choosing.chosen_layers(model, self.config)

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        self.update_masks(step)
        for layer in self.layers:
            # The average too: it would otherwise keep pruned weights alive in the export.
            for kernel in copies(flat.kernel(layer)):
                kernel.assign(kernel * self.state[layer.name])

    @abc.abstractmethod
    def update_masks(self, step: tf.Tensor) -> None:
        """Changes the masks if that is due. Runs in the graph after each update."""

    def statistics(self) -> dict[str, float]:
        zeros = {name: mask.numpy() == 0 for name, mask in self.state.items() if mask.shape.rank}
        overall = sum(map(np.sum, zeros.values())) / sum(map(np.size, zeros.values()))
        by_layer = {f"sparsity/{name}": float(zero.mean()) for name, zero in zeros.items()}
        return {"sparsity": float(overall), **by_layer}

    def marks(self) -> list[tf.Tensor | float]:
        """Returns offsets for each kernel's scores: `GONE` where filter pruning cuts, else 0."""
        found = ([t.remaining(layer) for t in self.task.techniques] for layer in self.layers)
        return [
            sum(tf.where(k, 0.0, masks.GONE) for k in kept if k is not None) + 0.0 for kept in found
        ]

    def set_masks(self, new: list[tf.Tensor]) -> None:
        for layer, mask in zip(self.layers, new, strict=True):
            self.state[layer.name].assign(mask)


def _freeze_step(technique: Technique) -> int:
    """Checks the schedule against the run, and gives the last step at which masks change."""
    config: SparsitySchedule = technique.config
    last = technique.step_of("start" if config.schedule == "one_shot" else "end")
    if config.initial_sparsity > config.final_sparsity:
        logger.warning("%s falls from initial_sparsity to final_sparsity.", config.type)
    return last if config.freeze_at is None else technique.step_of("freeze_at")


@register_technique(MagnitudePruning)
class MagnitudePruner(Masking):
    """Zeroes the smallest weights, more of them as the schedule goes on."""

    config: MagnitudePruning

    def choose(self, model: tf_keras.Model) -> list[layers.Layer]:
        self.settled_at = _freeze_step(self)
        chosen = super().choose(model)
        if self.config.n_of_m is None:
            return chosen
        m = self.config.n_of_m[1]
        fitting = [
            layer
            for layer in chosen
            if not isinstance(layer, layers.DepthwiseConv2D) and layer.kernel.shape[-2] % m == 0
        ]
        if not fitting:
            raise UserError(f"n_of_m needs a layer whose input channels are a multiple of {m}.")
        if left := [layer.name for layer in chosen if layer not in fitting]:
            logger.info("Left dense, having no runs of %d input channels: %s.", m, some(left))
        return fitting

    def prepare(self, model: tf_keras.Model, batches: Batches) -> None:
        self.after_update(tf.constant(0, tf.int64), without_average)

    def update_masks(self, step: tf.Tensor) -> None:
        config, start = self.config, steps(self.config.start)
        turns = [start, self.settled_at, *map(steps, config.boundaries)]
        turns += [] if config.schedule == "one_shot" else [steps(config.end)]
        regular = (
            (step >= start)
            & (step <= self.settled_at)
            & ((step - start) % steps(config.update_interval) == 0)
        )

        def choose_anew() -> None:
            kernels = [flat.kernel(layer) for layer in self.layers]
            level = masks.sparsity_at(config, step)
            self.set_masks(masks.by_magnitude(kernels, level, config, self.marks()))

        tf.cond(
            regular | tf.reduce_any(step == tf.constant(turns, tf.int64)), choose_anew, lambda: None
        )


@register_technique(ConstantSparsity)
class ZeroKeeper(Masking):
    """Keeps at zero the weights that are zero in the first checkpoint."""

    def prepare(self, model: tf_keras.Model, batches: Batches) -> None:
        if not self.task.config.init_checkpoint:
            raise UserError(
                "constant_sparsity keeps a checkpoint's zeros. Set task.init_checkpoint."
            )
        self.set_masks([tf.cast(flat.kernel(layer) != 0, tf.float32) for layer in self.layers])
        if self.statistics()["sparsity"] < 0.01:
            logger.warning("constant_sparsity found next to no zeros in task.init_checkpoint.")

    def update_masks(self, step: tf.Tensor) -> None:
        """Leaves the masks as `prepare` set them."""


@register_technique(LearnedSparsity)
class SparsityLearner(Masking):
    """Regularization-based sparsity (Kozlov et al., 2020).

    While a weight's gate is learned, noise opens or shuts it at each step, and the gradient passes
    straight through. At the freeze the lowest gates shut for good, as many as were asked for.
    """

    config: LearnedSparsity
    loss_names = ("sparsity_loss",)
    _OPEN = float(np.log(99))
    _TOLERANCE = 0.05

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        self.settled_at = _freeze_step(self)
        super().transform(model)
        self._step = self.state["step"] = tf.Variable(0, dtype=tf.int64, trainable=False)
        opened = tf_keras.initializers.Constant(self._OPEN / self.config.gate_speed)
        self._gates = {}
        for layer in self.layers:
            shape = flat.kernel(layer).shape
            self._gates[layer.name] = layer.add_weight(
                f"{layer.name}/gate", shape, initializer=opened
            )
            adjusting.adjust_kernel(layer, functools.partial(self._gated, layer.name))
        return model

    def losses(self, batch: Batch, outputs: object, so_far: dict[str, Loss]) -> dict[str, Loss]:
        gates = [self._straight_through(self._logits(name)) for name in self._gates]
        density = tf.add_n(list(map(tf.reduce_sum, gates))) / sum(
            g.shape.num_elements() for g in gates
        )
        miss = (density - 1 + masks.sparsity_at(self.config, self._step)) / self._TOLERANCE
        loss = tf.where(self._step < self.settled_at, tf.square(miss), 0.0)
        return penalty(so_far, "sparsity_loss", loss, batch)

    def prepare(self, model: tf_keras.Model, batches: Batches) -> None:
        if not self.settled_at:
            raise UserError("learned_sparsity needs steps to learn in. Raise its `end`.")

    def update_masks(self, step: tf.Tensor) -> None:
        self._step.assign(step)

        def shut() -> None:
            gates = list(map(tf.add, self._gates.values(), self.marks()))
            self.set_masks(masks.keep_highest(gates, self.config.final_sparsity))

        tf.cond(step == self.settled_at, shut, lambda: None)

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        return adjusting.bake(model)

    def _logits(self, name: str) -> tf.Tensor:
        return self.config.gate_speed * adjusting.in_float32(self._gates[name])

    def _gated(self, name: str, kernel: tf.Tensor, training: bool) -> tf.Tensor:
        logits = self._logits(name)
        if training:
            seed = [self.task.context.seed ^ zlib.crc32(name.encode()), self._step]
            draw = tf.random.stateless_uniform(kernel.shape, tf.stack(seed), 1e-6, 1 - 1e-6)
            logits += tf.math.log(draw / (1 - draw))
        return kernel * tf.where(self._step < self.settled_at, self._straight_through(logits), 1.0)

    @staticmethod
    def _straight_through(logits: tf.Tensor) -> tf.Tensor:
        soft = tf.sigmoid(logits)
        return tf.cast(logits > 0, tf.float32) + (soft - tf.stop_gradient(soft))
