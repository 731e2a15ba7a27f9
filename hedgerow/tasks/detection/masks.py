"""Instance segmentation: a mask for each box, as `inference.instance_masks` describes it."""

import dataclasses

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.instances import InstanceSegmentationConfig
from hedgerow.configs.task import DataConfig
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch
from hedgerow.core.task_factory import register_task_cls
from hedgerow.feed.batches import Example
from hedgerow.inference.codecs import InstanceCodec
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.tasks.detection.head import HEADS, Outputs, Scene, Tensors
from hedgerow.tasks.detection.instance_head import InstanceHead, PositiveCells, of_cells
from hedgerow.tasks.detection.instance_scorers import MaskScorer
from hedgerow.tasks.detection.scenes import MASK_SAMPLES
from hedgerow.tasks.detection.task import DetectionTask

_SHAPE_SIDE = 5


@HEADS.register(InstanceSegmentationConfig)
class MaskHead(InstanceHead):
    config: InstanceSegmentationConfig
    loss_names = (*InstanceHead.loss_names, "mask_loss")

    def build_network(self, style: Style) -> tf_keras.Model:
        return networks.mask_detector(self.config.model, style, _SHAPE_SIDE)

    def object_targets(self, scene: Scene) -> Example:
        assert scene.masks is not None
        return {"masks": scene.masks}

    def raw(self, outputs: Outputs) -> Tensors:
        keys = self.config.model.mask_head
        return super().raw(outputs) | {
            "prototypes": outputs["prototypes"][str(keys.level)],
            "cell_coefficients": self.joined(outputs["coefficients"], keys.num_prototypes),
            "cell_shapes": self.joined(outputs["shapes"], _SHAPE_SIDE**2),
        }

    def instance_outputs(self, raw: Tensors, cells: tf.Tensor) -> Tensors:
        shapes = of_cells(raw["cell_shapes"], cells)
        return {
            "mask_coefficients": of_cells(raw["cell_coefficients"], cells),
            "mask_shapes": tf.reshape(shapes, [-1, cells.shape[1], _SHAPE_SIDE, _SHAPE_SIDE]),
        }

    def detections(self, raw: Tensors, kept: Tensors) -> Tensors:
        return super().detections(raw, kept) | {"prototypes": raw["prototypes"]}

    def instance_losses(
        self, batch: Batch, raw: Tensors, positives: PositiveCells
    ) -> dict[str, Loss]:
        windows = positives.targets(batch["object_boxes"])
        wanted = tf.cast(positives.targets(batch["object_masks"]), tf.float32)
        logits = self._logits(raw, positives.cells, windows / self.sides)
        entropy = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits), [2, 3])
        return {"mask_loss": positives.loss(self.config.losses.mask_loss_weight * entropy)}

    def instance_errors(
        self,
        raw: Tensors,
        cells: tf.Tensor,
        teacher: "MaskHead",
        theirs: Tensors,
        their_cells: tf.Tensor,
    ) -> tf.Tensor:
        # Two models' prototypes have nothing in common, so it is their masks that are compared.
        windows = teacher.boxes_of(theirs, their_cells) / teacher.sides
        logits = self._logits(raw, cells, windows)
        wanted = teacher._logits(theirs, their_cells, windows)
        entropy, soft = tf.nn.sigmoid_cross_entropy_with_logits, tf.sigmoid(wanted)
        divergence = tf.reduce_mean(entropy(soft, logits) - entropy(soft, wanted), [2, 3])
        return self.config.losses.mask_loss_weight * divergence

    def _logits(self, raw: Tensors, cells: tf.Tensor, windows: tf.Tensor) -> tf.Tensor:
        """Samples the cells' mask logits within `windows`, which are in shares of the input."""
        masks, prototypes = self.instance_outputs(raw, cells), raw["prototypes"]
        # A shape lies on the cell's own box, as it will in prediction, with that box's errors.
        found = self.boxes_of(raw, cells) / self.sides
        fine, coarse = [], []
        for axis in (1, 0):
            start, end = windows[..., axis, None], windows[..., axis + 2, None]
            places, count = start + MASK_SAMPLES * (end - start), prototypes.shape[2 - axis]
            fine.append(_blend(places * count - 0.5, count))
            start, end = found[..., axis, None], found[..., axis + 2, None]
            shares = tf.math.divide_no_nan(places - start, end - start)
            coarse.append(_blend(shares * (_SHAPE_SIDE - 1), _SHAPE_SIDE))
        mixed = tf.einsum("blc,bhwc->blhw", masks["mask_coefficients"], prototypes)
        return _resampled(mixed, *fine) + _resampled(masks["mask_shapes"], *coarse)


@register_task_cls(InstanceSegmentationConfig)
class InstanceSegmentationTask(DetectionTask):
    """A box, a class and a mask for each object."""

    @property
    def codec(self) -> InstanceCodec:
        return InstanceCodec(self.resizing, self.class_names, self.raw_boxes)

    def build_scorer(self, params: DataConfig) -> MaskScorer:
        return MaskScorer(self.box_scorer(params), self.codec)

    def ground_truth(self, example: Example) -> Detections:
        objects = super().ground_truth(example)
        masks = np.empty(len(objects), object)
        for row, box in enumerate(objects.boxes):
            masks[row] = _spread(example["object_masks"][row], box)
        return dataclasses.replace(objects, masks=masks)


def _blend(places: tf.Tensor, count: int) -> tf.Tensor:
    """`[..., places, count]`: the weights of linear interpolation between `count` values."""
    places = tf.clip_by_value(places, 0, count - 1)
    return tf.nn.relu(1 - tf.abs(places[..., None] - np.arange(count, dtype="f")))


def _resampled(maps: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    return tf.matmul(tf.matmul(rows, maps), columns, transpose_b=True)


def _spread(samples: np.ndarray, box: np.ndarray) -> Patch:
    """Turns a mask's samples into pixels: each pixel of `box` takes its nearest sample."""
    corners, nearest = box.round().astype(int), []
    for axis in (1, 0):
        centres = np.arange(corners[axis], corners[axis + 2]) + 0.5
        shares = (centres - box[axis]) / (box[axis + 2] - box[axis])
        nearest.append(np.abs(shares[:, None] - MASK_SAMPLES).argmin(axis=1))
    return Patch(samples[np.ix_(*nearest)], *corners[:2].tolist())
