"""Rewrites keep what random small graphs of Keras' own layers compute."""

import itertools

import numpy as np
import pytest
import tf_keras
from tf_keras import layers

from hedgerow.graph import coupling, flat, flatten, folding, narrowing

SIDE = 8


class Doubled(layers.Conv2D):
    def call(self, inputs):
        return 2 * super().call(inputs) + 1


class Shifted(layers.BatchNormalization):
    def call(self, inputs, training=None):
        return super().call(inputs, training=training) ** 2


def _step(random, x, earlier):
    """One more layer on `x`. Maps keep their size, so that any two can be merged."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    width, window = pick(4, 6), pick(1, 3)
    keys = {"padding": "same", "use_bias": pick(True, False), "trainable": pick(True, True, False)}
    keys["activation"] = pick(None, None, "relu", "tanh", "softmax")
    norm = {"trainable": pick(True, False), "scale": pick(True, False), "center": pick(True, False)}
    mode = pick({}, {}, {"training": False}, {"training": True})
    other = pick(*earlier)
    alike = other if other.shape[-1] == x.shape[-1] else x

    def convolution():
        return pick(
            lambda: layers.Conv2D(width, window, dilation_rate=pick(1, 2), **keys)(x),
            lambda: layers.Conv2D(width, window, groups=2, **keys)(x),
            lambda: layers.DepthwiseConv2D(window, depth_multiplier=pick(1, 2), **keys)(x),
            lambda: layers.SeparableConv2D(width, window, **keys)(x),
            lambda: layers.Conv2DTranspose(width, 2, 2, **keys)(layers.AveragePooling2D()(x)),
            lambda: layers.Dense(width, keys["activation"], trainable=keys["trainable"])(x),
            lambda: Doubled(width, window, **keys)(x),
        )()

    def normalized(y):
        return pick(
            *[lambda: layers.BatchNormalization(**norm)(y, **mode)] * 3,
            lambda: layers.BatchNormalization(axis=1, **norm)(y, **mode),
            lambda: Shifted(**norm)(y, **mode),
            lambda: layers.LayerNormalization(**norm)(y),
            lambda: layers.GroupNormalization(2, **norm)(y),
        )()

    def nested():
        inner = tf_keras.Input(x.shape[1:])
        block = tf_keras.Model(inner, _step(random, inner, [inner]))
        block.trainable = pick(True, False)
        return block(x, **mode)

    def shared():
        layer = layers.Conv2D(x.shape[-1], window, **keys)
        return normalized(layer(normalized(layer(x))))

    def merged():
        kind = pick(layers.Add, layers.Multiply, layers.Average, layers.Maximum, layers.Subtract)
        return pick(lambda: kind()([x, alike]), lambda: layers.Concatenate()([x, other]))()

    def activated():
        return pick(
            *(layers.ReLU(), layers.ReLU(6), layers.ReLU(1, 0.1), layers.LeakyReLU(0.2)),
            *(layers.PReLU(shared_axes=[1, 2]), layers.Softmax(), layers.Activation("softmax")),
        )(x)

    def block():
        return normalized(convolution())

    return pick(convolution, block, block, block, nested, shared, merged, activated)()


def _random_model(seed):
    random, tensors = np.random.default_rng(seed), [tf_keras.Input((SIDE, SIDE, 2))]
    for _ in range(4):
        tensors.append(_step(random, tensors[-1], tensors))
    model = tf_keras.Model(tensors[0], layers.Conv2D(2, 1)(tensors[-1]))
    for weight in model.weights:
        low = 0.5 if any(word in weight.name for word in ("variance", "gamma")) else -0.5
        weight.assign(random.uniform(low, low + 1, weight.shape))
    return model, random


def _values(weights):
    return sorted(itertools.chain(*(weight.numpy().ravel() for weight in weights)))


def _assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max() + 1e-5)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 60))]
)
def test_rewrites_keep_outputs_and_trainable_weights(seed):
    model, random = _random_model(seed)
    images = random.normal(size=(3, SIDE, SIDE, 2)).astype("f")
    # A copy, since a layer that stays whole is shared, and a step moves its statistics.
    original, _ = _random_model(seed)
    image = tf_keras.Input(images.shape[1:])
    opened = tf_keras.Model(image, flatten.inline(lambda: model, image, "backbone"))
    assert _values(opened.trainable_weights) == _values(original.trainable_weights)
    for training in (True, False):
        _assert_close(opened(images, training=training), original(images, training=training))
        _assert_close(_values(opened.weights), _values(original.weights))

    # A norm that is held in training mode ignores the statistics that these calls move.
    wanted = original(images)
    for source, all_kernels in ((opened, False), (opened, True), (original, False)):
        _assert_close(folding.fold(source, all_kernels=all_kernels)(images), wanted)
    frozen = {layer.name for layer in opened.layers if not layer.trainable and layer.weights}
    assert not any(x.trainable for x in folding.fold(opened).layers if x.name in frozen)

    graph = flat.Graph(opened)
    coupled = coupling.couple(graph)
    alive = coupled.fixed | (random.random(len(coupled.fixed)) < 0.6)
    for ids in coupled.ids.values():
        alive[ids[0]] = True
    kept = {node: alive[ids] for node, ids in coupled.ids.items()}
    narrow = narrowing.narrow(opened, {node.name: kept[node] for node in graph.nodes})
    for node in graph.nodes:
        for weight, mask in zip(
            node.layer.weights, narrowing.weight_masks(node, kept), strict=False
        ):
            if weight.trainable:
                weight.assign(weight * mask.numpy())
    _assert_close(narrow(images), opened(images))
