"""Small hand-made models, converted without a run."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from hedgerow.errors import RunError
from hedgerow.export import calibration, formats
from hedgerow.export import litert as litert_format
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import Serving
from hedgerow.graph import flat, quantizers
from hedgerow.graph.layers import Opaque
from hedgerow.inference.runtimes.litert import LiteRTRuntime


@pytest.mark.parametrize("file_format", ["litert", "onnx"])
def test_an_operator_that_will_not_convert_is_named_with_its_layer(file_format, tmp_path):
    image = tf_keras.Input([4, 4, 3])
    odd = Opaque(lambda tensors: tf.math.erfinv(tensors[0]), "backbone/odd")
    serving = Serving(
        tf_keras.Model(image, odd(image), name="model"), lambda x: {"y": x}, (1, 4, 4, 3)
    )
    with pytest.raises(RunError, match="Erfinv in the layer backbone/odd"):
        formats.get(file_format).write(serving, tmp_path / "model")


def test_calibration_methods_differ_in_how_they_treat_an_outlier():
    image = tf_keras.Input([64, 64, 1])
    graph = flat.Graph(tf_keras.Model(image, tf_keras.layers.ReLU()(tf_keras.layers.ReLU()(image))))
    pixels = np.random.default_rng(0).random((200, 64, 64, 1))
    pixels[0, 0, 0] = 20
    inner, output = graph.nodes
    found = {
        m: calibration.ranges(graph, graph.nodes, pixels, m)
        for m in ("minmax", "percentile", "mse")
    }
    assert found["minmax"][inner] == (0, 20)
    assert found["percentile"][inner][1] == pytest.approx(1, abs=0.01)
    assert 1 < found["mse"][inner][1] < 15
    assert {ranges[output] for ranges in found.values()} == {(0, 20)}


def test_nothing_is_rounded_inside_what_runtimes_fuse():
    layers, image = tf_keras.layers, tf_keras.Input([8, 8, 3], name="image")
    x = layers.BatchNormalization(name="norm")(layers.Conv2D(3, 1, name="conv")(image))
    x = layers.Add(name="add")([image, layers.Activation("relu", name="relu")(x)])
    x = layers.MaxPooling2D(name="pool")(layers.Activation("swish", name="swish")(x))
    points = quantizers.place(flat.Graph(tf_keras.Model(image, x))).values()
    assert [(point.node.name, point.owner, point.range_of.name) for point in points] == [
        ("image", "image", "image"),
        ("relu", "conv", "relu"),
        ("add", "add", "add"),
        ("swish", "swish", "swish"),
        ("pool", "pool", "swish"),
    ]


def test_int8_levels_keep_their_own_ranges_when_they_are_joined(tmp_path):
    image = tf_keras.Input([8, 8, 3])
    convs = [tf_keras.layers.Conv2D(2, 1, name=name) for name in ("fine", "coarse")]
    model = tf_keras.Model(image, [conv(image) for conv in convs])
    for conv, weight in zip(convs, (0.001, 0.1), strict=True):
        conv.set_weights([np.full((1, 1, 3, 2), weight), np.zeros(2)])
    pixels = np.random.default_rng(0).integers(256, size=(1, 8, 8, 3), dtype=np.uint8)
    network = Int8Model(model, pixels, "minmax")

    def decode(outputs):
        return {"joined": tf.concat(outputs, -1)}

    litert_format.write(Serving(network, decode, pixels.shape, "int8"), tmp_path / "a")
    found = LiteRTRuntime(tmp_path / "a", 1).run(pixels)["joined"]
    np.testing.assert_allclose(found, decode(model(pixels))["joined"], rtol=0.04)


@pytest.mark.parametrize("name", ["litert", "onnx"])
def test_a_layer_that_gives_only_zeros_exports_to_int8(name, tmp_path):
    image = tf_keras.Input([8, 8, 3])
    dead, last = tf_keras.layers.Conv2D(4, 1), tf_keras.layers.Conv2D(2, 1)
    model = tf_keras.Model(image, last(tf_keras.layers.Activation("relu")(dead(image))))
    dead.kernel.assign(-tf.ones_like(dead.kernel))
    last.bias.assign([1, 2])
    pixels = np.random.default_rng(0).integers(256, size=(1, 8, 8, 3), dtype=np.uint8)
    serving = Serving(Int8Model(model, pixels, "minmax"), lambda o: {"o": o}, pixels.shape, "int8")
    file_format = formats.get(name)
    file_format.write(serving, tmp_path / file_format.file)
    found = file_format.load(tmp_path / file_format.file, 1).run(pixels)["o"]
    np.testing.assert_allclose(found, np.broadcast_to([1, 2], found.shape), atol=0.01)
