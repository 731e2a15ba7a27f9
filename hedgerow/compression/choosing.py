"""What every technique's keys come down to: some layers, and some steps."""

from collections.abc import Callable

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.configs.compression import LayerChoice
from hedgerow.configs.times import steps
from hedgerow.core.technique import Technique
from hedgerow.errors import UserError
from hedgerow.graph import flat, kinds, patterns


def chosen_layers(
    model: tf_keras.Model,
    config: LayerChoice,
    types: tuple[type[layers.Layer], ...] | None = flat.KERNEL_LAYERS,
) -> list[layers.Layer]:
    """The layers that the config picks, in the order in which they run. None is any type."""
    eligible = {
        layer.name: layer
        for layer in flat.Graph(model).calls()
        if not types or kinds.of(layer) in types
    }
    everything = [layer.name for layer in model.layers]
    picked = patterns.select(list(eligible), config.layers, f"{config.type}.layers")
    picked -= patterns.select(everything, config.exclude, f"{config.type}.exclude")
    if not picked:
        raise UserError(f"{config.type}.exclude leaves no layer to act on. Narrow it.")
    return [layer for name, layer in eligible.items() if name in picked]


def step_of(technique: Technique, key: str) -> int:
    """The time under `key`, which must lie within the run."""
    step, length = steps(getattr(technique.config, key)), technique.task.context.train_steps
    if length is not None and step > length:
        raise UserError(
            f"{technique.config.type}.{key} is step {step}, beyond the run's {length}. "
            "Lower it, or train for longer."
        )
    return step


def window(technique: Technique) -> Callable[[tf.Tensor], tf.Tensor]:
    """Tells whether a step lies from `start` up to `end`."""
    start, end = step_of(technique, "start"), step_of(technique, "end")
    return lambda step: (step >= start) & (step < end)
