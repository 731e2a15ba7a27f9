"""Backbones, decoders and what every model has."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from hedgerow.configs.base import Config, OneOf, config
from hedgerow.configs.values import Count, Fraction, NonNegative, Positive, ProperFraction

MAX_CLASSES = 100_000
MAX_INPUT_SIDE = 8192


def _image_shape(size: list[int]) -> list[int]:
    if len(size) != 3 or size[2] not in (1, 3):
        raise ValueError("Give [height, width, channels], with 1 or 3 channels")
    if max(size) > MAX_INPUT_SIDE:
        raise ValueError(f"Give sides of at most {MAX_INPUT_SIDE}")
    return size


ImageShape = Annotated[list[Count], AfterValidator(_image_shape)]
Level = Annotated[int, Field(ge=1, le=9)]
OutputStride = Literal[8, 16, 32] | None


@config
class SmallCNN(Config):
    """Stages of 3x3 convolutions with pooling between them, for tiny images."""

    widths: Annotated[list[Count], Field(min_length=1)] = [32, 64]
    """Channels of each stage."""
    convs_per_stage: Count = 2
    """Convolutions in each stage."""


@config
class TanhCNN(Config):
    """Two convolutions and a dense layer with tanh and no normalization, for private training."""

    widths: Annotated[list[Count], Field(min_length=3, max_length=3)] = [16, 32, 32]
    """Channels of the three layers."""


@config
class Scattering(Config):
    """Fixed wavelet features with nothing to train, for private training on tiny images."""

    angles: Annotated[int, Field(ge=2, le=16)] = 8
    """Directions of the wavelets."""


@config
class ResNet(Config):
    """ResNet."""

    model_id: Literal[10, 18, 26, 34, 50, 101, 152] = 50
    """The depth."""
    layout: Literal["torch", "garden"] = "torch"
    """Whose padding and first shortcut to follow. timm's weights need `torch`."""
    depth_multiplier: Positive = 1.0
    """Scales the channels of every layer."""
    se_ratio: Fraction = 0.0
    """Width of squeeze-excite as a share of the block's; 0 for none."""
    stochastic_depth_drop_rate: ProperFraction = 0.0
    """Chance that training skips a block of the last stage."""
    output_stride: OutputStride = None
    """Dilates the later layers, so that the features get no coarser than this."""


@config
class MobileNet(Config):
    """MobileNet V1 to V4."""

    model_id: Literal[
        "MobileNetV1",
        "MobileNetV2",
        "MobileNetV3Small",
        "MobileNetV3Large",
        "MobileNetV4ConvSmall",
        "MobileNetV4ConvMedium",
        "MobileNetV4ConvLarge",
    ] = "MobileNetV2"
    """The variant."""
    filter_size_scale: Positive = 1.0
    """Scales the channels of every layer."""
    stochastic_depth_drop_rate: ProperFraction = 0.0
    """Chance that training skips a residual block."""
    output_stride: OutputStride = None
    """Dilates the later layers, so that the features get no coarser than this."""


@config
class EfficientNet(Config):
    """EfficientNet."""

    model_id: Literal["b0", "b1", "b2", "b3", "b4", "b5", "b6", "b7"] = "b0"
    """The variant."""
    se_ratio: Fraction = 0.0
    """Width of squeeze-excite as a share of the block's; the paper has 0.25."""
    stochastic_depth_drop_rate: ProperFraction = 0.0
    """Chance that training skips a residual block."""


@config
class SqueezeNet(Config):
    """SqueezeNet 1.1, with batch norm after each convolution."""

    filter_size_scale: Positive = 1.0
    """Scales the channels of every layer."""


class Backbone(OneOf):
    """The network that turns pixels into features. `hedgerow.register_backbone` adds to it."""

    choices = {
        "small_cnn": SmallCNN,
        "tanh_cnn": TanhCNN,
        "scattering": Scattering,
        "resnet": ResNet,
        "mobilenet": MobileNet,
        "efficientnet": EfficientNet,
        "squeezenet": SqueezeNet,
    }


@config
class FPN(Config):
    """A feature pyramid."""

    num_filters: Count = 256
    """Channels at every level."""
    use_separable_conv: bool = False
    """Whether to use depthwise-separable convolutions."""


@config
class ASPP(Config):
    """DeepLab's atrous spatial pyramid pooling."""

    level: Level = 4
    """The backbone's level to read. Level n has a stride of 2 to the n."""
    dilation_rates: list[Count] = [6, 12, 18]
    """One branch for each rate."""
    num_filters: Count = 256
    """Channels of each branch and of the output."""
    dropout_rate: ProperFraction = 0.0
    """Dropout on the output."""
    use_depthwise_convolution: bool = False
    """Whether the dilated branches are depthwise-separable."""


@config
class NoDecoder(Config):
    """The head reads the backbone's features as they are."""


class Decoder(OneOf):
    """What lies between the backbone and a dense head."""

    choices = {"fpn": FPN, "aspp": ASPP, "identity": NoDecoder}


@config
class NormActivation(Config):
    """What follows each convolution."""

    activation: Literal["relu", "relu6", "swish", "hard_swish", "gelu"] = "relu"
    """The activation. A MobileNet backbone keeps its own."""
    norm: Literal["batch", "frozen_batch", "group"] = "batch"
    """Batch norm; batch norm that keeps its first statistics and scales; or group norm."""
    use_sync_bn: bool = False
    """Whether batch norm takes its statistics over all replicas."""
    norm_momentum: ProperFraction = 0.99
    """Decay of batch norm's moving statistics."""
    norm_epsilon: Positive = 0.001
    """Added to the variance."""


@config
class Model(Config):
    """The keys of every model."""

    num_classes: Annotated[int, Field(ge=1, le=MAX_CLASSES)] | None = None
    """From the data unless stated."""
    input_size: ImageShape | None = None
    """[height, width, channels]. From the data unless stated."""
    pixel_mean: NonNegative | None = None
    """Subtracted from every pixel, from 0 to 255; by default ImageNet's mean of each channel."""
    pixel_deviation: Positive | None = None
    """What the pixels are then divided by; by default ImageNet's deviation of each channel."""
    widths: dict[str, Count] = {}
    """Channels by layer, for a model that filter pruning has narrowed. From `init_checkpoint`."""
    backbone: Backbone = Backbone("resnet")
    norm_activation: NormActivation = NormActivation()
