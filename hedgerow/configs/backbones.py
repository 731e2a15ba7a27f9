"""The keys of each backbone."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hedgerow.configs.base import Config, OneOf, config
from hedgerow.configs.values import (
    Count,
    Fraction,
    Level,
    NonNegative,
    Pair,
    Positive,
    ProperFraction,
    Unset,
    Whole,
)
from hedgerow.errors import UserError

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
class ResNetParts(Config):
    """The keys that a ResNet has, dilated or not."""

    stem_type: Literal["v0", "v1"] = "v0"
    """One 7x7 convolution, or three 3x3 ones."""
    replace_stem_max_pool: bool = False
    """Whether a strided convolution stands in for the first pooling."""
    resnetd_shortcut: bool = False
    """Whether a shortcut averages before it projects."""
    se_ratio: Fraction = 0.0
    """Width of squeeze-excite as a share of the block's; 0 for none."""
    stochastic_depth_drop_rate: ProperFraction = 0.0
    """Chance that training skips a block of the last stage."""


@config
class ResNet(ResNetParts):
    """ResNet and ResNet-RS."""

    model_id: Literal[10, 18, 26, 34, 50, 101, 152, 200, 270, 350, 420] = 50
    """The depth."""
    layout: Literal["garden", "torch"] = "garden"
    """Whose padding and first shortcut to follow. timm's weights need `torch`."""
    depth_multiplier: Positive = 1.0
    """Scales the channels of every layer."""
    scale_stem: bool = True
    """Whether `depth_multiplier` also scales the first convolutions."""
    bn_trainable: bool = True
    """Whether batch norm learns."""
    output_stride: OutputStride = None
    """Dilates the later layers, so that the features get no coarser than this."""


@config
class DilatedResNet(ResNetParts):
    """DeepLab's ResNet."""

    model_id: Literal[50, 101, 152, 200] = 50
    """The depth."""
    output_stride: Literal[8, 16, 32] = 16
    """The features get no coarser than this."""
    multigrid: Annotated[list[Count] | None, Unset] = None
    """Factors of the dilation in the last stage's three blocks."""
    last_stage_repeats: Count = 1
    """Times that the last stage is built."""


@config
class RevNet(Config):
    """RevNet. Its activations are stored like any other network's, and not recomputed."""

    model_id: Literal[38, 56, 104] = 56
    """The depth."""


@config
class MobileNet(Config):
    """MobileNet V1 to V4."""

    model_id: Literal[
        "MobileNetV1",
        "MobileNetV2",
        "MobileNetV3Small",
        "MobileNetV3SmallReducedFilters",
        "MobileNetV3Large",
        "MobileNetV3EdgeTPU",
        "MobileNetMultiMAX",
        "MobileNetMultiMAXSeg",
        "MobileNetMultiAVG",
        "MobileNetMultiAVGSeg",
        "MobileNetV4ConvSmall",
        "MobileNetV4ConvMedium",
        "MobileNetV4ConvMediumSeg",
        "MobileNetV4ConvLarge",
    ] = "MobileNetV2"
    """The variant."""
    layout: Literal["garden", "torch"] = "garden"
    """Whose padding to follow. timm's weights need `torch`, apart from those named `tf_`."""
    filter_size_scale: Positive = 1.0
    """Scales the channels of every layer."""
    stochastic_depth_drop_rate: ProperFraction = 0.0
    """Chance that training skips a residual block."""
    flat_stochastic_depth_drop_rate: bool = True
    """Whether every block has that chance, or only the last, and the others less."""
    output_stride: OutputStride = None
    """Dilates the later layers, so that the features get no coarser than this."""
    output_intermediate_endpoints: bool = False
    """Whether a head may also read levels such as `2/depthwise`."""


TimmName = Literal[
    "mobilenetv4_conv_small",
    "mobilenetv3_large_100",
    "mobilenetv3_small_100",
    "mobilenetv2_100",
    "efficientnet_lite0",
    "efficientnet_b0",
    "tf_mobilenetv3_large_100",
    "tf_mobilenetv3_small_100",
    "tf_efficientnet_lite0",
    "tf_efficientnet_b0",
]


@config
class Timm(Config):
    """A mobile network as timm builds it. It has levels 1 to 5, and keeps its own activations."""

    model_id: TimmName = "mobilenetv4_conv_small"
    """timm's name for the architecture."""


@config
class InvertedStage(Config):
    """A run of inverted bottlenecks."""

    expansion: Count = 6
    """How many times wider a block is inside."""
    width: Count = 32
    """Channels between the blocks."""
    depth: Count = 1
    """Blocks in the stage."""
    kernel_size: Count = 3
    """Kernel size of the depthwise convolutions."""
    stride: Literal[1, 2] = 1
    """Stride of the first block."""


@config
class SearchableMobileNet(Config):
    """MobileNetV2 as it is by default, with each stage's shape open to `hedgerow search`."""

    filter_size_scale: Positive = 1.0
    """Scales the channels of every layer but the last."""
    divisible_by: Count = 8
    """Channel counts are rounded to multiples of this."""
    stem_width: Count = 32
    """Channels of the first convolution."""
    stem_stride: Literal[1, 2] = 2
    """Stride of the first convolution."""
    stage1: InvertedStage = InvertedStage(expansion=1, width=16)
    stage2: InvertedStage = InvertedStage(width=24, depth=2, stride=2)
    stage3: InvertedStage = InvertedStage(width=32, depth=3, stride=2)
    stage4: InvertedStage = InvertedStage(width=64, depth=4, stride=2)
    stage5: InvertedStage = InvertedStage(width=96, depth=3)
    stage6: InvertedStage = InvertedStage(width=160, depth=3, stride=2)
    stage7: InvertedStage = InvertedStage(width=320)
    top_width: Count = 1280
    """Channels of a classifier's last convolution."""


@config
class MobileDet(Config):
    """MobileDet."""

    model_id: Literal["MobileDetCPU", "MobileDetDSP", "MobileDetEdgeTPU", "MobileDetGPU"] = (
        "MobileDetCPU"
    )
    """The variant."""
    filter_size_scale: Positive = 1.0
    """Scales the channels of every layer."""


@config
class MobileNetEdgeTPU(Config):
    """MobileNet-EdgeTPU V1 and V2, and Autoseg's backbones. Level 0 has a stride of 2."""

    model_id: (
        Literal[
            "mobilenet_edgetpu",
            "mobilenet_edgetpu_dm0p75",
            "mobilenet_edgetpu_dm1p25",
            "mobilenet_edgetpu_dm1p5",
            "mobilenet_edgetpu_dm1p75",
            "mobilenet_edgetpu_v2",
            "mobilenet_edgetpu_v2_tiny",
            "mobilenet_edgetpu_v2_xs",
            "mobilenet_edgetpu_v2_s",
            "mobilenet_edgetpu_v2_m",
            "mobilenet_edgetpu_v2_l",
            "autoseg_edgetpu_backbone_xs",
            "autoseg_edgetpu_backbone_s",
            "autoseg_edgetpu_backbone_m",
        ]
        | None
    ) = "mobilenet_edgetpu_v2_s"
    """The variant; null for V2's small size with 5x5 kernels in its last two stages."""
    width_coefficient: Positive | None = None
    """Scales the channels of every layer; by default as the variant does."""
    depth_coefficient: Positive = 1.0
    """Scales each run of like blocks."""
    drop_connect_rate: ProperFraction | None = None
    """Chance that training skips the last residual block; by default the variant's."""
    norm_epsilon: Positive = 0.001
    """Takes the place of `norm_activation.norm_epsilon` in the backbone."""
    freeze_large_filters: Count | None = None
    """Layers with this many output channels or more keep their first weights."""


@config
class SpineNetParts(Config):
    """The keys of both SpineNets."""

    stochastic_depth_drop_rate: ProperFraction = 0.0
    """Chance that training skips the last block."""
    min_level: Level = 3
    """The finest level of the features."""
    max_level: Level = 7
    """The coarsest level of the features."""


@config
class SpineNet(SpineNetParts):
    """SpineNet, which needs no decoder."""

    model_id: Annotated[Literal["49S", "49", "96", "143", "143L", "190"], BeforeValidator(str)] = (
        "49"
    )
    """The variant."""


@config
class SpineNetMobile(SpineNetParts):
    """SpineNet of inverted bottlenecks."""

    model_id: Annotated[Literal["49", "49S", "49XS"], BeforeValidator(str)] = "49"
    """The variant."""
    se_ratio: Fraction = 0.2
    """Width of squeeze-excite as a share of the block's."""
    expand_ratio: Count = 6
    """How many times wider a block is inside."""
    use_keras_upsampling_2d: bool = False
    """Changes only the order of the layers in a Model Garden checkpoint."""


@config
class Transformer(Config):
    """Dropout inside a vision transformer."""

    attention_dropout_rate: ProperFraction = 0.0
    """Dropout on the attention's weights."""
    dropout_rate: ProperFraction = 0.0
    """Dropout on the embedding, and after each feed-forward part."""


@config
class VisionTransformer(Config):
    """ViT and DeiT."""

    model_name: Literal[
        "vit-ti16",
        "vit-s16",
        "vit-b16",
        "vit-b32",
        "vit-l16",
        "vit-l32",
        "vit-h14",
        "vit-g14",
        "vit-G14",
        "vit-e14",
    ] = "vit-b16"
    """The size, and the side of a patch."""
    pooler: Literal["token", "gap"] = "token"
    """Whether a class token or the patches' mean stands for the image."""
    representation_size: Whole = 0
    """Width of a last dense layer with tanh; 0 for none."""
    transformer: Transformer = Transformer()
    init_stochastic_depth_rate: ProperFraction = 0.0
    """Chance that training skips a part of the last block."""
    original_init: bool = True
    """Whether the first weights are ViT's, or DeiT's."""
    layer_scale_init_value: NonNegative = 0.0
    """Where a learned scale on each residual branch starts; 0 for none."""
    pos_embed_shape: Pair | None = None
    """The grid that the position embedding is stored for, if not the input's."""
    output_2d_feature_maps: bool = False
    """Whether the patches are also a level of features, for a dense head."""


@config
class Dinov2(Config):
    """DINOv2, for a server. Its features are level 4. Small layers on the pixels add 2 and 3."""

    width: Count = 384
    """Channels of a token: 384 in the small model, 768 in base, 1024 in large."""
    depth: Count = 12
    """Blocks of the transformer."""
    heads: Count = 6
    """Heads of its attention."""
    tuned_blocks: Whole = 0
    """How many of the last blocks train. The others stay as they start."""

    def check(self) -> None:
        if self.width % self.heads:
            raise UserError("width is no multiple of heads. Give those of the weights.")
        if self.tuned_blocks > self.depth:
            raise UserError(f"there are {self.depth} blocks. Give at most that as tuned_blocks.")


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


@config
class CSPDarknet(Config):
    """YOLOX's backbone. It has SiLU and no norm, as its published weights do."""

    stem_filters: Count = 16
    """Channels of the first layer, which each level doubles: 16 in Nano, 24 in Tiny, 32 in S."""
    use_separable_conv: bool = True
    """Whether to use depthwise-separable convolutions, as Nano does."""


class Backbone(OneOf):
    """The network that turns pixels into features. `hedgerow.register_backbone` adds to it."""

    choices = {
        "small_cnn": SmallCNN,
        "tanh_cnn": TanhCNN,
        "scattering": Scattering,
        "resnet": ResNet,
        "dilated_resnet": DilatedResNet,
        "revnet": RevNet,
        "mobilenet": MobileNet,
        "timm": Timm,
        "searchable_mobilenet": SearchableMobileNet,
        "mobiledet": MobileDet,
        "mobilenet_edgetpu": MobileNetEdgeTPU,
        "spinenet": SpineNet,
        "spinenet_mobile": SpineNetMobile,
        "vit": VisionTransformer,
        "dinov2": Dinov2,
        "efficientnet": EfficientNet,
        "squeezenet": SqueezeNet,
        "csp_darknet": CSPDarknet,
    }
