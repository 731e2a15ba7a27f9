import collections

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from official.modeling import tf_utils
from scipy import ndimage
from tf_keras import layers

from hedgerow.export import (
    equalization,
    gates,
    kernel_rounding,
    litert,
    onnx_format,
    statistics,
)
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import Serving
from hedgerow.graph import flat, folding, quantizers
from hedgerow.inference.runtimes.litert import LiteRTRuntime
from hedgerow.models.mobile_networks import hard_sigmoid

# Smooth, as photos are.
PIXELS = ndimage.zoom(np.random.default_rng(0).random((32, 2, 2, 3)), (1, 4, 4, 1), order=1)
PIXELS = (255 * PIXELS).astype(np.uint8)


def _seeded(image, output):
    """Channels of very different strengths, as batch norm leaves them in a mobile network."""
    model, random = tf_keras.Model(image, output), np.random.default_rng(0)
    for layer in model.layers:
        if layer.weights:
            kernel, bias = layer.get_weights()
            columns = flat.by_output_channel(random.normal(size=kernel.shape), layer)
            strengths = np.exp(random.uniform(-3, 1, len(bias)))
            columns *= strengths / np.sqrt(len(columns))
            layer.set_weights([columns.reshape(kernel.shape), random.normal(0, strengths)])
    return model


def _input():
    image = tf_keras.Input([8, 8, 3])
    return image, layers.Rescaling(1 / 64, -2)(image)


def _mobile(gate=hard_sigmoid):
    image, x = _input()
    x = layers.Conv2D(8, 3, 2)(layers.ZeroPadding2D()(x))
    stem = layers.Activation(tf_utils.get_activation("hard_swish"))(x)
    x = layers.Activation(tf.nn.relu6)(layers.Conv2D(16, 1)(stem))
    x = layers.Activation("relu")(layers.DepthwiseConv2D(3)(layers.ZeroPadding2D()(x)))
    pooled = layers.GlobalAveragePooling2D(keepdims=True)(x)
    x = layers.Multiply()([layers.Activation(gate)(layers.Conv2D(16, 1)(pooled)), x])
    return _seeded(image, layers.Conv2D(4, 1)(layers.Add()([layers.Conv2D(8, 1)(x), stem])))


def _unusual():
    image, x = _input()
    x = layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2)(layers.Conv2D(4, 1)(x))
    x = layers.Conv2D(8, (3, 1), padding="same", groups=2)(layers.MaxPooling2D()(x))
    x = layers.Conv2D(4, 3, padding="same", dilation_rate=2)(layers.Resizing(8, 8)(x))
    square = layers.Conv2D(4, 1)(x)
    parts = [layers.Activation("tanh")(layers.Conv2D(4, 1)(x)), layers.Multiply()([square, square])]
    x = layers.GlobalAveragePooling2D()(layers.Conv2D(4, 1)(layers.Concatenate()(parts)))
    return _seeded(image, layers.Dense(3)(layers.Activation("relu")(layers.Dense(6)(x))))


def _error(found, exact):
    return np.sqrt(np.mean(np.square(found - exact))) / np.std(exact)


@pytest.mark.parametrize("build", [_mobile, lambda: _mobile("hard_sigmoid"), _unusual])
def test_opening_gates_and_equalizing_keep_the_outputs(build):
    model = build()
    graph = flat.Graph(opened := gates.decompose(folding.fold(model, all_kernels=True), (), PIXELS))
    gains = equalization.equalize(graph, statistics.gather(graph, [], PIXELS).peaks, graph.nodes)
    assert sum(gain.max() > 2 for gain in gains.values()) >= 5
    assert _error(opened(PIXELS), model(PIXELS)) < 1e-5


@pytest.mark.parametrize("activation", ["linear", "swish"])
def test_a_weak_channel_that_matters_survives_int8(activation):
    image, x = _input()
    spread, gather = layers.Conv2D(3, 1), layers.DepthwiseConv2D(1)
    x = spread(x) if activation == "linear" else layers.Activation(activation)(spread(x))
    model = tf_keras.Model(image, gather(x))
    spread.kernel.assign(np.diag([1, 0.002, 0.002])[None, None])
    gather.depthwise_kernel.assign(np.reshape([1, 500, 500], (1, 1, 3, 1)))
    # With one range for all three, the weak ones would be less than one step.
    assert _error(Int8Model(model, PIXELS, "minmax")(np.float32(PIXELS)), model(PIXELS)) < 0.1


def test_a_channel_that_the_samples_barely_wake_is_not_clipped():
    image = tf_keras.Input([1, 1, 1])
    spread, gather = layers.Conv2D(2, 1), layers.DepthwiseConv2D(1)
    model = tf_keras.Model(image, gather(layers.Activation("relu")(spread(image))))
    spread.set_weights([np.ones((1, 1, 1, 2)), np.array([0, -99])])
    gather.depthwise_kernel.assign(np.ones((1, 1, 2, 1)))
    network = Int8Model(model, np.arange(101).reshape(-1, 1, 1, 1), "minmax")
    assert network(np.full((1, 1, 1, 1), 180, "f")).numpy()[0, 0, 0, 1] == pytest.approx(81, abs=1)


@pytest.mark.parametrize(
    "layer",
    [layers.Conv2D(8, 3, groups=2), layers.DepthwiseConv2D(3, depth_multiplier=2), layers.Dense(8)],
    ids=["grouped", "depthwise", "dense"],
)
def test_kernels_are_rounded_with_less_harm_than_to_the_nearest_step(layer):
    image, x = _input()
    x = layers.Conv2D(12, 1)(x)
    graph = flat.Graph(model := _seeded(image, layer(x)))
    kernel, bias = layer.get_weights()
    kernel[np.abs(kernel) < np.quantile(np.abs(kernel), 0.1)] = 0
    layer.set_weights([kernel, bias])
    exact, last = model(PIXELS), graph.nodes[-1]
    windows = statistics.gather(graph, [last], PIXELS[:24]).windows[last]
    fitted = kernel_rounding.rounded(layer, windows, 127)
    errors = []
    for weights in ([quantizers.on_grid(kernel, layer), bias], fitted):
        layer.set_weights(weights)
        errors.append(_error(model(PIXELS)[24:], exact[24:]))
    assert errors[1] < 0.8 * errors[0]
    assert not fitted[0][kernel == 0].any()
    np.testing.assert_allclose(quantizers.on_grid(fitted[0], layer), fitted[0], rtol=1e-5)


def test_a_mobile_block_is_integer_throughout_in_both_runtimes(tmp_path):
    model = _mobile()
    network = Int8Model(model, PIXELS, "minmax")
    serving = Serving(network, lambda outputs: {"o": outputs}, PIXELS.shape, "int8")
    litert.write(serving, tmp_path / "a.tflite")
    onnx_format.write(serving, tmp_path / "a.onnx")

    assert _error(LiteRTRuntime(tmp_path / "a.tflite", 1).run(PIXELS)["o"], model(PIXELS)) < 0.08
    operators = Interpreter(str(tmp_path / "a.tflite"))._get_ops_details()
    counts = collections.Counter(operator["op_name"] for operator in operators)
    assert (counts["QUANTIZE"], counts["DEQUANTIZE"], counts["HARD_SWISH"]) == (1, 1, 0)

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "b.onnx"), 3
    onnxruntime.InferenceSession(tmp_path / "a.onnx", options)
    counts = collections.Counter(node.op_type for node in onnx.load(tmp_path / "b.onnx").graph.node)
    assert (counts["QuantizeLinear"], counts["DequantizeLinear"], counts["Pad"]) == (1, 1, 0)
