"""The base class of detection heads, and their registry."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, final

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.detection import DetectionConfig
from hedgerow.configs.values import resolved
from hedgerow.core.loss import Loss
from hedgerow.core.registry import Registry
from hedgerow.core.task import Batch
from hedgerow.data.records import Subset
from hedgerow.errors import UserError
from hedgerow.feed.batches import Example
from hedgerow.models import decoders, networks
from hedgerow.models.style import Style
from hedgerow.tasks.detection import boxes

BACKGROUND, IGNORED = -1, -2
"""In place of a class among a head's targets."""

Outputs = dict[str, dict[str, tf.Tensor]]
"""A network's `scores` and `boxes`, each by level: `[batch, height, width, values]`."""
Tensors = dict[str, tf.Tensor]


class Candidates(NamedTuple):
    """What a head predicts for each of its anchors."""

    class_logits: tf.Tensor
    """`[batch, anchors, classes]`."""
    box_offsets: tf.Tensor
    """`[batch, anchors, 4]`, as `boxes.encode` makes them."""


class Scene(NamedTuple):
    """The objects of one example, in the input's pixels."""

    boxes: np.ndarray
    classes: np.ndarray
    ignored: np.ndarray
    """Boxes of crowds and of objects that are mostly cut off: neither object nor background."""
    masks: np.ndarray | None = None
    """`[count, side, side]`: whether each of a box's `scenes.MASK_SAMPLES` is on its object."""
    keypoints: np.ndarray | None = None
    """`[count, points, 3]`: x, y and visibility. A point that is cut off is hidden."""


class Head(abc.ABC):
    """Builds a detector's last layers, assigns their targets and gives their losses.

    Reading and augmenting boxes, NMS, scoring and export are the same for every head.

    Args:
        config: The task's keys.

    Example:
        @hedgerow.register_detection_head(CentreConfig)
        class CentreHead(hedgerow.DetectionHead): ...  # CONTRIBUTING.md has a whole one.
    """

    loss_names: tuple[str, ...] = ("cls_loss", "box_loss")

    def __init__(self, config: Any) -> None:
        self.config = config

    @property
    @abc.abstractmethod
    def references(self) -> np.ndarray:
        """The `[count, 4]` anchors: a box for each candidate, by level, row and column."""

    def fit_to_data(self, dataset: Subset, box_shapes: np.ndarray) -> None:
        """Fills in the keys that are still unset, from the boxes' sizes on the input."""
        model = self.config.model
        model.min_level = model.min_level or min(3, model.max_level or 3)
        model.max_level = model.max_level or max(5, model.min_level)

    def build_layers(self, features: dict[str, tf.Tensor]) -> Outputs:
        """Calls Keras layers on the decoder's features, which come by level."""
        raise UserError(f"{type(self).__name__} has no layers. Give it a `build_layers`.")

    def build_network(self, style: Style) -> tf_keras.Model:
        """Builds the flat model, from pixels to `Outputs`."""
        return networks.detector(self.config.model, style, self.build_layers)

    @abc.abstractmethod
    def targets(self, scene: Scene, params: Any) -> Example:
        """Encodes an example's objects as arrays of fixed shapes, which `losses` gets batched."""

    @abc.abstractmethod
    def taught(self, example: Example) -> tuple[np.ndarray, np.ndarray]:
        """Decodes an example's targets back into ground-truth boxes and classes, for drawing."""

    @abc.abstractmethod
    def losses(self, batch: Batch, candidates: Candidates) -> dict[str, Loss]:
        """Computes a loss for each of `loss_names`."""

    def box_errors(self, offsets: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        """Returns the `[batch, anchors]` distillation losses of boxes against a teacher's."""
        return tf.reduce_mean(tf.abs(offsets - wanted), -1)

    def all_losses(self, batch: Batch, outputs: Outputs) -> dict[str, Loss]:
        """Computes `losses`, and those of any further outputs, such as masks."""
        return self.losses(batch, self.candidates(outputs))

    def extra_errors(
        self, outputs: Outputs, teacher: "Head", teacher_outputs: Outputs, nearest: np.ndarray
    ) -> tf.Tensor | float:
        """Does as `box_errors` for further outputs. `nearest` maps anchors to the teacher's."""
        return 0.0

    def raw(self, outputs: Outputs) -> Tensors:
        """Returns the outputs before suppression, as an export with `--raw_outputs` does."""
        return self.candidates(outputs)._asdict()

    def detections(self, raw: Tensors, kept: Tensors) -> Tensors:
        """Returns the final outputs, from what `suppression.suppress` has `kept`."""
        return {name: value for name, value in kept.items() if name != "indices"}

    @final
    def decode(self, offsets: tf.Tensor) -> tf.Tensor:
        """Turns `[batch, anchors, 4]` offsets into boxes, in the input's pixels.

        Exports and their runtimes decode in this one way, so a head cannot change it.
        """
        return boxes.decode(offsets, self.references.astype("f"))

    @property
    def levels(self) -> range:
        return decoders.levels(self.config.model)

    @property
    def canvas(self) -> tuple[int, int]:
        height, width, _ = resolved(self.config.model.input_size, "task.model.input_size")
        return width, height

    def candidates(self, outputs: Outputs) -> Candidates:
        classes = resolved(self.config.model.num_classes, "task.model.num_classes")
        return Candidates(self.joined(outputs["scores"], classes), self.joined(outputs["boxes"], 4))

    def joined(self, maps: Tensors, width: int) -> tf.Tensor:
        """Concatenates the levels of one output into `[batch, anchors, width]`."""
        levels = [maps[str(level)] for level in self.levels]
        shapes = [[-1, level.shape[1:].num_elements() // width, width] for level in levels]
        return tf.concat(list(map(tf.reshape, levels, shapes)), 1)


HEADS: Registry[DetectionConfig, Head] = Registry("detection head")


def register_detection_head(
    config_class: type[DetectionConfig],
) -> Callable[[type[Head]], type[Head]]:
    """Pairs a detection head with the class of its task's config.

    Args:
        config_class: A subclass of `DetectionConfig` that has no head yet.

    Returns:
        A decorator for a subclass of `DetectionHead`.

    Example:
        @hedgerow.register_detection_head(CentreConfig)
        class CentreHead(hedgerow.DetectionHead): ...
    """
    return HEADS.register(config_class)
