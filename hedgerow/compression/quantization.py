"""Quantization-aware training."""

import functools
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.compression import choosing, observing
from hedgerow.configs.compression import Quantization
from hedgerow.core.loss import Batch, Loss, penalty
from hedgerow.core.technique import Batches, Copies, Technique, register_technique
from hedgerow.graph import adjusting, flat, patterns, quantizers, rounding
from hedgerow.graph.rounding import Rounding

_NEVER = 2**62


@register_technique(Quantization)
class Quantizer(Technique):
    """Rounds weights and activations in the forward pass, as the int8 file will.

    Batch norm goes on training. Scaling a channel keeps it on its grid, so folding changes nothing.
    """

    config: Quantization
    reads_data = (
        "it calibrates its ranges. Remove it, and export with --precision=int8 and "
        "--calibration_data=PUBLIC_IMAGES."
    )

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        config, graph = self.config, flat.Graph(model)
        self.loss_names = ("pact_loss",) if config.ranges == "pact" else ()
        self.events = [self.step_of("start")]
        self.settled_at = self.events[0]
        never_freezes = config.freeze_ranges_at is None
        self._freeze_ranges = _NEVER if never_freezes else self.step_of("freeze_ranges_at")
        self._step = self.state["step"] = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._names = [layer.name for layer in graph.calls()]
        chosen = choosing.chosen_layers(model, config, None)
        self._kernels = [layer for layer in chosen if flat.has_kernel(layer)]
        for layer in self._kernels:
            adjusting.adjust_kernel(layer, functools.partial(self._rounded, layer))
        if config.freeze_batch_norm_at is not None:
            for layer, nodes in graph.calls().items():
                if all(node.kind is layers.BatchNormalization for node in nodes):
                    self._freeze_later(layer, self.step_of("freeze_batch_norm_at"))
        in_float = set(self._names) - {layer.name for layer in chosen}
        points = quantizers.with_own_range(graph, in_float)
        self._roundings = {point.node: self._rounding(point) for point in points}
        return graph.followed_by(self._roundings)

    def on_event(self, step: int, model: tf_keras.Model, batches: Batches, copies: Copies) -> None:
        """Calibrates each range to the mean of some batches' extremes."""
        sample = batches(self.config.calibration_batches)
        own = set(self._roundings.values())
        for layer in own:
            layer.phase.assign(rounding.OFF)
        for layer, ends in observing.mean_of_inputs(model, own, observing.extremes, sample).items():
            for copy in copies(layer.range):
                copy.assign(ends)
        self.after_update(tf.constant(step, tf.int64), copies)

    def losses(self, batch: Batch, outputs: Any, so_far: dict[str, Loss]) -> dict[str, Loss]:
        if not self.loss_names:
            return {}
        squares = [tf.reduce_sum(tf.square(layer.ends())) for layer in self._roundings.values()]
        loss = self.config.pact_decay * tf.add_n(squares)
        return penalty(so_far, "pact_loss", loss, batch)

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        self._step.assign(step)
        running = tf.where(step < self._freeze_ranges, rounding.ADAPTING, rounding.FROZEN)
        phase = tf.where(step < self.events[0], rounding.OFF, running)
        for layer in self._roundings.values():
            for copy in copies(layer.phase):
                copy.assign(phase)

    def statistics(self) -> dict[str, float]:
        bits = {
            f"weight_bits/{k.name}": self._setting(k.name, "weight_bits") for k in self._kernels
        }
        tops = {f"range_top/{r.point}": float(r.ends()[1]) for r in self._roundings.values()}
        return bits | tops

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        return adjusting.bake(model)

    def _setting(self, name: str, key: str) -> Any:
        value = getattr(self.config, key)
        for override in self.config.overrides:
            matched = patterns.select(self._names, override.layers, "quantization.overrides")
            if name in matched and getattr(override, key) is not None:
                value = getattr(override, key)
        return value

    def _rounding(self, point: quantizers.Point) -> Rounding:
        owner = quantizers.base_name(point.owner)
        bits = self._setting(owner, "activation_bits")
        symmetric = self._setting(owner, "symmetric_activations")
        learned = self.config.ranges != "tracked"
        return Rounding(point.owner, bits, symmetric, learned, name=f"{point.owner}/rounding")

    def _rounded(self, layer: layers.Layer, kernel: tf.Tensor, _: bool) -> tf.Tensor:
        grid = quantizers.on_grid(kernel, layer, self._setting(layer.name, "weight_bits"))
        grid = tf.where(self._step < self.events[0], kernel, grid)
        # The value is the grid's, exactly, and the gradient passes straight through.
        return tf.stop_gradient(grid) + (kernel - tf.stop_gradient(kernel))

    def _freeze_later(self, layer: layers.BatchNormalization, step: int) -> None:
        plain = layer.call

        def call(inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
            return plain(inputs, training=self._step < step if training else False)

        vars(layer)["call"] = call
