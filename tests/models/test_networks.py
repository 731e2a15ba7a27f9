import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from official.vision.modeling import backbones as garden
from official.vision.modeling.heads import dense_prediction_heads
from tf_keras import layers

import hedgerow
from hedgerow import UserError, loader
from hedgerow.graph import cost, flat, flatten, folding
from hedgerow.graph.layers import Dropout, Opaque
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.runs import weights

SPEC = layers.InputSpec(shape=[None, 64, 64, 3])
PIXELS = np.random.default_rng(0).uniform(-1, 1, (2, 64, 64, 3)).astype("f")
BUILDERS = {
    "classification": networks.classifier,
    "segmentation": networks.segmenter,
    "detection": networks.retinanet,
}
STANDARD = (
    *(*flat.KERNEL_LAYERS, layers.BatchNormalization, layers.Activation, layers.Rescaling, Dropout),
    *(layers.Add, layers.Multiply, layers.Concatenate, layers.Resizing, layers.Reshape),
    *(layers.MaxPooling2D, layers.GlobalAveragePooling2D, layers.ZeroPadding2D),
)
MOBILE = "backbone: {mobilenet: {filter_size_scale: 0.35%s}}"
THIN = "backbone: {resnet: {model_id: 10, depth_multiplier: 0.25%s}}"
ATROUS = "decoder: {aspp: {dilation_rates: [6, 12, 18]}}, head: {level: 4, feature_fusion: %s}"
LEVELS = "min_level: 3, max_level: 6, anchor: {aspect_ratios: [1]}"


def build(experiment, keys, classes=5, side=64):
    sized = f"task.model={{num_classes: {classes}, input_size: [{side}, {side}, 3], {keys}}}"
    config = loader.load(experiment, params_overrides=[sized]).task.model
    return BUILDERS[experiment](config, Style(config.norm_activation))


def scramble_norms(model):
    random = np.random.default_rng(0)
    for layer in model.submodules:
        if isinstance(layer, layers.BatchNormalization):
            layer.set_weights([random.uniform(0.5, 1.5, w.shape) for w in layer.get_weights()])


@pytest.mark.parametrize(
    "make",
    [
        lambda: garden.ResNet(26, SPEC, 0.25, se_ratio=0.25, init_stochastic_depth_rate=0.1),
        lambda: garden.MobileNet("MobileNetV3Small", input_specs=SPEC),
        lambda: garden.MobileNet("MobileNetV4ConvSmall", input_specs=SPEC),
        lambda: garden.EfficientNet("b0", SPEC, se_ratio=0.25, activation="swish"),
    ],
    ids=["resnet", "mobilenet_v3", "mobilenet_v4", "efficientnet"],
)
def test_a_flat_backbone_equals_gardens(make):
    nested, image = make(), tf_keras.Input(SPEC.shape[1:])
    scramble_norms(nested)
    model = tf_keras.Model(image, flatten.inline(lambda: nested, image, "backbone"))
    assert all(isinstance(node.layer, STANDARD) for node in flat.Graph(model).nodes)
    ours, theirs = model(PIXELS), nested(PIXELS)
    for level in theirs:
        np.testing.assert_allclose(ours[level], theirs[level], rtol=1e-4, atol=1e-4)


def test_a_flat_head_keeps_its_convolutions_shared():
    head = dense_prediction_heads.RetinaNetHead(3, 4, 2, 1, 1, 8, use_separable_conv=True)
    features = {"3": PIXELS, "4": PIXELS[:, :32, :32]}
    inputs = {level: tf_keras.Input(value.shape[1:]) for level, value in features.items()}
    model = tf_keras.Model(inputs, flatten.inline(lambda: head, inputs, "head")[1])
    assert len(model.get_layer("head/boxes/pointwise").inbound_nodes) == 2
    np.testing.assert_allclose(model(features)["4"], head(features)[1]["4"], atol=1e-6)


@pytest.mark.parametrize(
    ("backbone", "parameters", "macs"),
    [
        ("resnet: {model_id: 18}", 11_689_512, 1.81e9),
        ("resnet: {model_id: 50}", 25_557_032, 4.09e9),
        ("mobilenet: {model_id: MobileNetV1}", 4_231_976, 0.569e9),
        ("mobilenet: {model_id: MobileNetV2}", 3_504_872, 0.30e9),
    ],
)
def test_counts_are_the_published_ones(backbone, parameters, macs):
    model = build("classification", f"backbone: {{{backbone}}}", classes=1000, side=224)
    totals = cost.totals(cost.by_layer(model))
    assert totals["parameters"] == parameters
    assert totals["macs"] == pytest.approx(macs, rel=0.005)


@pytest.mark.parametrize(
    ("name", "experiment", "keys"),
    [
        ("squeezenet", "classification", "backbone: {type: squeezenet}"),
        ("resnet_fpn", "segmentation", THIN % ""),
        (
            "resnet_v3plus",
            "segmentation",
            THIN % ", output_stride: 16" + ", " + ATROUS % "deeplabv3plus",
        ),
        ("mobilenet_v3", "segmentation", MOBILE % ", output_stride: 16" + ", " + ATROUS % "null"),
        ("mobilenet_fpn", "segmentation", MOBILE % ""),
        ("resnet_retinanet", "detection", f"{THIN % ''}, {LEVELS}"),
        (
            "mobilenet_retinanet",
            "detection",
            f"{MOBILE % ''}, {LEVELS}, head: {{use_separable_conv: true}}",
        ),
    ],
)
def test_models_are_flat_fold_exactly_and_keep_their_golden_names(name, experiment, keys, golden):
    """Stored checkpoints go by these names and shapes."""
    model = build(experiment, keys)
    assert all(isinstance(node.layer, STANDARD) for node in flat.Graph(model).nodes)
    named = sorted(weights.named(model).items())
    listed = [f"{n} {tuple(w.shape)}\n" for n, w in named if n.endswith(("kernel", "gamma"))]
    golden(f"weights_{name}.txt", "".join(listed))
    scramble_norms(model)
    folded = folding.fold(model, all_kernels=True)
    assert not any(isinstance(layer, layers.BatchNormalization) for layer in folded.layers)
    pixels = 128 + 127 * PIXELS
    for ours, theirs in zip(*(tf.nest.flatten(m(pixels)) for m in (folded, model)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def test_dilation_only_fills_in_between_the_strided_outputs():
    strided, dilated = (build("classification", THIN % end) for end in ("", ", output_stride: 8"))
    weights.restore(
        weights.named(dilated), {n: w.numpy() for n, w in weights.named(strided).items()}, ""
    )
    coarse, fine = (
        tf_keras.Model(m.input, m.get_layer("head/pool").input)(PIXELS) for m in (strided, dilated)
    )
    np.testing.assert_allclose(fine[:, ::4, ::4], coarse, atol=1e-4)


def test_a_users_backbone_is_flattened_and_its_odd_operations_kept_whole():
    @hedgerow.config
    class Mine(hedgerow.Config):
        width: int = 4

    @hedgerow.register_backbone("mine", Mine)
    def mine(config, shape, style):
        image = tf_keras.Input(shape)
        nested = tf_keras.Sequential([layers.Conv2D(config.width, 3, 2, activation="relu")])
        return tf_keras.Model(image, {"1": 2 * layers.ReLU(6.0)(nested(image))})

    model = build("classification", "backbone: {mine: {width: 6}}")
    kinds = [type(node.layer) for node in flat.Graph(model).nodes]
    assert kinds[1:5] == [layers.Conv2D, layers.Activation, layers.Activation, Opaque]
    assert model.get_layer("head/logits").kernel.shape == (6, 5)
    assert model(PIXELS).shape == (2, 5)


@pytest.mark.parametrize(
    ("keys", "side", "message"),
    [
        (THIN % "", 72, r"multiples of 32.*\[64, 64\]"),
        (THIN % "" + ", " + ATROUS % "null" + ", decoder.aspp.level: 7", 64, "levels 2, 3, 4, 5"),
    ],
)
def test_a_model_that_cannot_be_built_says_why(keys, side, message):
    with pytest.raises(UserError, match=message):
        build("segmentation", keys, side=side)
