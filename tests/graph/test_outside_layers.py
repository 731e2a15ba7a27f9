"""A backbone from outside keeps its meaning, whatever it is made of."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow import UserError
from hedgerow.graph import cost, flat, flatten, folding

IMAGES = np.random.default_rng(0).normal(size=(3, 4, 4, 4)).astype("f")


class Block(layers.Layer):
    """A convolution and a norm, put together by `body`."""

    def __init__(self, body):
        super().__init__()
        self.body, self.conv, self.norm = body, layers.Conv2D(4, 1), layers.BatchNormalization()

    def call(self, x, factor=1.0, training=None):
        return factor * self.body(self, self.conv(x), training)


class Scaled(layers.Layer):
    """Has a weight of its own beside its parts', and no `training` argument."""

    def __init__(self):
        super().__init__()
        self.norm, self.gamma = layers.BatchNormalization(), tf.Variable(0.5)

    def call(self, x):
        return self.norm(x) * (1 + self.gamma)


def attend(x, **keys):
    tokens = layers.Reshape((16, 4))(x)
    return layers.MultiHeadAttention(2, 3)(tokens, tokens, **keys)


def share_between_blocks(x):
    conv = layers.Conv2D(4, 1)
    return tf_keras.Sequential([conv])(tf_keras.Sequential([conv, layers.ReLU()])(x))


def freeze(layer):
    layer.trainable = False
    return layer


def handing_on(block, x, training):
    return block.norm(x, training=training)


BODIES = {
    "hands training on": lambda x: Block(handing_on)(x),
    "holds its norm": lambda x: Block(lambda b, x, _: b.norm(x, training=False))(x),
    "holds it by position": lambda x: layers.BatchNormalization()(x, False),
    "is held from outside": lambda x: Block(handing_on)(x, training=False),
    "branches": lambda x: Block(lambda b, x, training: b.norm(x) * (2 if training else 1))(x),
    "has an argument": lambda x: Block(handing_on)(x, factor=3.0),
    "has its own weight": lambda x: Scaled()(x),
    "is frozen": lambda x: freeze(Block(handing_on))(x),
    "is frozen and separable": lambda x: layers.SeparableConv2D(4, 3, trainable=False)(x),
    "has a layer as activation": lambda x: layers.Conv2D(4, 1, activation=layers.PReLU())(x),
    "has its own activation": lambda x: layers.Conv2D(4, 1, activation=lambda y: y * y)(x),
    "shares between blocks": share_between_blocks,
    "splits": lambda x: layers.Multiply()(tf.split(layers.Conv2D(4, 1)(x), 2, -1)),
    "adds a constant": lambda x: tf.add_n([x[:1], tf.ones([1, 4, 4, 4])]),
    "joins batches": lambda x: tf.concat([x, 2 * x], 0),
    "tiles": lambda x: tf.reshape(
        tf.tile(tf.reshape(x, [-1, 1, 4, 4, 4]), [1, 2, 1, 1, 1]), [-1, 8, 4, 4]
    ),
    "resizes by position": lambda x: tf.image.resize(x, [7, 7], "nearest"),
    "crops to resize": lambda x: layers.Resizing(2, 4, crop_to_aspect_ratio=True)(x),
    "attends": attend,
    "attends causally": lambda x: attend(x, use_causal_mask=True),
    "uses attention's scores": lambda x: attend(x, return_attention_scores=True)[1],
}


def _model(body):
    tf_keras.utils.set_random_seed(0)
    image = tf_keras.Input(IMAGES.shape[1:])
    return tf_keras.Model(image, body(image))


def _flattened(model):
    return _model(lambda image: flatten.inline(lambda: model, image, "backbone"))


def _size(weights):
    return sum(weight.shape.num_elements() for weight in weights)


@pytest.mark.parametrize("name", BODIES)
def test_flattening_and_rewriting_change_nothing(name):
    original, opened = _model(BODIES[name]), _flattened(_model(BODIES[name]))
    opened = flat.Graph(opened).rewrite(flat.Node.apply)
    assert _size(opened.trainable_weights) == _size(original.trainable_weights)
    for training in (True, False):
        wanted = original(IMAGES, training=training)
        np.testing.assert_allclose(opened(IMAGES, training=training), wanted, atol=1e-5)
    np.testing.assert_allclose(folding.fold(opened)(IMAGES), wanted, atol=1e-5)


@pytest.mark.parametrize("name", ["hands training on", "holds its norm", "attends"])
def test_a_block_that_can_be_opened_is(name):
    assert any(map(flat.has_kernel, _flattened(_model(BODIES[name])).layers))


def test_a_layer_that_cannot_be_held_in_inference_is_refused_by_name():
    with pytest.raises(UserError, match=r"backbone/block1/block1 \(Scaled\)"):
        _flattened(_model(lambda x: _model(Scaled())(x, training=False)))


def test_a_transposed_convolution_is_counted_by_its_input():
    model = _model(layers.Conv2DTranspose(6, 2, 2))
    # Each of 16 places spreads 4 channels over a 2x2 patch of 6.
    assert cost.totals(cost.by_layer(model))["macs"] == 16 * 4 * (2 * 2 * 6)
