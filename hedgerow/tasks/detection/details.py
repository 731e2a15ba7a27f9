"""What the heads for masks and for keypoints share: which cells learn an object's details."""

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


class Learners(NamedTuple):
    """The cells that learn details in one step. Each array is `[batch, learners]`."""

    cells: tf.Tensor
    objects: tf.Tensor
    """The row of each one's object, in the batch's `object_` arrays."""
    shares: tf.Tensor
    """Its weight. Those of one object add up to about 1."""
    count: tf.Tensor
    """`[batch]`: how many objects they learn."""

    def targets(self, values: tf.Tensor) -> tf.Tensor:
        """Each one's row of an `object_` array."""
        return tf.gather(values, self.objects, batch_dims=1)

    def loss(self, errors: tf.Tensor) -> Loss:
        return Loss(tf.reduce_sum(self.shares * errors, 1), self.count, 1.0)


class DetailHead(AnchorFreeHead):
    """An anchor-free head whose cells also predict something more of their object.

    The cells that count most for an object's box learn its details, since one of them will be the
    cell that is left after suppression.
    """

    @property
    def sides(self) -> np.ndarray:
        """The input's width and height twice, as a box has its corners."""
        return np.array(self.canvas * 2, np.float32)

    @abc.abstractmethod
    def object_targets(self, scene: Scene) -> Example:
        """Arrays with a row for each object."""

    @abc.abstractmethod
    def details(self, raw: Tensors, cells: tf.Tensor) -> Tensors:
        """What the `[batch, count]` cells predict beside a box, as an exported file gives it."""

    @abc.abstractmethod
    def detail_losses(self, batch: Batch, raw: Tensors, learners: Learners) -> dict[str, Loss]:
        """The losses beside those of classes and boxes."""

    @abc.abstractmethod
    def detail_errors(
        self, raw: Tensors, cells: tf.Tensor, teacher: Any, taught: Tensors, own: tf.Tensor
    ) -> tf.Tensor:
        """`[batch, count]`: the weighted loss of our `cells` against a teacher's `own` ones."""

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
        learners = Learners(cells, objects, shares, count)
        return self.losses(batch, candidates) | self.detail_losses(batch, raw, learners)

    def detections(self, raw: Tensors, kept: Tensors) -> Tensors:
        found, is_real = super().detections(raw, kept), tf.cast(kept["scores"] > 0, tf.float32)
        for name, values in self.details(raw, kept["indices"]).items():
            shape = [-1, values.shape[1], *[1] * (values.shape.rank - 2)]
            found[name] = values * tf.reshape(is_real, shape)
        return found

    def boxes_of(self, raw: Tensors, cells: tf.Tensor) -> tf.Tensor:
        """The cells' boxes, within the input as detections are. No gradient passes through."""
        found = of_cells(self.decode(tf.stop_gradient(raw["box_offsets"])), cells)
        return tf.clip_by_value(found, 0, self.sides)

    def errors_beside_boxes(
        self, outputs: Outputs, teacher: Head, taught: Outputs, nearest: np.ndarray
    ) -> tf.Tensor:
        ours, theirs = self.raw(outputs), teacher.raw(taught)
        scores = tf.gather(tf.reduce_max(theirs["class_logits"], -1), nearest, axis=1)
        cells = self._best(scores)[1]
        own = tf.gather(nearest.astype(np.int32), cells)
        errors = self.detail_errors(ours, cells, teacher, theirs, own)
        places = tf.one_hot(cells, len(self.references))
        return tf.einsum("bl,blc->bc", errors, places) / CELLS_PER_OBJECT

    def _best(self, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.math.top_k(values, min(_MOST_CELLS, len(self.references)))


def of_cells(values: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """Each image's rows of `[batch, references, width]`, by a gather that every runtime has."""
    starts = values.shape[1] * tf.range(tf.shape(cells)[0])[:, None]
    return tf.gather(tf.reshape(values, [-1, values.shape[2]]), starts + cells)
