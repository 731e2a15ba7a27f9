"""The keys of object detection."""

from typing import Annotated, Literal

from pydantic import Field

from hedgerow.configs import kinds
from hedgerow.configs.base import Config, Role, config, tagged
from hedgerow.configs.decoders import Decoder
from hedgerow.configs.models import Model
from hedgerow.configs.task import DataConfig, Jitter, Losses, Sizing, TaskConfig
from hedgerow.configs.values import (
    Count,
    Fraction,
    Level,
    Location,
    NonNegative,
    Pair,
    Positive,
    Unset,
    Whole,
)
from hedgerow.errors import UserError

COCO_LIMIT = 100
"""The detections in an image that COCO's own figures count."""


@config
class BoxJitter(Jitter):
    """Random changes to a training image that its boxes follow."""

    mosaic: Fraction = tagged(0.0, Role.RECIPE)
    """Share of the training examples that are pieced together from four images."""
    aug_rand_turn: bool | Literal["auto"] = False
    """Whether to turn images by a random number of quarters; with `auto`, if keypoints show that
    the objects lie in every direction."""
    color_cast: Fraction = 0.0
    """Largest relative change of red, green and blue, each on its own."""
    crop_size: Pair | Literal["auto"] | None = tagged(None, Role.RECIPE)
    """[height, width] of the windows of the input to train on, most of them around an object;
    `auto` for a size that holds most objects whole, or null for the whole input."""
    rare_class_share: Fraction | Literal["auto"] = tagged(0.0, Role.RECIPE)
    """Share of the examples that show an object of a class picked at random, so that rare classes
    are seen more often. `auto` is 0.3, or 0 under differential privacy."""


@config
class Parser(BoxJitter):
    """How boxes become RetinaNet's targets, and the random changes to training images."""

    match_threshold: Fraction = 0.5
    """An anchor with this IoU or more learns the box."""
    unmatched_threshold: Fraction = 0.5
    """An anchor below this IoU with every box learns background."""

    def check(self) -> None:
        super().check()
        if self.unmatched_threshold > self.match_threshold:
            raise UserError("unmatched_threshold is above match_threshold. Lower it.")


@config
class DetectionData(DataConfig):
    """Images with boxes."""

    parser: BoxJitter = BoxJitter()


@config
class RetinaNetData(DetectionData):
    """Images with boxes, for RetinaNet."""

    parser: Parser = Parser()


@config
class Anchor(Config):
    """The reference boxes at each position."""

    anchor_size: Positive | None = None
    """Side of the smallest anchor, in strides of its level. From the data unless stated."""
    num_scales: Count = 3
    """Sizes at each level."""
    aspect_ratios: Annotated[list[Positive], Field(min_length=1)] | None = None
    """Widths over heights. From the data unless stated."""


@config
class RetinaNetHead(Config):
    """Two towers, for classes and for boxes, shared by all levels."""

    num_convs: Whole = 4
    """Convolutions in each tower."""
    num_filters: Count = 256
    """Channels of those convolutions."""
    use_separable_conv: bool = False
    """Whether those convolutions are depthwise-separable."""
    share_level_convs: bool = True
    """Whether the levels share the convolutions."""


@config
class DetectionGenerator(Config):
    """How scores become detections."""

    pre_nms_top_k: Count | None = tagged(None, Role.DERIVED)
    """Candidates that enter non-maximum suppression. With null: ten for each detection."""
    pre_nms_score_threshold: Fraction = 0.05
    """Least score of a detection."""
    nms_iou_threshold: Fraction = 0.5
    """A box that overlaps a better one of its class by more than this is dropped."""
    box_voting: bool = False
    """Whether a box moves to a weighted mean of itself and the boxes that it overlaps by more than
    `nms_iou_threshold`, which evens out the errors of single positions."""
    max_num_detections: Count | None = tagged(None, Role.DERIVED)
    """Most detections in an image. With null: 100, or more if the data has fuller images."""

    def limits(self) -> tuple[int, int]:
        """Returns how many candidates enter suppression, and how many detections may leave it."""
        most = self.max_num_detections or COCO_LIMIT
        return self.pre_nms_top_k or 10 * most, most


@config
class Detector(Model):
    """The keys of every detector. There is no background class."""

    min_level: Level | None = None
    """The finest level that predicts boxes. From the data unless stated."""
    max_level: Level | None = None
    """The coarsest level that predicts boxes. From the data unless stated."""
    decoder: Decoder = tagged(Decoder("fpn"), Role.NETWORK)
    detection_generator: DetectionGenerator = DetectionGenerator()

    def check(self) -> None:
        if self.decoder.type in ("aspp", "tapered"):
            raise UserError("a detector needs a feature pyramid. Set decoder.type to fpn or pan.")
        if self.min_level and self.max_level and self.min_level > self.max_level:
            raise UserError("min_level is above max_level. Swap them.")


@config
class RetinaNet(Detector):
    """RetinaNet. There is no background class."""

    anchor: Anchor = Anchor()
    head: RetinaNetHead = RetinaNetHead()


@config
class DetectionLosses(Losses):
    """Focal loss for classes, and Huber loss for boxes."""

    focal_loss_alpha: Fraction = 0.25
    """Weight of the positives; the negatives get the rest."""
    focal_loss_gamma: NonNegative = 1.5
    """How strongly easy anchors are played down."""
    huber_loss_delta: Positive = 0.1
    """The error at which the box loss turns from square to linear."""
    box_loss_weight: NonNegative = 50.0
    """Weight of the box loss."""


@config
class DetectionConfig(TaskConfig):
    """A box and a class for each object. Each head has a subclass.

    Example:
        @hedgerow.config
        class CentreConfig(hedgerow.DetectionConfig):
            box_weight: float = 0.1
    """

    task_kind = kinds.DETECTION

    model: Detector = Detector()
    train_data: DetectionData = DetectionData(global_batch_size=8)
    validation_data: DetectionData = DetectionData(split="validation", is_training=False)
    test_data: DetectionData = DetectionData(split="test", is_training=False)
    sizing: Sizing = Sizing(
        min_area=256 * 320, max_area=384 * 512, training_pixels=7e8, max_epochs=60
    )
    annotation_file: Annotated[Location | None, Unset] = tagged(None, Role.PLACE)
    """COCO JSON to score validation tfrecords against, in place of the boxes that they hold."""

    def check(self) -> None:
        super().check()
        for key in ("mosaic", "rare_class_share"):
            is_on = getattr(self.train_data.parser, key) not in (0, "auto")
            if is_on and self.differential_privacy_config:
                raise UserError(
                    f"{key} puts one example into another's gradient, which voids the privacy "
                    f"guarantee. Set train_data.parser.{key} to 0."
                )


@config
class RetinaNetConfig(DetectionConfig):
    """A box and a class for each object, by RetinaNet.

    Example:
        RetinaNetConfig.parse({"model": {"anchor": {"num_scales": 1}}})
    """

    model: RetinaNet = RetinaNet()
    losses: DetectionLosses = DetectionLosses()
    train_data: RetinaNetData = RetinaNetData(global_batch_size=8)
    validation_data: RetinaNetData = RetinaNetData(split="validation", is_training=False)
    test_data: RetinaNetData = RetinaNetData(split="test", is_training=False)


@config
class AnchorFreeHead(Config):
    """For each level, a few convolutions that end in its scores and its boxes."""

    num_convs: Whole = 1
    """3x3 convolutions before the last layers."""
    num_filters: Count = 64
    """Channels of those convolutions."""
    use_separable_conv: bool = False
    """Whether those convolutions are depthwise-separable."""
    decoupled: bool = False
    """Whether it is YOLOX's head: a tower for classes, and one for boxes and objectness."""


@config
class AnchorFree(Detector):
    """A detector that predicts one box at each position. There is no background class."""

    follow_the_weights = (*Model.follow_the_weights, "decoder", "head")

    decoder: Decoder = Decoder("pan")
    head: AnchorFreeHead = AnchorFreeHead()


@config
class AnchorFreeLosses(Losses):
    """Quality focal loss for classes, and generalized IoU for boxes."""

    focal_loss_gamma: NonNegative = 2.0
    """How strongly scores that are nearly right are played down."""
    box_loss_weight: NonNegative = 10.0
    """Weight of the box loss."""


@config
class AnchorFreeConfig(DetectionConfig):
    """A box and a class for each object, by an anchor-free head."""

    model: AnchorFree = AnchorFree()
    losses: AnchorFreeLosses = AnchorFreeLosses()
