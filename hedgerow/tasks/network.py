"""Finishes a task's network for training: narrowed, with its norms, and with layers frozen."""

from collections.abc import Iterator

import tf_keras

from hedgerow.configs.task import TaskConfig
from hedgerow.configs.values import resolved
from hedgerow.graph import cpu_kernels, flat, narrowing
from hedgerow.models import normalization


def for_training(model: tf_keras.Model, config: TaskConfig) -> tf_keras.Model:
    """Applies what `config` says of any network to the plain `model`."""
    if config.model.widths:
        model = narrowing.with_widths(model, config.model.widths)
    model = normalization.replaced(model, config.model.norm_activation.norm)
    for layer in _frozen_layers(model, config):
        layer.trainable = False
    # Per-example gradients are taken from the standard kernels.
    if config.differential_privacy_config is None:
        cpu_kernels.choose(model)
    return model


def _frozen_layers(model: tf_keras.Model, config: TaskConfig) -> Iterator[tf_keras.layers.Layer]:
    needs_all = any(technique.needs_every_layer for technique in config.techniques)
    level = config.freeze_to_level if config.init_checkpoint and not needs_all else None
    width = resolved(config.model.input_size, "task.model.input_size")[1]
    # Once a layer is too coarse so is all that follows, even if it is as wide as before.
    coarse: set[flat.Node] = set()
    for node in flat.Graph(model).nodes:
        is_narrow = level is None or (len(node.shape) == 3 and 1 < node.shape[1] < width >> level)
        if is_narrow or coarse.intersection(node.inputs):
            coarse.add(node)
        if node.name.startswith("backbone/") and (config.freeze_backbone or node not in coarse):
            yield node.layer
