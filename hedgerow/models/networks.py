"""Whole models, from pixels between 0 and 255 to logits, as flat graphs."""

import collections
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tf_keras
from tf_keras import layers

from hedgerow.configs.classification import ClassificationModel
from hedgerow.configs.detection import AnchorFree, Detector, RetinaNet
from hedgerow.configs.instances import MaskDetector
from hedgerow.configs.models import Model
from hedgerow.configs.segmentation import SegmentationModel
from hedgerow.configs.values import resolved
from hedgerow.errors import UserError
from hedgerow.graph import blocks as residual
from hedgerow.graph import flatten
from hedgerow.graph.flat import Tensor
from hedgerow.graph.layers import Dropout
from hedgerow.inference.images import IMAGENET_DEVIATION, IMAGENET_MEAN
from hedgerow.models import (
    autoseg,
    backbones,
    block_averages,
    decoders,
    normalization,
    pyramids,
    yolox,
)
from hedgerow.models.imported import network as imported
from hedgerow.models.style import Style

# First logits. Every class starts out unlikely, or the many empty cells would swamp its loss.
_UNLIKELY, _CLASS_OF_AN_OBJECT = -math.log(99), -2.0

Features = dict[str, Tensor]


def classifier(config: ClassificationModel, style: Style) -> tf_keras.Model:
    """Builds a model that gives `[batch, classes]` logits."""
    if config.from_file:
        return _shortened(imported.build(config, style, "classifier"), config)
    image, features = _trunk(config, style)
    levels = [name for name in features if name.isdigit()]
    x = features["pre_logits" if "pre_logits" in features else max(levels, key=int)]
    if config.add_head_batch_norm:
        x = style.norm("head/norm")(x)
    if x.shape.rank == 4:
        x = layers.GlobalAveragePooling2D(name="head/pool")(x)
    if config.pool_every_block:
        x = block_averages.joined(config, image, x, style)
    if config.dropout_rate:
        x = Dropout(config.dropout_rate, name="head/dropout")(x)
    logits = layers.Dense(
        _classes(config),
        kernel_initializer=_initializer(config.kernel_initializer),
        kernel_regularizer=style.regularizer,
        name="head/logits",
    )(x)
    return tf_keras.Model(image, logits, name="classifier")


def segmenter(config: SegmentationModel, style: Style) -> tf_keras.Model:
    """Builds a model that gives `[batch, height, width, classes]` logits, at the head's stride."""
    if config.from_file:
        return _shortened(imported.build(config, style, "segmenter"), config)
    image, features = _trunk(config, style)
    decoded = decoders.decode(config, features, style)
    head, fusion = config.head, str(config.head.feature_fusion)
    decoders.require_level(decoded, head.level, "head.level", "decoder")
    if fusion == "autoseg":
        logits = autoseg.head(decoded, head.level, _classes(config), style)
        return tf_keras.Model(image, logits, name="segmenter")
    if fusion.startswith("deeplabv3plus"):
        decoders.require_level(features, head.low_level, "head.low_level", "backbone")
    if fusion == "pyramid_fusion":
        decoders.require_multiple(image.shape[1:3], 2**config.max_level)
    logits = _segmentation_head(config, features, decoded, style)
    return tf_keras.Model(image, logits, name="segmenter")


def _segmentation_head(
    config: SegmentationModel, features: Features, decoded: Features, style: Style
) -> Tensor:
    """Builds Model Garden's head, which takes long to import, unless it is only its last layer."""
    head = config.head
    if head.feature_fusion or head.num_convs or head.upsample_factor > 1:
        from official.vision.modeling.heads import segmentation_heads

        arguments = head.as_dict() | style.garden_arguments()
        return flatten.inline(
            lambda: segmentation_heads.SegmentationHead(_classes(config), **arguments),
            (features, decoded),
            "head",
        )
    return layers.Conv2D(
        _classes(config),
        head.prediction_kernel_size,
        padding="same",
        kernel_initializer=_initializer("small_normal"),
        kernel_regularizer=style.regularizer,
        name="head/output",
    )(decoded[str(head.level)])


def retinanet(config: RetinaNet, style: Style) -> tf_keras.Model:
    """Builds RetinaNet. Its `scores` and `boxes` are `[batch, h, w, anchors * values]` by level."""
    from official.vision.modeling.heads import dense_prediction_heads

    image, levels = _detector_trunk(config, style)
    ratios = resolved(config.anchor.aspect_ratios, "task.model.anchor.aspect_ratios")
    anchors = config.anchor.num_scales * len(ratios)
    arguments = config.head.as_dict() | style.garden_arguments()
    scores, boxes, _ = flatten.inline(
        lambda: dense_prediction_heads.RetinaNetHead(
            config.min_level, config.max_level, _classes(config), anchors, **arguments
        ),
        levels,
        "head",
    )
    return tf_keras.Model(image, {"scores": scores, "boxes": boxes}, name="retinanet")


def anchor_free(config: AnchorFree, style: Style) -> tf_keras.Model:
    """Builds an anchor-free detector. Its `scores` and `boxes` are maps by level."""
    image, levels = _detector_trunk(config, style)
    return tf_keras.Model(image, _cell_outputs(config, levels, style), name="detector")


def mask_detector(config: MaskDetector, style: Style, shape_side: int) -> tf_keras.Model:
    """Builds an anchor-free detector that also gives `coefficients`, `shapes` and `prototypes`."""
    keys, (image, features) = config.mask_head, _trunk(config, style)
    levels = _decoded_levels(config, features, style)
    decoders.require_level(features, keys.level, "mask_head.level", "backbone")
    widths = {"coefficients": keys.num_prototypes, "shapes": shape_side**2}
    outputs = _cell_outputs(config, levels, style, **widths)
    finest = levels[min(levels, key=int)]
    x = pyramids.sharpened(finest, features[str(keys.level)], "head/mask", keys.num_filters, style)
    prototypes = layers.Conv2D(
        keys.num_prototypes, 1, kernel_regularizer=style.regularizer, name="head/prototypes"
    )
    outputs["prototypes"] = {str(keys.level): prototypes(x)}
    return tf_keras.Model(image, outputs, name="detector")


def keypoint_detector(config: AnchorFree, style: Style, points: int) -> tf_keras.Model:
    """Builds an anchor-free detector that also gives `points` (x and y) and `point_scores`."""
    image, levels = _detector_trunk(config, style)
    outputs = _cell_outputs(config, levels, style, points=2 * points, point_scores=points)
    return tf_keras.Model(image, outputs, name="detector")


def detector(config: Detector, style: Style, head: Callable[[Features], Any]) -> tf_keras.Model:
    """Builds a detector whose `head` is a function that calls Keras layers on the levels."""
    image, levels = _detector_trunk(config, style)

    def nested() -> tf_keras.Model:
        inputs = {level: tf_keras.Input(x.shape[1:]) for level, x in levels.items()}
        return tf_keras.Model(inputs, head(inputs))

    return tf_keras.Model(image, flatten.inline(nested, levels, "head"), name="detector")


def _cell_outputs(
    config: AnchorFree, levels: Features, style: Style, **widths: int
) -> dict[str, Features]:
    """Builds the anchor-free head. Each output has its own layer, and so its own int8 range."""
    head, outputs = config.head, collections.defaultdict[str, Features](dict)
    blocks = pyramids.Blocks(style, head.use_separable_conv)

    def last(x: Tensor, name: str, width: int, bias: float = 0.0) -> Tensor:
        return layers.Conv2D(
            width,
            1,
            kernel_initializer=_initializer("small_normal"),
            bias_initializer=tf_keras.initializers.Constant(bias),
            kernel_regularizer=style.regularizer,
            name=f"head/{name}",
        )(x)

    for level, x in levels.items():
        if head.decoupled:
            of_classes, x = yolox.towers(head, x, level, style)
            classes = last(of_classes, f"classes{level}", _classes(config), _CLASS_OF_AN_OBJECT)
            # YOLOX multiplies the two probabilities. The sum of their logits ranks nearly alike,
            # and leaves the one map of logits that every runtime's decoder expects.
            both = [classes, last(x, f"objectness{level}", 1, _UNLIKELY)]
            outputs["scores"][level] = layers.Add(name=f"head/scores{level}")(both)
        else:
            for number in range(1, head.num_convs + 1):
                x = blocks.conv(x, f"head/level{level}/block{number}", head.num_filters)
            outputs["scores"][level] = last(x, f"scores{level}", _classes(config), _UNLIKELY)
        for name, width in {"boxes": 4, **widths}.items():
            outputs[name][level] = last(x, f"{name}{level}", width)
    return dict(outputs)


def _detector_trunk(config: Detector, style: Style) -> tuple[Tensor, Features]:
    image, features = _trunk(config, style)
    return image, _decoded_levels(config, features, style)


def _decoded_levels(config: Detector, features: Features, style: Style) -> Features:
    if config.backbone.type == "dinov2":
        raise UserError("DINOv2 serves classification and segmentation. Choose another backbone.")
    levels, decoded = decoders.levels(config), decoders.decode(config, features, style)
    decoders.require_level(decoded, levels.start, "min_level", "decoder")
    decoders.require_level(decoded, levels.stop - 1, "max_level", "decoder")
    return {str(level): decoded[str(level)] for level in levels}


def _initializer(name: str) -> tf_keras.initializers.Initializer:
    if name == "small_normal":
        return tf_keras.initializers.RandomNormal(stddev=0.01)
    if name == "fan_out_uniform":
        return tf_keras.initializers.VarianceScaling(1 / 3, "fan_out", "uniform")
    return tf_keras.initializers.get(name)


def _classes(config: Model) -> int:
    return resolved(config.num_classes, "task.model.num_classes")


def _trunk(config: Model, style: Style) -> tuple[Tensor, Features]:
    shape = resolved(config.input_size, "task.model.input_size")
    image = tf_keras.Input(shape, name="image")
    mean = 255 * np.array(IMAGENET_MEAN) if config.pixel_mean is None else config.pixel_mean
    deviation = np.array(config.pixel_deviation or 255 * np.array(IMAGENET_DEVIATION))
    is_needed = np.any(mean) or np.any(deviation != 1) or config.backbone.type != "csp_darknet"
    normalized = normalization.of_pixels(image, mean, deviation) if is_needed else image
    if "spinenet" in str(config.backbone.type):
        decoders.require_multiple(shape[:2], 2 ** config.backbone.get().max_level)
    features = backbones.features(config.backbone, normalized, style)
    if config.removed_blocks:
        trunk = _shortened(tf_keras.Model(image, features), config)
        return trunk.input, dict(trunk.output)
    return image, features


def _shortened(model: tf_keras.Model, config: Model) -> tf_keras.Model:
    return residual.without(model, config.removed_blocks) if config.removed_blocks else model
