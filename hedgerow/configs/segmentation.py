"""The keys of semantic segmentation."""

from typing import Annotated, Any, Literal

from pydantic import Field

from hedgerow.configs import kinds
from hedgerow.configs.base import Config, Key, Role, config, tagged
from hedgerow.configs.decoders import Decoder
from hedgerow.configs.models import Model
from hedgerow.configs.task import DataConfig, Jitter, Losses, Mirroring, Sizing, TaskConfig
from hedgerow.configs.values import (
    Count,
    Level,
    Location,
    NonNegative,
    Pair,
    ProperFraction,
    Unset,
    Whole,
)
from hedgerow.errors import UserError

MaskValue = Annotated[int, Field(ge=0, lt=2**16)]
NamedColor = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6} .+$")]


@config
class SegmentationData(Jitter, DataConfig):
    """Images with masks. The `aug_` keys and jitter act on training data only."""

    mask_path: Location = tagged("", Role.PLACE | Role.LAYOUT)
    """The folder of masks, when `input_path` is a folder of images."""
    output_size: Annotated[Pair | None, Unset] = None
    """[height, width] of the input, when `task.model.input_size` is null."""
    crop_size: Annotated[Pair | Literal["auto"] | None, Unset] = tagged(None, Role.RECIPE)
    """Trains on windows of this size, out of images of `output_size`. Validation sees all. `auto`
    is 224x224 pixels of an input that has twice as many, if the backbone is convolutional."""
    aug_rand_hflip: Mirroring = "auto"
    """Whether to mirror half the images; with `auto`, unless that changes what a class means."""


@config
class SegmentationHead(Config):
    """Convolutions that end in a score for each class at each position."""

    level: Whole = 3
    """The decoder's level to read."""
    feature_fusion: (
        Literal["deeplabv3plus", "deeplabv3plus_sum_to_merge", "pyramid_fusion", "autoseg"] | None
    ) = None
    """Joins the backbone's `low_level` to it, or adds that to it; adds up a pyramid's levels;
    or does so as Autoseg-EdgeTPU does, which takes none of the keys below."""
    num_convs: Whole = 2
    """3x3 convolutions before the last layer."""
    num_filters: Count = 256
    """Channels of those convolutions."""
    use_depthwise_convolution: bool = False
    """Whether those convolutions are depthwise-separable."""
    prediction_kernel_size: Count = 1
    """Kernel size of the last layer."""
    upsample_factor: Count = 1
    """Repeats each position so many times each way, before the last layer."""
    low_level: Whole | str = 2
    """The backbone's level that DeepLabV3+ joins."""
    low_level_num_filters: Count = 48
    """The channels that `low_level` is reduced to."""


@config
class SegmentationModel(Model):
    """DeepLabV3, DeepLabV3+ or an FPN."""

    decoder: Decoder = tagged(Decoder("identity"), Role.NETWORK)
    min_level: Level = 3
    """An FPN's finest level."""
    max_level: Level = 6
    """An FPN's coarsest level."""
    head: SegmentationHead = SegmentationHead()

    def assign(self, name: str, value: Any, at: Key = ()) -> None:
        is_open = name == "input_size" and value in ([None, None, 3], (None, None, 3))
        super().assign(name, None if is_open else value, at)

    def check(self) -> None:
        fusion = self.head.feature_fusion
        if fusion in ("pyramid_fusion", "autoseg") and "fpn" not in str(self.decoder.type):
            raise UserError(
                f"head.feature_fusion is {fusion}, which needs a pyramid such as an fpn decoder. "
                "Set it to deeplabv3plus or null."
            )
        if self.min_level > self.max_level:
            raise UserError("min_level is above max_level. Swap them.")


@config
class SegmentationLosses(Losses):
    """Cross-entropy over pixels."""

    ignore_label: MaskValue | None = tagged(255, Role.MEANING)
    """The mask value that training and scoring leave out; null for none."""
    ignore_zero_and_unknown: bool = tagged(False, Role.MEANING)
    """Whether 0 and the values beyond the classes are left out too, as ADE20K needs."""
    use_groundtruth_dimension: bool = True
    """Whether the logits are enlarged to the mask, or the mask shrunk to the logits."""
    soft_edges: bool = False
    """If the mask is shrunk: whether a position gets each class's share of its pixels, and not the
    middle pixel's class. That teaches where an edge lies between two positions."""
    class_weights: list[NonNegative] | Literal["balanced"] = []
    """A weight for each class, or `balanced` to favour rare classes by their pixel counts."""
    label_smoothing: ProperFraction = 0.0
    """Share of each label that is spread over all classes."""
    dice_weight: NonNegative = 0.0
    """Weight of a Dice loss beside the cross-entropy. It favours small and thin classes."""
    top_k_percent_pixels: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Share of each image's pixels, hardest first, that the loss counts."""


@config
class SemanticSegmentationConfig(TaskConfig):
    """One class for each pixel.

    Example:
        SemanticSegmentationConfig.parse({"losses": {"ignore_label": 255}})
    """

    task_kind = kinds.SEGMENTATION

    model: SegmentationModel = SegmentationModel()
    losses: SegmentationLosses = SegmentationLosses()
    train_data: SegmentationData = SegmentationData(global_batch_size=8)
    validation_data: SegmentationData = SegmentationData(split="validation", is_training=False)
    test_data: SegmentationData = SegmentationData(split="test", is_training=False)
    sizing: Sizing = Sizing(max_area=288 * 384, training_pixels=7e8, max_epochs=50)
    mask_values: Annotated[list[MaskValue], Field(min_length=2)] | None = tagged(None, Role.LAYOUT)
    """The mask value of each class, if not 0, 1, 2 and so on."""
    color_table: Location = tagged("", Role.LAYOUT)
    """For colour masks, a text file with a class's name, red, green and blue on each line."""
    mask_colors: list[NamedColor] | None = tagged(None, Role.LAYOUT | Role.DERIVED)
    """Entries such as `#4682b4 sky`, filled in from a colour table that is found beside the
    training masks. They serve for masks that have no table of their own."""

    def check(self) -> None:
        super().check()
        crop, whole = self.train_data.crop_size, self.train_data.output_size
        if isinstance(crop, list) and (not whole or crop[0] > whole[0] or crop[1] > whole[1]):
            raise UserError("train_data.crop_size needs an output_size that holds it. Set both.")
        if self.mask_values and len(set(self.mask_values)) < len(self.mask_values):
            raise UserError("mask_values has a value twice. Give each class its own.")
        if self.mask_values and self.color_table:
            raise UserError("mask_values and color_table both say what masks mean. Set only one.")
