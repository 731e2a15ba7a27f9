"""Whole models, from pixels between 0 and 255 to logits, as flat graphs."""

import numpy as np
import tf_keras
from tf_keras import layers

from hedgerow.configs.classification import ClassificationModel
from hedgerow.configs.detection import RetinaNet
from hedgerow.configs.models import Model
from hedgerow.configs.segmentation import SegmentationModel
from hedgerow.configs.values import resolved
from hedgerow.errors import UserError
from hedgerow.graph import flatten
from hedgerow.graph.flat import Tensor
from hedgerow.graph.layers import Dropout
from hedgerow.models import backbones
from hedgerow.models.style import Style

# ImageNet's, which both Model Garden's and timm's weights expect.
_MEAN = 255 * np.array([0.485, 0.456, 0.406])
_DEVIATION = 255 * np.array([0.229, 0.224, 0.225])

Features = dict[str, Tensor]


def classifier(config: ClassificationModel, style: Style) -> tf_keras.Model:
    """Gives `[batch, classes]` logits."""
    image, features = _trunk(config, style)
    x = features[max(features, key=int)]
    if x.shape.rank == 4:
        x = layers.GlobalAveragePooling2D(name="head/pool")(x)
    if config.dropout_rate:
        x = Dropout(config.dropout_rate, name="head/dropout")(x)
    logits = layers.Dense(
        _classes(config),
        kernel_initializer=tf_keras.initializers.RandomNormal(stddev=0.01),
        kernel_regularizer=style.regularizer,
        name="head/logits",
    )(x)
    return tf_keras.Model(image, logits, name="classifier")


def segmenter(config: SegmentationModel, style: Style) -> tf_keras.Model:
    """Gives `[batch, height, width, classes]` logits, at the head's stride."""
    from official.vision.modeling.heads import segmentation_heads

    image, features = _trunk(config, style)
    decoded = features
    if config.decoder.type == "fpn":
        decoded = _pyramid(config, config.min_level, config.max_level, features, style)
    elif config.decoder.type == "aspp":
        decoded = _atrous_pooling(config, features, style)
    _require_level(decoded, config.head.level, "head.level", "decoder")
    if config.head.feature_fusion == "deeplabv3plus":
        _require_level(features, config.head.low_level, "head.low_level", "backbone")
    if config.head.feature_fusion == "pyramid_fusion":
        _require_multiple(image.shape[1:3], 2**config.max_level)
    arguments = config.head.as_dict() | style.garden_arguments()
    logits = flatten.inline(
        lambda: segmentation_heads.SegmentationHead(_classes(config), **arguments),
        (features, decoded),
        "head",
    )
    return tf_keras.Model(image, logits, name="segmenter")


def retinanet(config: RetinaNet, style: Style) -> tf_keras.Model:
    """Gives `scores` and `boxes`, each by level: `[batch, height, width, anchors * values]`."""
    from official.vision.modeling.heads import dense_prediction_heads

    image, features = _trunk(config, style)
    low = resolved(config.min_level, "task.model.min_level")
    high = resolved(config.max_level, "task.model.max_level")
    ratios = resolved(config.anchor.aspect_ratios, "task.model.anchor.aspect_ratios")
    anchors = config.anchor.num_scales * len(ratios)
    arguments = config.head.as_dict() | style.garden_arguments()
    scores, boxes, _ = flatten.inline(
        lambda: dense_prediction_heads.RetinaNetHead(
            low, high, _classes(config), anchors, **arguments
        ),
        _pyramid(config, low, high, features, style),
        "head",
    )
    return tf_keras.Model(image, {"scores": scores, "boxes": boxes}, name="retinanet")


def _classes(config: Model) -> int:
    return resolved(config.num_classes, "task.model.num_classes")


def _trunk(config: Model, style: Style) -> tuple[Tensor, Features]:
    shape = resolved(config.input_size, "task.model.input_size")
    image = tf_keras.Input(shape, name="image")
    mean, deviation = (_MEAN, _DEVIATION) if shape[2] == 3 else (_MEAN.mean(), _DEVIATION.mean())
    mean = mean if config.pixel_mean is None else np.float64(config.pixel_mean)
    deviation = np.float64(config.pixel_deviation or deviation)
    scale, offset = (1 / deviation).tolist(), (-mean / deviation).tolist()
    normalized = layers.Rescaling(scale, offset, name="normalize")(image)
    return image, backbones.features(config.backbone, normalized, style)


def _pyramid(
    config: SegmentationModel | RetinaNet, low: int, high: int, features: Features, style: Style
) -> Features:
    from official.vision.modeling.decoders import fpn

    _require_level(features, low, "min_level", "backbone")
    # A MobileNet's last entry is its classifier's pooled input, and no level of the pyramid.
    size = resolved(config.input_size, "task.model.input_size")[:2]
    levels = {
        level: tensor
        for level, tensor in features.items()
        if level.isdigit() and low <= int(level) <= min(high, 5)
    }
    _require_multiple(size, 2 ** max(map(int, levels)))
    for level, tensor in levels.items():
        if tensor.shape[1] != size[0] // 2 ** int(level):
            raise UserError(
                f"an FPN needs the backbone's level {level} at stride {2 ** int(level)}. "
                "Set the backbone's output_stride to null."
            )
    shapes = {level: tensor.shape for level, tensor in levels.items()}
    arguments = config.decoder.get().as_dict() | style.garden_arguments()
    return flatten.inline(
        lambda: fpn.FPN(shapes, low, high, use_keras_layer=True, **arguments), levels, "decoder"
    )


def _atrous_pooling(config: SegmentationModel, features: Features, style: Style) -> Features:
    from official.vision.modeling.layers import nn_layers

    block, norm = config.decoder.get(), style.norm_activation
    _require_level(features, block.level, "decoder.aspp.level", "backbone")
    pooled = flatten.inline(
        lambda: nn_layers.SpatialPyramidPooling(
            block.num_filters,
            block.dilation_rates,
            use_sync_bn=norm.use_sync_bn,
            batchnorm_momentum=norm.norm_momentum,
            batchnorm_epsilon=norm.norm_epsilon,
            activation=norm.activation,
            dropout=block.dropout_rate,
            kernel_initializer="VarianceScaling",
            kernel_regularizer=style.regularizer,
            use_depthwise_convolution=block.use_depthwise_convolution,
        ),
        features[str(block.level)],
        "decoder",
    )
    return {str(block.level): pooled}


def _require_level(features: Features, level: int, key: str, part: str) -> None:
    if str(level) not in features:
        raise UserError(
            f"task.model.{key} is {level}, but the {part} has levels {', '.join(features)}. "
            "Choose one of those."
        )


def _require_multiple(size: list[int], stride: int) -> None:
    if any(side % stride for side in size):
        rounded = [max(1, round(side / stride)) * stride for side in size]
        raise UserError(
            f"this FPN needs the sides of task.model.input_size to be multiples of {stride}. "
            f"The nearest to {list(size)} are {rounded}."
        )
