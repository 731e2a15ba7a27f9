"""Says which standard layers do the work of a leaf layer or a bare TensorFlow operation."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.graph import attention, flat
from hedgerow.graph.flat import Tensor
from hedgerow.graph.layers import Dropout, Opaque

Namer = Callable[[str], str]

_KINDS = {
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
    return node.keras_inputs[:1] if _symbol(node) == "image.resize" else node.keras_inputs


def layers_for(node: Any, name: Namer) -> list[layers.Layer]:
    """New layers that, one after another, do what `node` does. None, if it does nothing."""
    layer = node.layer
    if _symbol(node):
        return _for_operation(node, name)
    if isinstance(layer, layers.EinsumDense) and layer.equation == "abc,cd->abd":
        return [attention.as_dense(layer, name("dense")), *_activation(layer.activation, name)]
    if isinstance(layer, Opaque):
        return [Opaque(layer.function, name("opaque"))]
    if isinstance(layer, layers.Activation):
        return _activation(layer.activation, name)
    plain_relu = isinstance(layer, layers.ReLU) and not layer.negative_slope and not layer.threshold
    if plain_relu and layer.max_value in (None, 6):
        return _activation(tf.nn.relu if layer.max_value is None else tf.nn.relu6, name)
    if type(layer) is layers.Dropout:
        return [Dropout(layer.rate, name=name("dropout"))] if layer.rate else []
    if type(layer).__name__ == "StochasticDepth":
        rate = layer.get_config()["stochastic_depth_drop_rate"]
        return [Dropout(rate, whole_examples=True, name=name("drop_path"))] if rate else []
    if isinstance(layer, layers.UpSampling2D | layers.Resizing):
        return [_resize(node, layer.interpolation, name)]
    if isinstance(layer, layers.SeparableConv2D):
        return [*_split_separable(layer, name("separable")), *_activation(layer.activation, name)]
    kind = _KINDS.get(type(layer), type(layer).__name__.lower())
    if isinstance(layer, flat.KERNEL_LAYERS):
        linear = flat.remade(layer, name=name(kind), activation=None)
        return [linear, *_activation(layer.activation, name)]
    try:
        return [flat.remade(layer, name=name(kind))]
    except NotImplementedError:
        # With no `get_config` it cannot be copied, so it is itself the leaf, in float32.
        layer._name = name(kind)
        return [layer]


def _symbol(node: Any) -> str | None:
    return getattr(node.layer, "symbol", None)


def _upsampled(node: Any) -> list[Tensor]:
    """What Model Garden's reshape, tile and reshape repeats, if `node` is the last of the three."""
    for symbol in ("reshape", "tile", "reshape"):
        if _symbol(node) != symbol:
            return []
        source = node.keras_inputs[0]
        node = source.node
    return [source] if source.shape.rank == 4 else []


def _activation(function: Callable, name: Namer) -> list[layers.Layer]:
    if function.__name__ in ("linear", "identity"):
        return []
    return [layers.Activation(function, name=name("act"))]


def _resize(node: Any, method: str, name: Namer) -> layers.Layer:
    height, width = node.outputs.shape[1:3]
    return layers.Resizing(height, width, interpolation=method, name=name("resize"))


def _for_operation(node: Any, name: Namer) -> list[layers.Layer]:
    symbol, inputs, output = _symbol(node), node.keras_inputs, node.outputs
    if symbol == "identity" or (symbol == "cast" and output.dtype == inputs[0].dtype):
        return []
    if _upsampled(node):
        return [_resize(node, "nearest", name)]
    if symbol == "reshape" and len(inputs) == 1 and _size(output) == _size(inputs[0]):
        return [layers.Reshape(output.shape[1:], name=name("reshape"))]
    if symbol in _ACTIVATIONS and len(node.call_args) == 1 and node.call_kwargs.keys() <= {"name"}:
        return _activation(tf_keras.activations.get(_ACTIVATIONS[symbol]), name)
    if symbol in _MERGES and len(inputs) > 1:
        return [_MERGES[symbol](name=name(_MERGES[symbol].__name__.lower()))]
    if symbol == "math.add_n":
        return []
    if symbol == "concat" and output.shape[1:-1] == inputs[0].shape[1:-1]:
        return [layers.Concatenate(name=name("concat"))]
    if symbol == "image.resize" and not node.call_kwargs.get("antialias"):
        return [_resize(node, node.call_kwargs.get("method", "bilinear"), name)]
    if symbol == "math.reduce_mean":
        axes = node.call_kwargs.get("axis", node.call_args[1:] and node.call_args[1])
        if tf.nest.flatten(axes) == [1, 2] and inputs[0].shape.rank == 4:
            return [
                layers.GlobalAveragePooling2D(keepdims=output.shape.rank == 4, name=name("pool"))
            ]
    return [_opaque(node, name(str(symbol).rpartition(".")[2]))]


def _size(tensor: Tensor) -> int:
    return tensor.shape[1:].num_elements()


def _opaque(node: Any, name: str) -> Opaque:
    # Keras stores a slice as a dictionary, which only its own layer reads.
    is_slice = _symbol(node) == "__operators__.getitem"
    function = node.layer.call if is_slice else node.layer.function
    arguments = node.call_args, node.call_kwargs
    symbolic = {id(tensor) for tensor in node.keras_inputs}

    def run(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
        supply = iter(tensors)
        args, kwargs = tf.nest.map_structure(
            lambda value: next(supply) if id(value) in symbolic else value, arguments
        )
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
        name=f"{name}/depthwise",
    )
    pointwise = layers.Conv2D(
        layer.filters,
        1,
        use_bias=layer.use_bias,
        kernel_regularizer=layer.pointwise_regularizer,
        name=f"{name}/pointwise",
    )
    first, *rest = layer.get_weights()
    flat.start_from(depthwise, [first])
    flat.start_from(pointwise, rest)
    return [depthwise, pointwise]
