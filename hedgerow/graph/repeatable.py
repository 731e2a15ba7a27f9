"""What `runtime.deterministic` needs on a GPU, where TensorFlow lacks some repeatable gradients."""

from collections.abc import Iterator
from types import MethodType
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.errors import UserError

_FAKE_QUANTIZATION = "the quantization technique"
_UNREPEATABLE = {
    "ResizeNearestNeighborGrad": "nearest resizing",
    "FakeQuantWithMinMaxVarsGradient": _FAKE_QUANTIZATION,
    "FakeQuantWithMinMaxVarsPerChannelGradient": _FAKE_QUANTIZATION,
    "CropAndResizeGradImage": "crop_and_resize",
}


def choose(model: tf_keras.Model) -> None:
    """Has nearest resizing pick rows and columns, whose gradient is summed in a fixed order."""
    for layer in model.layers:
        if type(layer) in (layers.Resizing, layers.UpSampling2D) and (
            layer.interpolation == "nearest"
        ):
            # Through `vars`, since Keras would otherwise track it as part of the layer's state.
            vars(layer)["call"] = MethodType(_nearest, layer)


def is_chosen(model: tf_keras.Model) -> bool:
    return any(getattr(layer.call, "__func__", None) is _nearest for layer in model.layers)


def check(step: tf.Graph) -> None:
    """Refuses a traced step that TensorFlow would stop on a GPU, with a less helpful message."""
    for node in nodes(step):
        part = _UNREPEATABLE.get(node.op)
        if node.op.startswith("FusedBatchNormGrad") and not node.attr["is_training"].b:
            part = "a frozen batch norm that follows a trained layer"
        if part:
            raise UserError(
                f"TensorFlow has no repeatable GPU kernel for the gradient of {part} ({node.name})."
                " Set runtime.deterministic=false, or train on the CPU with runtime.num_gpus=0."
            )


def nodes(graph: tf.Graph) -> Iterator[Any]:
    """Each operation's definition, also inside branches, loops and called functions."""
    definition = graph.as_graph_def()
    yield from definition.node
    for function in definition.library.function:
        yield from function.node_def


def _nearest(layer: layers.Layer, inputs: tf.Tensor) -> tf.Tensor:
    wanted = layer.compute_output_shape(inputs.shape)
    for axis in (1, 2):
        centres = (np.arange(wanted[axis]) + 0.5) * inputs.shape[axis] / wanted[axis]
        inputs = tf.gather(inputs, centres.astype(np.int32), axis=axis)
    return inputs
