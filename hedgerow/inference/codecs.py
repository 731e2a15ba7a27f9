"""The way from an image to a model's input, and from its outputs back to the image's pixels."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from hedgerow.inference import images
from hedgerow.inference.resizing import Resizing
from hedgerow.inference.results import Classification, Detections, Result, Segmentation

Prediction = Mapping[str, np.ndarray]
"""One image's share of a model's named outputs."""


@dataclasses.dataclass(frozen=True)
class Codec(abc.ABC):
    """Plain data, so that a checkpoint, an export and a user's program can share it."""

    resizing: Resizing
    names: Sequence[str]

    def encode(self, image: Image.Image) -> np.ndarray:
        """`[height, width, channels]` in uint8, from an image that `resizing` has loaded."""
        return images.pixels(self.resizing.apply(image))

    @abc.abstractmethod
    def decode(self, prediction: Prediction, image: Image.Image) -> Result:
        """What `prediction` says of `image`."""


@dataclasses.dataclass(frozen=True)
class ClassificationCodec(Codec):
    is_multilabel: bool = False

    def decode(self, prediction: Prediction, image: Image.Image) -> Classification:
        return Classification(image, self.names, prediction["probabilities"], self.is_multilabel)


@dataclasses.dataclass(frozen=True)
class SegmentationCodec(Codec):
    def restore(self, prediction: Prediction, size: images.Size) -> np.ndarray:
        """The class ids of an image of `size`."""
        return self.resizing.placement(size).restore_mask(prediction["mask"])

    def decode(self, prediction: Prediction, image: Image.Image) -> Segmentation:
        return Segmentation(image, self.names, self.restore(prediction, image.size))


@dataclasses.dataclass(frozen=True)
class DetectionCodec(Codec):
    def restore(
        self, prediction: Prediction, size: images.Size
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The boxes, scores and classes in an image of `size`, less those in the padding."""
        count = int(prediction["num_detections"])
        boxes = self.resizing.placement(size).restore_boxes(prediction["boxes"][:count])
        inside = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        return boxes[inside], prediction["scores"][inside], prediction["classes"][inside]

    def decode(self, prediction: Prediction, image: Image.Image) -> Detections:
        return Detections(image, self.names, *self.restore(prediction, image.size))
