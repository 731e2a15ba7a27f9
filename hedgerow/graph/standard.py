"""Translates a leaf layer or a bare TensorFlow operation into standard Keras layers."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.graph import attention, flat, kinds
from hedgerow.graph.calls import Call
from hedgerow.graph.flat import Tensor
from hedgerow.graph.layers import Dropout, Opaque

Namer = Callable[[str], str]

_WORDS = {
    layers.Conv2D: "conv",
    layers.DepthwiseConv2D: "depthwise",
    layers.BatchNormalization: "norm",
    layers.experimental.SyncBatchNormalization: "norm",
    layers.MaxPooling2D: "pool",
    layers.AveragePooling2D: "pool",
    layers.GlobalAveragePooling2D: "pool",
    layers.ZeroPadding2D: "pad",
    layers.Concatenate: "concat",
    layers.LayerNormalization: "norm",
}
_ACTIVATIONS = {
    "nn.relu": "relu",
    "nn.relu6": tf.nn.relu6,
    "nn.silu": "swish",
    "math.sigmoid": "sigmoid",
    "math.tanh": "tanh",
}
_MERGES = {
    "__operators__.add": layers.Add,
    "math.add": layers.Add,
    "math.add_n": layers.Add,
    "math.multiply": layers.Multiply,
}


def operands(node: Any) -> list[Tensor]:
    """The tensors that a Keras node computes on. A resize's size is read from its output."""
    if source := _upsampled(node):
        return source
    return node.keras_inputs[:1] if _is_plain_resize(node) else node.keras_inputs


def layers_for(node: Any, call: Call, name: Namer) -> list[layers.Layer] | None:
    """Makes the layers that in turn do what `node` does, or None if its own layer must stay."""
    layer, kind = node.layer, kinds.of(node.layer)
    if _symbol(node):
        return _for_operation(node, call, name)
    if not _has_config(layer):
        name(word_for(layer))  # Stored checkpoints have such a layer under the next name.
        return None
    can_be_copied = kind not in (None, layers.Lambda) and kinds.is_from_a_library(kind)
    if not can_be_copied or not call.is_plain or layer.activity_regularizer is not None:
        return None
    if kind is layers.EinsumDense and (layer.equation, layer.bias_axes) == ("abc,cd->abd", "d"):
        return [attention.as_dense(layer, name("dense")), *_activation(layer.activation, name)]
    if kind is Opaque:
        return [Opaque(layer.function, name("opaque"))]
    if kind is layers.Activation:
        return _activation(layer.activation, name)
    plain_relu = kind is layers.ReLU and not layer.negative_slope and not layer.threshold
    if plain_relu and layer.max_value in (None, 6):
        return _activation(tf.nn.relu if layer.max_value is None else tf.nn.relu6, name)
    if kind is layers.Dropout and layer.noise_shape is None:
        return [Dropout(layer.rate, name=name("dropout"))] if layer.rate else []
    if type(layer).__name__ == "StochasticDepth":
        rate = layer.get_config()["stochastic_depth_drop_rate"]
        return [Dropout(rate, whole_examples=True, name=name("drop_path"))] if rate else []
    if kind in (layers.UpSampling2D, layers.Resizing):
        return [_resize(node, layer.interpolation, name)]
    if kind is layers.SeparableConv2D:
        return [*_split_separable(layer, name("separable")), *_activation(layer.activation, name)]
    if kind in (*flat.KERNEL_LAYERS, layers.Conv2DTranspose):
        linear = flat.remade(layer, name=name(word_for(layer)), activation=None)
        return [linear, *_activation(layer.activation, name)]
    return [flat.remade(layer, name=name(word_for(layer)))]


def word_for(layer: layers.Layer) -> str:
    """Returns the stem of the name for an unnamed layer, such as `conv`."""
    return _WORDS.get(type(layer), type(layer).__name__.lower())


def _has_config(layer: layers.Layer) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):  # About initializers.
            layer.get_config()
    except NotImplementedError:
        return False
    return True


def _symbol(node: Any) -> str | None:
    return getattr(node.layer, "symbol", None)


def _upsampled(node: Any) -> list[Tensor]:
    """Returns the input of Model Garden's upsampling (reshape, tile, reshape) that `node` ends."""
    shapes = []
    for symbol in ("reshape", "tile", "reshape"):
        if _symbol(node) != symbol:
            return []
        shapes.append(tuple(node.outputs.shape[1:]))
        source = node.keras_inputs[0]
        node = source.node
    if source.shape.rank != 4 or len(shapes[1]) != 5 or None in shapes[1]:
        return []
    (height, width, channels), (_, rows, _, columns, _) = source.shape[1:], shapes[1]
    repeating = [
        (height * rows, width * columns, channels),
        (height, rows, width, columns, channels),
        (height, 1, width, 1, channels),
    ]
    return [source] if shapes == repeating else []


def _activation(function: Callable, name: Namer) -> list[layers.Layer]:
    return [] if kinds.is_linear(function) else [layers.Activation(function, name=name("act"))]


def _resize(node: Any, method: str, name: Namer) -> layers.Layer:
    height, width = node.outputs.shape[1:3]
    return layers.Resizing(height, width, interpolation=method, name=name("resize"))


def _for_operation(node: Any, call: Call, name: Namer) -> list[layers.Layer]:
    symbol, inputs, output = _symbol(node), node.keras_inputs, node.outputs
    if symbol == "identity" or (symbol == "cast" and output.dtype == inputs[0].dtype):
        return []
    if _upsampled(node):
        return [_resize(node, "nearest", name)]
    if _is_plain_reshape(node):
        return [layers.Reshape(output.shape[1:], name=name("reshape"))]
    if symbol in _ACTIVATIONS and len(node.call_args) == 1 and node.call_kwargs.keys() <= {"name"}:
        return _activation(tf_keras.activations.get(_ACTIVATIONS[symbol]), name)
    if symbol in _MERGES and len(inputs) > 1 and _are_maps(node):
        return [_MERGES[symbol](name=name(_MERGES[symbol].__name__.lower()))]
    if symbol == "math.add_n" and _are_maps(node):
        return []
    if symbol == "concat" and _joins_channels(inputs, output):
        return [layers.Concatenate(name=name("concat"))]
    if _is_plain_resize(node):
        return [_resize(node, node.call_kwargs.get("method", "bilinear"), name)]
    if symbol == "math.reduce_mean":
        axes = node.call_kwargs.get("axis", node.call_args[1:] and node.call_args[1])
        if tf.nest.flatten(axes) == [1, 2] and inputs[0].shape.rank == 4:
            return [
                layers.GlobalAveragePooling2D(keepdims=output.shape.rank == 4, name=name("pool"))
            ]
    return [_opaque(node, call, name(str(symbol).rpartition(".")[2]))]


def _is_plain_resize(node: Any) -> bool:
    is_resize = _symbol(node) == "image.resize" and len(node.call_args) <= 2
    return is_resize and not node.call_kwargs.get("antialias")


def _is_plain_reshape(node: Any) -> bool:
    """Whether `node` is a reshape that leaves the batch axis alone."""
    if _symbol(node) != "reshape" or len(node.keras_inputs) != 1:
        return False
    sizes = {t.shape[1:].num_elements() for t in (node.keras_inputs[0], node.outputs)}
    return len(sizes) == 1 and None not in sizes


def _are_maps(node: Any) -> bool:
    """Whether an operation has no constant, and Keras would broadcast its operands as it does."""
    others = [value for name, value in node.call_kwargs.items() if name != "name"]
    ranks = {tensor.shape.rank for tensor in node.keras_inputs}
    is_symbolic = len(tf.nest.flatten((node.call_args, others))) == len(node.keras_inputs)
    return is_symbolic and len(ranks) == 1 and min(ranks) > 1 and node.outputs.dtype.is_floating


def _joins_channels(inputs: Sequence[Tensor], output: Tensor) -> bool:
    if len(inputs) < 2 or output.shape.rank < 2 or not output.shape[1:].is_fully_defined():
        return False
    return output.shape[-1] == sum(tensor.shape[-1] for tensor in inputs)


def _opaque(node: Any, call: Call, name: str) -> Opaque:
    # Keras stores a slice as a dictionary, which only its own layer reads.
    is_slice = _symbol(node) == "__operators__.getitem"
    function = node.layer.call if is_slice else node.layer.function

    def run(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
        args, kwargs = call.arguments(tensors)
        return function(*args, **kwargs)

    return Opaque(run, name)


def _split_separable(layer: layers.SeparableConv2D, name: str) -> list[layers.Layer]:
    depthwise = layers.DepthwiseConv2D(
        layer.kernel_size,
        layer.strides,
        layer.padding,
        layer.depth_multiplier,
        dilation_rate=layer.dilation_rate,
        use_bias=False,
        depthwise_regularizer=layer.depthwise_regularizer,
        depthwise_constraint=layer.depthwise_constraint,
        name=f"{name}/depthwise",
    )
    pointwise = layers.Conv2D(
        layer.filters,
        1,
        use_bias=layer.use_bias,
        kernel_regularizer=layer.pointwise_regularizer,
        kernel_constraint=layer.pointwise_constraint,
        bias_regularizer=layer.bias_regularizer,
        bias_constraint=layer.bias_constraint,
        name=f"{name}/pointwise",
    )
    first, *rest = layer.get_weights()
    flat.start_from(depthwise, [first])
    flat.start_from(pointwise, rest)
    return [depthwise, pointwise]
