"""The keys of the detectors that give each object a mask or keypoints."""

from typing import Annotated

from pydantic import Field

from hedgerow.configs import kinds
from hedgerow.configs.base import Config, Role, config, tagged
from hedgerow.configs.detection import AnchorFree, AnchorFreeConfig, AnchorFreeLosses, DetectionData
from hedgerow.configs.values import Count, Level, Location, NonNegative, Positive, Whole
from hedgerow.errors import UserError

DEFAULT_SIGMA = 0.1
"""For points that are not COCO's. It is about that of a person's hips, COCO's most lenient."""

Link = Annotated[list[Whole], Field(min_length=2, max_length=2)]


@config
class MaskData(DetectionData):
    """Images with an outline or a mask for each object."""

    mask_path: Location = tagged("", Role.PLACE | Role.LAYOUT)
    """The folder of PNG masks with an id for each object, if it is not beside the images."""


@config
class MaskHead(Config):
    """Maps of the whole image, called prototypes, that each object mixes into its mask."""

    level: Level = 2
    """The level of the prototypes. Level 1 gives finer outlines, at four times their cost."""
    num_prototypes: Count = 16
    """Number of prototypes."""
    num_filters: Count = 32
    """Channels of the convolutions that make them."""


@config
class MaskDetector(AnchorFree):
    """An anchor-free detector with a mask for each box."""

    mask_head: MaskHead = MaskHead()


@config
class MaskLosses(AnchorFreeLosses):
    """The detector's losses, and cross-entropy for each mask in and just around its box."""

    mask_loss_weight: NonNegative = 10.0
    """Weight of the mask loss."""


@config
class InstanceSegmentationConfig(AnchorFreeConfig):
    """A box, a class and a mask for each object."""

    task_kind = kinds.INSTANCE_SEGMENTATION

    model: MaskDetector = MaskDetector()
    losses: MaskLosses = MaskLosses()
    train_data: MaskData = MaskData(global_batch_size=8)
    validation_data: MaskData = MaskData(split="validation", is_training=False)
    test_data: MaskData = MaskData(split="test", is_training=False)


@config
class KeypointLosses(AnchorFreeLosses):
    """The detector's losses, a distance for labelled points, and cross-entropy for their scores."""

    point_loss_weight: NonNegative = 2.0
    """Weight of the distances, which are measured in OKS's tolerance for each point."""
    hidden_point_weight: NonNegative = 1.0
    """Weight of the distance of a point that is labelled as hidden. A visible one has 1."""
    point_score_loss_weight: NonNegative = 1.0
    """Weight of the loss on whether each point is visible."""


@config
class KeypointConfig(AnchorFreeConfig):
    """A box, a class and named points for each object."""

    task_kind = kinds.KEYPOINTS

    losses: KeypointLosses = KeypointLosses()
    keypoint_names: Annotated[list[str], Field(min_length=1)] | None = tagged(None, Role.MEANING)
    """The points, in the order of the model's outputs. From the data unless stated."""
    keypoint_sigmas: Positive | list[Positive] | None = tagged(None, Role.MEANING)
    """OKS's tolerance, as a share of an object's side: one number, or one for each point. Unless
    stated it is the data's own, or COCO's for its 17 human points, or else 0.1."""
    keypoint_flips: list[Whole] | None = tagged(None, Role.MEANING)
    """For each point, counted from 0, the point that it becomes in a mirror. From the data unless
    stated. If the data does not tell, it stays null and no image is mirrored."""
    skeleton: list[Link] | None = None
    """The pairs of points, counted from 0, that pictures join. From the data unless stated."""

    def check(self) -> None:
        super().check()
        flips = self.keypoint_flips or []
        if any(other >= len(flips) or flips[other] != own for own, other in enumerate(flips)):
            raise UserError("keypoint_flips must swap points in pairs, as [0, 2, 1] does. Mend it.")
        if self.keypoint_names is None:
            return
        count = len(self.keypoint_names)
        if len(set(self.keypoint_names)) < count:
            raise UserError("keypoint_names has a name more than once. Rename one.")
        for key in ("keypoint_sigmas", "keypoint_flips"):
            if isinstance(values := getattr(self, key), list) and len(values) != count:
                raise UserError(
                    f"{key} has {len(values)} values, and there are {count} keypoints. "
                    "Give one for each."
                )
        if any(max(link) >= count for link in self.skeleton or ()):
            raise UserError(f"skeleton has a point beyond the {count} keypoints. Count from 0.")
