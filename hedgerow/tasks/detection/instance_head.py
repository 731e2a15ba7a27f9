"""The base of the heads that predict a mask or keypoints for each object, beside its box."""

import abc
import zlib
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from hedgerow.configs.detection import DetectionData
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch
from hedgerow.feed.batches import Example
from hedgerow.tasks.detection.anchor_free import CELLS_PER_OBJECT, AnchorFreeHead
from hedgerow.tasks.detection.head import Candidates, Head, Outputs, Scene, Tensors

# With these bounds, a step costs the same however crowded its images are.
_MOST_OBJECTS = 48
_MOST_CELLS = 96


class PositiveCells(NamedTuple):
    """The cells that learn masks or keypoints in one step. Each array is `[batch, cells]`."""

    cells: tf.Tensor
    objects: tf.Tensor
    """The row of each cell's object, in the batch's `object_` arrays."""
    shares: tf.Tensor
    """Each cell's weight. Those of one object add up to about 1."""
    count: tf.Tensor
    """`[batch]`: how many objects they learn."""

    def targets(self, values: tf.Tensor) -> tf.Tensor:
        """Gathers each cell's row of one of the batch's `object_` arrays."""
        return tf.gather(values, self.objects, batch_dims=1)

    def loss(self, errors: tf.Tensor) -> Loss:
        """Makes a loss, averaged over the objects, from each cell's error."""
        return Loss(tf.reduce_sum(self.shares * errors, 1), self.count, 1.0)


class InstanceHead(AnchorFreeHead):
    """An anchor-free head whose cells also predict their object's mask or keypoints.

    The cells that weigh most in an object's box loss learn these too, since one of them will be the
    cell that is left after suppression.
    """

    @property
    def sides(self) -> np.ndarray:
        """The input's width and height twice, as a box has its corners."""
        return np.array(self.canvas * 2, np.float32)

    @abc.abstractmethod
    def object_targets(self, scene: Scene) -> Example:
        """Returns the mask or keypoint targets, as arrays with a row for each object."""

    @abc.abstractmethod
    def instance_outputs(self, raw: Tensors, cells: tf.Tensor) -> Tensors:
        """Returns the masks or keypoints of the `[batch, count]` cells, as an export does."""

    @abc.abstractmethod
    def instance_losses(
        self, batch: Batch, raw: Tensors, positives: PositiveCells
    ) -> dict[str, Loss]:
        """Computes the mask or keypoint losses."""

    @abc.abstractmethod
    def instance_errors(
        self, raw: Tensors, cells: tf.Tensor, teacher: Any, theirs: Tensors, their_cells: tf.Tensor
    ) -> tf.Tensor:
        """Returns the `[batch, count]` distillation losses of `cells` against the teacher's."""

    def targets(self, scene: Scene, params: DetectionData) -> Example:
        targets = super().targets(scene, params)
        rows = self.config.model.detection_generator.limits()[1]
        # Only the first objects are learned. Augmentation moves the boxes, and so varies the order.
        random = np.random.default_rng(zlib.crc32(scene.boxes.tobytes()))
        owners = targets["cell_objects"]
        order = random.permutation(np.unique(owners[owners >= 0]))[:rows]
        places = np.full(len(scene.boxes) + 1, -1, np.int32)
        places[order] = np.arange(len(order))
        own = {"boxes": scene.boxes.astype("f"), "classes": scene.classes}
        for name, values in (own | self.object_targets(scene)).items():
            padded = targets[f"object_{name}"] = np.zeros((rows, *values.shape[1:]), values.dtype)
            padded[: len(order)] = values[order]
        return targets | {"cell_objects": places[owners], "num_objects": np.array(len(order))}

    def taught(self, example: Example) -> tuple[np.ndarray, np.ndarray]:
        count = example["num_objects"]
        return example["object_boxes"][:count], example["object_classes"][:count]

    def all_losses(self, batch: Batch, outputs: Outputs) -> dict[str, Loss]:
        raw = self.raw(outputs)
        candidates = Candidates(raw["class_logits"], raw["box_offsets"])
        owners = batch["cell_objects"]
        is_learned = tf.cast((owners >= 0) & (owners < _MOST_OBJECTS), tf.float32)
        shares, cells = self._best(self.alignment(batch, candidates)[1] * is_learned)
        objects = tf.maximum(tf.gather(owners, cells, batch_dims=1), 0)
        count = tf.minimum(tf.cast(batch["num_objects"], tf.float32), _MOST_OBJECTS)
        positives = PositiveCells(cells, objects, shares, count)
        return self.losses(batch, candidates) | self.instance_losses(batch, raw, positives)

    def detections(self, raw: Tensors, kept: Tensors) -> Tensors:
        found, is_real = super().detections(raw, kept), tf.cast(kept["scores"] > 0, tf.float32)
        for name, values in self.instance_outputs(raw, kept["indices"]).items():
            shape = [-1, values.shape[1], *[1] * (values.shape.rank - 2)]
            found[name] = values * tf.reshape(is_real, shape)
        return found

    def boxes_of(self, raw: Tensors, cells: tf.Tensor) -> tf.Tensor:
        """Decodes the cells' boxes, clipped to the input. No gradient passes through."""
        found = of_cells(self.decode(tf.stop_gradient(raw["box_offsets"])), cells)
        return tf.clip_by_value(found, 0, self.sides)

    def extra_errors(
        self, outputs: Outputs, teacher: Head, teacher_outputs: Outputs, nearest: np.ndarray
    ) -> tf.Tensor:
        ours, theirs = self.raw(outputs), teacher.raw(teacher_outputs)
        scores = tf.gather(tf.reduce_max(theirs["class_logits"], -1), nearest, axis=1)
        cells = self._best(scores)[1]
        their_cells = tf.gather(nearest.astype(np.int32), cells)
        errors = self.instance_errors(ours, cells, teacher, theirs, their_cells)
        places = tf.one_hot(cells, len(self.references))
        return tf.einsum("bl,blc->bc", errors, places) / CELLS_PER_OBJECT

    def _best(self, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.math.top_k(values, min(_MOST_CELLS, len(self.references)))


def of_cells(values: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """Picks the cells' rows of `[batch, anchors, width]`, by a gather that every runtime has."""
    starts = values.shape[1] * tf.range(tf.shape(cells)[0])[:, None]
    return tf.gather(tf.reshape(values, [-1, values.shape[2]]), starts + cells)
