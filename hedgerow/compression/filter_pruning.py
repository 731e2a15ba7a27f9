"""Filter pruning: channels are masked while the model trains, and cut out when it is finished."""

import logging
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.compression import choosing, importance, observing
from hedgerow.compression.channel_plan import ChannelPlan
from hedgerow.compression.reconstruction import Reconstruction
from hedgerow.configs.compression import FilterPruning
from hedgerow.core.loss import Batch
from hedgerow.core.task import Task
from hedgerow.core.technique import Batches, Copies, Technique, register_technique
from hedgerow.errors import UserError, some
from hedgerow.graph import adjusting, flat, narrowing, patterns
from hedgerow.graph.flat import Node

logger = logging.getLogger(__name__)

_DEFAULT_KEEP_MACS = 0.5


class OutOfReachError(UserError):
    """The model cannot be pruned as far as was asked for."""


@register_technique(FilterPruning)
class FilterPruner(Technique):
    config: FilterPruning
    task: Task

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        config = self.config
        chosen = choosing.chosen_layers(model, config, (layers.Conv2D, layers.Dense))
        self._plan = plan = ChannelPlan(flat.Graph(model), chosen, config.round_to)
        if config.reads_data:
            self.reads_data = (
                f"`{config.importance}` scores channels by it. Set `importance` to l2."
            )
        self._calls = plan.graph.calls()
        everything = plan.all_channels()
        self._alive = self.state["alive"] = tf.Variable(everything, trainable=False)
        if config.ratio is None:
            self._measure, self._target = plan.share_of_macs, config.keep_macs or _DEFAULT_KEEP_MACS
        else:
            self._measure, self._target = plan.share_of_channels, 1 - config.ratio
        least = self._measure(plan.cut(everything, everything * 1.0, self._measure, 0, evenly=True))
        self._kept = self._kept_by_group()
        if least > self._target and not config.ratios:
            raise OutOfReachError(
                f"filter_pruning cannot get below {least:.3f} of this model, and {self._target:g} "
                "was asked for. Ask for less, lower round_to, or choose more layers."
            )
        start = self.step_of("start")
        end = self.step_of("end") if config.rounds > 1 else start
        self.events = sorted(
            set(np.linspace(start, end, config.rounds).round().astype(int).tolist())
        )
        self.settled_at = end
        return model

    def prepare(self, model: tf_keras.Model, batches: Batches) -> None:
        if opaque := self._plan.coupled.opaque:
            logger.info("filter_pruning leaves the channels around %s whole.", some(opaque))

    def on_event(self, step: int, model: tf_keras.Model, batches: Batches, copies: Copies) -> None:
        config, alive = self.config, self._alive.numpy()
        progress = (self.events.index(step) + 1) / len(self.events)
        repair = None
        if config.importance == "reconstruction":
            images = (batch["image"] for batch in batches(config.batches))
            repair = Reconstruction(self._plan, model, images)
        scores = repair.scores(alive) if repair else self._scores(model, batches, alive)
        if config.ratios:
            alive = self._plan.cut_each(alive, scores, self._kept**progress)
        else:
            target, evenly = self._target**progress, config.scope == "layer"
            alive = self._plan.cut(alive, scores, self._measure, target, evenly)
        self._alive.assign(alive)
        if repair:
            _assign(repair.refitted(alive), copies)
        self.after_update(tf.constant(step), copies)
        norms = [x for x, nodes in self._calls.items() if nodes[0].uses_batch_statistics]
        if norms:
            fresh = observing.mean_of_inputs(
                model, norms, observing.moments, batches(config.batches)
            )
            for layer, (mean, variance) in fresh.items():
                _assign([(layer.moving_mean, mean), (layer.moving_variance, variance)], copies)

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        for layer in self._calls:
            # Biases and batch norm's weights too, or a masked channel would give a constant.
            for weight, mask in zip(layer.weights, self._masks(layer), strict=False):
                if weight.trainable:
                    for copy in copies(weight):
                        copy.assign(copy * tf.cast(mask, tf.float32))

    def remaining(self, layer: layers.Layer) -> tf.Tensor | None:
        return self._masks(layer)[0]

    def statistics(self) -> dict[str, float]:
        alive = self._alive.numpy()
        kept = self._plan.kept(alive)
        by_layer = {f"channels/{node.name}": int(kept[node].sum()) for node in self._plan.makers}
        return {"macs_kept": self._plan.share_of_macs(alive), **by_layer}

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        kept = self._plan.kept(self._alive.numpy())
        staying = {node.name: kept[node] for node in self._plan.makers}
        return narrowing.narrow(adjusting.bake(model), staying)

    def _scores(self, model: tf_keras.Model, batches: Batches, alive: np.ndarray) -> np.ndarray:
        method, kept = self.config.importance, self._plan.kept(alive)
        if method == "taylor":
            by_node = self._taylor(model, batches(self.config.batches))
        else:
            by_node = {n: importance.of_weights(n, method, kept[n]) for n in self._plan.makers}
        return self._plan.scores(by_node, alive)

    def _kept_by_group(self) -> np.ndarray:
        """Returns each group's share to keep, by the highest of its layers' `ratios`."""
        groups = [{node.name for node in self._plan.makers_of(g)} for g in self._plan.groups]
        kept, names = np.ones(len(groups)), sorted(set().union(*groups))
        for pattern, ratio in self.config.ratios.items():
            matched = patterns.select(names, [pattern], "filter_pruning.ratios")
            kept = np.minimum(kept, [1 - ratio if group & matched else 1 for group in groups])
        return kept

    def _masks(self, layer: layers.Layer) -> list[tf.Tensor]:
        node, ids = self._calls[layer][0], self._plan.coupled.ids
        kept = {each: tf.gather(self._alive, ids[each]) for each in (node, node.inputs[0])}
        return narrowing.weight_masks(node, kept)

    def _taylor(self, model: tf_keras.Model, batches: Iterator[Batch]) -> dict[Node, np.ndarray]:
        nodes = self._plan.makers

        @tf.function(autograph=False)
        def gradients(batch: Batch) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                loss = self.task.validation_step(batch, model)["loss"]
            kernels = [node.layer.kernel for node in nodes]
            return tape.gradient(loss, kernels, unconnected_gradients="zero")

        seen = zip(*map(gradients, batches), strict=True)
        return {
            node: importance.taylor(node.layer, each)
            for node, each in zip(nodes, seen, strict=True)
        }


def _assign(values: list[tuple[tf.Variable, np.ndarray]], copies: Copies) -> None:
    for variable, value in values:
        for copy in copies(variable):
            copy.assign(value)
