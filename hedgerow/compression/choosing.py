"""Picks the layers that a technique acts on."""

import tf_keras
from tf_keras import layers

from hedgerow.configs.compression import LayerChoice
from hedgerow.errors import UserError
from hedgerow.graph import flat, kinds, patterns


def chosen_layers(
    model: tf_keras.Model,
    config: LayerChoice,
    types: tuple[type[layers.Layer], ...] | None = flat.KERNEL_LAYERS,
) -> list[layers.Layer]:
    """Lists the layers that the config picks, in running order. `types=None` allows any."""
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
