"""Keypoints: each cell predicts where its object's points lie, and whether each can be seen."""

import dataclasses

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.instances import KeypointConfig
from hedgerow.configs.task import DataConfig
from hedgerow.configs.values import resolved
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch, Task
from hedgerow.core.task_factory import register_task_cls
from hedgerow.data.records import Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.feed.batches import Example
from hedgerow.inference.codecs import KeypointCodec
from hedgerow.inference.geometry import Placement
from hedgerow.inference.results import Detections
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.tasks.detection import keypoint_keys, scenes, suppression
from hedgerow.tasks.detection.head import HEADS, Outputs, Scene, Tensors
from hedgerow.tasks.detection.instance_head import InstanceHead, PositiveCells, of_cells
from hedgerow.tasks.detection.instance_scorers import KeypointScorer
from hedgerow.tasks.detection.task import DetectionTask

# No point can be placed finely enough for the tolerance of a box that is smaller than this.
_LEAST_SIDE = 8.0


@HEADS.register(KeypointConfig)
class KeypointHead(InstanceHead):
    config: KeypointConfig
    loss_names = (*InstanceHead.loss_names, "point_loss", "point_score_loss")

    @property
    def names(self) -> list[str]:
        return resolved(self.config.keypoint_names, "task.keypoint_names")

    @property
    def sigmas(self) -> np.ndarray:
        stated = self.config.keypoint_sigmas or keypoint_keys.usual_sigmas(self.names)
        return np.broadcast_to(stated, len(self.names))

    def build_network(self, style: Style) -> tf_keras.Model:
        return networks.keypoint_detector(self.config.model, style, len(self.names))

    def object_targets(self, scene: Scene) -> Example:
        assert scene.keypoints is not None
        return {"keypoints": scene.keypoints.astype("f")}

    def raw(self, outputs: Outputs) -> Tensors:
        return super().raw(outputs) | {
            "point_offsets": self.joined(outputs["points"], 2 * len(self.names)),
            "point_logits": self.joined(outputs["point_scores"], len(self.names)),
        }

    def instance_outputs(self, raw: Tensors, cells: tf.Tensor) -> Tensors:
        scores = suppression.probabilities(of_cells(raw["point_logits"], cells))
        return {"keypoints": tf.concat([self._points(raw, cells), scores[..., None]], -1)}

    def instance_losses(
        self, batch: Batch, raw: Tensors, positives: PositiveCells
    ) -> dict[str, Loss]:
        keys, wanted = self.config.losses, positives.targets(batch["object_keypoints"])
        is_visible = tf.cast(wanted[..., 2] == scenes.VISIBLE, tf.float32)
        misses = self._points(raw, positives.cells) - wanted[..., :2]
        is_hidden = tf.cast(wanted[..., 2] == scenes.HIDDEN, tf.float32)
        weights = is_visible + keys.hidden_point_weight * is_hidden
        distance = self._distance(misses, weights, positives.targets(batch["object_boxes"]))
        logits = of_cells(raw["point_logits"], positives.cells)
        entropy = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(is_visible, logits), -1)
        # An object with no labelled point was skipped by its labeller, and says nothing of them.
        is_labelled = tf.cast(tf.reduce_max(wanted[..., 2], -1) > 0, tf.float32)
        return {
            "point_loss": positives.loss(keys.point_loss_weight * distance),
            "point_score_loss": positives.loss(
                keys.point_score_loss_weight * is_labelled * entropy
            ),
        }

    def instance_errors(
        self,
        raw: Tensors,
        cells: tf.Tensor,
        teacher: "KeypointHead",
        theirs: Tensors,
        their_cells: tf.Tensor,
    ) -> tf.Tensor:
        keys, growth = self.config.losses, np.divide(self.canvas, teacher.canvas, dtype="f")
        logits = of_cells(raw["point_logits"], cells)
        wanted = of_cells(theirs["point_logits"], their_cells)
        entropy, seen = tf.nn.sigmoid_cross_entropy_with_logits, tf.sigmoid(wanted)
        divergence = tf.reduce_mean(entropy(seen, logits) - entropy(seen, wanted), -1)
        misses = self._points(raw, cells) - teacher._points(theirs, their_cells) * growth
        their_boxes = teacher.boxes_of(theirs, their_cells) * np.tile(growth, 2)
        distance = self._distance(misses, seen, their_boxes)
        return keys.point_loss_weight * distance + keys.point_score_loss_weight * divergence

    def _points(self, raw: Tensors, cells: tf.Tensor) -> tf.Tensor:
        """Decodes the cells' points. An offset is from the anchor's centre, in its sides."""
        offsets = of_cells(raw["point_offsets"], cells)
        offsets = tf.reshape(offsets, [-1, cells.shape[1], len(self.names), 2])
        starts, ends = tf.split(tf.gather(self.references, cells)[:, :, None], 2, -1)
        return starts + (0.5 + offsets) * (ends - starts)

    def _distance(self, misses: tf.Tensor, weights: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
        """The mean length of `misses`, each in its point's tolerance on a box of `found`.

        OKS itself has no gradient for a point that is far off, as every point is at first.
        """
        area = (found[..., 2:3] - found[..., :1]) * (found[..., 3:] - found[..., 1:2])
        tolerances = 2 * self.sigmas.astype("f") * tf.sqrt(tf.maximum(area, _LEAST_SIDE**2))
        lengths = tf.sqrt(tf.reduce_sum(tf.square(misses), -1) + 1e-6) / tolerances
        return tf.reduce_sum(weights * lengths, -1) / tf.maximum(tf.reduce_sum(weights, -1), 1.0)


@register_task_cls(KeypointConfig)
class KeypointTask(DetectionTask):
    """A box, a class and named points for each object."""

    config: KeypointConfig
    head: KeypointHead

    @property
    def codec(self) -> KeypointCodec:
        links = tuple((first, second) for first, second in self.config.skeleton or ())
        names = tuple(self.head.names)
        return KeypointCodec(self.resizing, self.class_names, self.raw_boxes, names, links)

    def fit_to_data(self, dataset: Subset) -> None:
        keypoint_keys.settle(self.config, dataset)
        super().fit_to_data(dataset)

    def scene(self, record: Record, placement: Placement) -> Scene:
        return scenes.placed(record, placement, self.config.keypoint_flips)

    def check_teacher(self, teacher: Task) -> None:
        super().check_teacher(teacher)
        assert isinstance(teacher, KeypointTask)
        if teacher.head.names != self.head.names:
            raise UserError(
                f"has the keypoints {some(teacher.head.names)}, and this run "
                f"{some(self.head.names)}. Give a run that was trained on the same keypoints."
            )

    def build_scorer(self, params: DataConfig) -> KeypointScorer:
        return KeypointScorer(self.box_scorer(params), self.codec, self.head.sigmas)

    def ground_truth(self, example: Example) -> Detections:
        """Decodes the targets. A visible point gets a score of 1, and a hidden one of a half."""
        objects, codec = super().ground_truth(example), self.codec
        points = example["object_keypoints"][: len(objects)] / (1, 1, scenes.VISIBLE)
        return dataclasses.replace(
            objects, keypoints=points, keypoint_names=codec.keypoint_names, skeleton=codec.skeleton
        )
