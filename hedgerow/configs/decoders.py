"""The keys of each decoder."""

from typing import Annotated, Literal

from hedgerow.configs.base import Config, OneOf, config
from hedgerow.configs.values import Count, Level, Pair, ProperFraction, Unset


@config
class FPN(Config):
    """A feature pyramid."""

    num_filters: Count = 256
    """Channels at every level."""
    use_separable_conv: bool = False
    """Whether to use depthwise-separable convolutions."""
    fusion_type: Literal["sum", "concat"] = "sum"
    """How a level takes in the coarser one."""
    use_keras_layer: bool = False
    """Changes only the order of the layers in a Model Garden checkpoint."""


@config
class NASFPN(Config):
    """A feature pyramid whose links were found by search."""

    num_filters: Count = 256
    """Channels at every level."""
    num_repeats: Count = 5
    """Pyramids in series."""
    use_separable_conv: bool = False
    """Whether to use depthwise-separable convolutions."""


@config
class BiFPN(Config):
    """Autoseg-EdgeTPU's pyramid, which passes features down and then up."""

    num_filters: Count = 96
    """Channels at every level."""
    num_repeats: Count = 4
    """Pyramids in series."""


@config
class PAN(Config):
    """A light pyramid for detectors, which passes features down and then up."""

    num_filters: Count = 64
    """Channels at every level."""
    use_separable_conv: bool = False
    """Whether to use depthwise-separable convolutions."""


@config
class CSPPAN(Config):
    """YOLOX's neck, which passes features down and then up, at the backbone's widths."""

    use_separable_conv: bool = True
    """Whether to use depthwise-separable convolutions."""


@config
class Tapered(Config):
    """A light decoder for segmenters, which narrows towards `min_level` and gives only that."""

    num_filters: Count = 32
    """Channels at the finest level. Each coarser one has so many more."""
    use_separable_conv: bool = False
    """Whether to use depthwise-separable convolutions."""


@config
class ASPP(Config):
    """DeepLab's atrous spatial pyramid pooling."""

    level: Level = 4
    """The backbone's level to read. Level n has a stride of 2 to the n."""
    dilation_rates: list[Count] = []
    """One branch for each rate."""
    num_filters: Count = 256
    """Channels of each branch and of the output."""
    dropout_rate: ProperFraction = 0.0
    """Dropout on the output."""
    use_depthwise_convolution: bool = False
    """Whether the dilated branches are depthwise-separable."""
    pool_kernel_size: Annotated[Pair | None, Unset] = None
    """The window of the pooled branch, in input pixels; by default the whole image."""
    spp_layer_version: Literal["v1", "v2"] = "v1"
    """Which of Model Garden's two forms. They differ in their layers' names."""


@config
class NoDecoder(Config):
    """The head reads the backbone's features as they are."""


class Decoder(OneOf):
    """What lies between the backbone and a dense head."""

    choices = {
        "fpn": FPN,
        "nasfpn": NASFPN,
        "bifpn": BiFPN,
        "pan": PAN,
        "csp_pan": CSPPAN,
        "tapered": Tapered,
        "aspp": ASPP,
        "identity": NoDecoder,
    }
