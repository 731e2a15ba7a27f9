from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.compression.filter_pruning import FilterPruner
from hedgerow.configs.compression import FilterPruning
from hedgerow.core.context import RunContext
from hedgerow.graph import cost, narrowing
from hedgerow.graph.layers import Opaque
from tests.models.test_networks import ATROUS, LEVELS, PIXELS, THIN, build, scramble_norms


def _prune(model, **keys):
    task = SimpleNamespace(context=RunContext())
    task.validation_step = lambda batch, model: {"loss": tf.reduce_sum(model(batch["image"]))}
    pruner = FilterPruner(FilterPruning(**{"start": 0, "rounds": 1, "batches": 0} | keys), task)
    pruner.transform(model)
    pruner.on_event(0, model, lambda count: iter([{"image": PIXELS}] * count), lambda w: [w])
    return pruner.finalize(model)


def _odd_model():
    image = tf_keras.Input([64, 64, 3])
    x = layers.Conv2D(32, 3, 2, name="first")(image)
    x = layers.Conv2D(64, 3, 2, groups=4, name="grouped")(x)
    x = layers.DepthwiseConv2D(3, depth_multiplier=2)(x)
    x = Opaque(lambda t: tf.reverse(t[0], [-1]), "odd")(layers.Conv2D(16, 1, name="before_odd")(x))
    return tf_keras.Model(image, layers.Conv2D(4, 1, name="last")(x))


MODELS = {
    "squeeze-excite": lambda: build(
        "classification", "backbone: {mobilenet: {model_id: MobileNetV3Small}}"
    ),
    "concatenations": lambda: build(
        "segmentation", f"{THIN % ', output_stride: 16'}, {ATROUS % 'deeplabv3plus'}"
    ),
    "shared heads": lambda: build(
        "detection", f"{THIN % ''}, {LEVELS}, head.use_separable_conv: true"
    ),
    "groups and an opaque layer": _odd_model,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_narrow_model_equals_the_masked_one_and_can_be_rebuilt(name):
    model = MODELS[name]()
    scramble_norms(model)
    narrow = _prune(model, keep_macs=0.5, round_to=4)
    before, after = (cost.totals(cost.by_layer(each))["macs"] for each in (model, narrow))
    assert 0.35 < after / before <= 0.5
    for ours, theirs in zip(
        *(tf.nest.flatten(m(128 * PIXELS)) for m in (narrow, model)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
    rebuilt = narrowing.with_widths(model, narrowing.widths(narrow))
    assert [w.shape for w in rebuilt.weights] == [w.shape for w in narrow.weights]


def test_the_channels_around_an_opaque_layer_stay():
    assert narrowing.widths(_prune(_odd_model(), ratio=0.5, round_to=2)) == {
        "first": 16,
        "grouped": 32,
        "before_odd": 16,
        "last": 4,
    }


@pytest.mark.parametrize(
    ("method", "gone"), [("l1", 0), ("l2", 1), ("geometric_median", 1), ("taylor", 3)]
)
def test_each_importance_removes_its_own_choice(method, gone):
    image = tf_keras.Input([64, 64, 3])
    model = tf_keras.Model(image, layers.Dense(1)(layers.Conv2D(4, 1, name="conv")(image)))
    filters = np.array([[1.1, 0, 0], [0.5, 0.5, 0.5], [3, 3, 3], [-2, 5, 5]], "f")
    model.set_weights(
        [filters.T[None, None], np.arange(4), np.array([[1], [1], [1], [1e-3]]), np.zeros(1)]
    )
    narrow = _prune(model, ratio=0.25, importance=method, batches=1)
    assert narrow.get_layer("conv").bias.numpy().tolist() == [n for n in range(4) if n != gone]


def test_batch_norm_is_refreshed():
    image = tf_keras.Input([64, 64, 3])
    x = layers.Conv2D(8, 1)(layers.Conv2D(8, 1)(image))
    model = tf_keras.Model(image, layers.Conv2D(1, 1)(layers.BatchNormalization(name="norm")(x)))
    narrow = _prune(model, ratio=0.5, batches=1)
    norm = narrow.get_layer("norm")
    seen = tf_keras.Model(narrow.input, norm.input)(PIXELS).numpy()
    np.testing.assert_allclose(norm.moving_variance, seen.var(axis=(0, 1, 2)), rtol=1e-3)


@pytest.mark.parametrize("groups", [1, 2])
def test_reconstruction_loses_nothing_where_channels_repeat_each_other(groups):
    image = tf_keras.Input([64, 64, 3])
    x = layers.Conv2D(6 * groups, 1, use_bias=False, name="wide")(image)
    model = tf_keras.Model(image, layers.Conv2D(4, 3, padding="same", groups=groups)(x))
    # The weakest filter is the only one that sees blue, and the others span red and green.
    filters = [[1, 0, 0], [0, 1, 0], [1, 1, 0], [2, -1, 0], [-1, 3, 0], [0, 0, 0.9]] * groups
    model.get_layer("wide").set_weights([np.transpose(filters)[None, None]])
    before, start = model(PIXELS).numpy(), model.get_weights()

    def error(importance):
        model.set_weights(start)
        narrow = _prune(model, ratio=0.5, round_to=1, importance=importance, batches=1)
        assert narrowing.widths(narrow)["wide"] == 3 * groups
        return np.linalg.norm(narrow(PIXELS) - before) / np.linalg.norm(before)

    assert error("reconstruction") < 0.05 < 0.2 < error("l2")


# The second model's channels are nearly independent, so little can stand in for a removed one.
@pytest.mark.parametrize(("name", "gain"), [("shared heads", 2), ("groups and an opaque layer", 1)])
def test_reconstruction_stays_nearer_to_the_original_than_plain_removal(name, gain):
    model = MODELS[name]()

    def outputs(of):
        return np.concatenate([np.ravel(each) for each in tf.nest.flatten(of(PIXELS))])

    before, start, errors = outputs(model), model.get_weights(), []
    for importance in ("reconstruction", "l2"):
        model.set_weights(start)
        model.trainable = False  # Or batch norm would be refreshed, and hide the difference.
        narrow = _prune(model, keep_macs=0.6, round_to=4, importance=importance, batches=1)
        errors.append(np.linalg.norm(outputs(narrow) - before))
    assert errors[0] < errors[1] / gain


def test_a_ratio_that_floats_cannot_hold_cuts_no_further():
    image = tf_keras.Input([64, 64, 3])
    model = tf_keras.Model(image, layers.Conv2D(4, 1)(layers.Conv2D(160, 1, name="wide")(image)))
    assert narrowing.widths(_prune(model, ratios={"wide": 0.8}))["wide"] == 32
