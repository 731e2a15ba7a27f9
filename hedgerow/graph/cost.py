"""Counts a model's parameters and arithmetic."""

import dataclasses
import math

import numpy as np
import tf_keras
from tf_keras import layers

from hedgerow.graph import flat
from hedgerow.graph.rounding import Rounding

_COUNTED = (*flat.KERNEL_LAYERS, layers.Conv1D, layers.SeparableConv2D, layers.Conv2DTranspose)


@dataclasses.dataclass(frozen=True)
class LayerCost:
    """One layer's cost for one image, over all its calls."""

    name: str
    kind: str
    shape: tuple[int, ...]
    parameters: int
    """Without batch norm's moving statistics, as published counts are."""
    nonzero: int
    kernel_size: int
    kernel_zeros: int
    macs: int
    """Multiply-accumulates of Keras' own convolutions and dense layers. Others count as none."""


def by_layer(model: tf_keras.Model) -> list[LayerCost]:
    """Counts the parameters and multiply-accumulates of each layer."""
    calls = flat.Graph(model).calls().items()
    return [_cost(layer, nodes) for layer, nodes in calls if not isinstance(layer, Rounding)]


def totals(costs: list[LayerCost]) -> dict[str, float]:
    """Sums up the `model` block of `results.json`. Sparsity is the share of zeros in kernels."""
    kernel_size = sum(cost.kernel_size for cost in costs)
    return {
        "parameters": sum(cost.parameters for cost in costs),
        "nonzero": sum(cost.nonzero for cost in costs),
        "macs": sum(cost.macs for cost in costs),
        "sparsity": sum(cost.kernel_zeros for cost in costs) / max(kernel_size, 1),
    }


def _cost(layer: tf_keras.layers.Layer, nodes: list[flat.Node]) -> LayerCost:
    learned = [weight.numpy() for weight in layer.weights if weight.trainable]
    kernel = flat.kernel(layer).numpy() if flat.has_kernel(layer) else np.zeros(0)
    return LayerCost(
        name=layer.name,
        kind=type(layer).__name__,
        shape=nodes[0].shape,
        parameters=sum(values.size for values in learned),
        nonzero=sum(int(np.count_nonzero(values)) for values in learned),
        kernel_size=kernel.size,
        kernel_zeros=kernel.size - int(np.count_nonzero(kernel)),
        macs=sum(map(_macs, nodes)),
    )


def _macs(node: flat.Node) -> int:
    if node.kind not in _COUNTED:
        return 0
    # A transposed convolution applies its kernel once for each place of its input.
    places = (node.inputs[0] if node.kind is layers.Conv2DTranspose else node).shape[:-1]
    kernels = [weight for weight in node.layer.weights if weight is not node.layer.bias]
    return math.prod(places) * sum(kernel.shape.num_elements() for kernel in kernels)
