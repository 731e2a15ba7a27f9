"""Makes a model's layers narrower, by slicing their weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.errors import UserError
from hedgerow.graph import coupling, flat
from hedgerow.graph.flat import Graph, Node, Tensor

Kept = Mapping[Node, Any]
"""For each node, whether each of its output channels stays: an array or a tensor."""


def weight_masks(node: Node, kept: Kept) -> list[tf.Tensor]:
    """Returns a mask of what stays for each of the layer's weights, which broadcasts against it."""
    layer, outputs = node.layer, tf.convert_to_tensor(kept[node])
    if node.kind is layers.BatchNormalization:
        return [outputs] * len(layer.weights)
    if node.kind not in flat.KERNEL_LAYERS:
        return []
    if node.kind is layers.DepthwiseConv2D:
        kernel = tf.reshape(outputs, [-1, layer.depth_multiplier])
    else:
        kernel = outputs & kept[node.inputs[0]][: layer.kernel.shape[-2], None]
    return [kernel, outputs] if layer.use_bias else [kernel]


def narrow(model: tf_keras.Model, staying: Mapping[str, np.ndarray]) -> tf_keras.Model:
    """Builds a model without the channels that `staying` marks false, or those coupled to them."""
    graph = Graph(model)
    coupled = coupling.couple(graph)
    alive = np.ones(len(coupled.fixed), bool)
    for node in graph.nodes:
        if node.name in staying:
            alive[coupled.ids[node][~staying[node.name]]] = False
    kept = {node: (alive | coupled.fixed)[ids] for node, ids in coupled.ids.items()}
    made: dict[layers.Layer, layers.Layer] = {}

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        if node.layer not in made:
            made[node.layer] = _narrowed(node, kept)
        return node.apply(inputs, made[node.layer])

    return graph.rewrite(rule)


def widths(model: tf_keras.Model) -> dict[str, int]:
    """Counts the output channels of each layer that can be pruned."""
    return {n.name: n.shape[-1] for n in Graph(model).nodes if coupling.makes_channels(n.layer)}


def with_widths(model: tf_keras.Model, plan: Mapping[str, int]) -> tf_keras.Model:
    """Narrows the named layers to so many channels, so that pruned weights can be loaded."""
    staying = {}
    for node, ids in coupling.couple(Graph(model)).ids.items():
        if node.name in plan:
            # By id, since around a grouped convolution one id stands for a channel of each group.
            distinct, counts = np.unique(ids, return_counts=True)
            staying[node.name] = np.isin(ids, distinct[np.cumsum(counts) <= plan[node.name]])
    narrowed = narrow(model, staying)
    reached = widths(narrowed)
    if wrong := [name for name in plan if reached.get(name, plan[name]) != plan[name]]:
        raise UserError(
            f"task.model.widths gives {wrong[0]} {plan[wrong[0]]} channels, which the model cannot "
            "have there. Leave the key out, and it is taken from task.init_checkpoint."
        )
    return narrowed


def _narrowed(node: Node, kept: Kept) -> layers.Layer:
    layer, width = node.layer, int(kept[node].sum())
    if node.kind is layers.Reshape:
        return flat.remade(layer, target_shape=(*layer.target_shape[:-1], width))
    masks = [mask.numpy() for mask in weight_masks(node, kept)]
    if not masks:
        return layer
    sliced = []
    for values, mask in zip(layer.get_weights(), masks, strict=True):
        if mask.ndim == 2:
            values = values[..., mask.any(axis=1), :][..., mask.any(axis=0)]
        sliced.append(values if mask.ndim == 2 else values[mask])
    key = "units" if node.kind is layers.Dense else "filters"
    return flat.remade(layer, sliced, **({key: width} if coupling.makes_channels(layer) else {}))
