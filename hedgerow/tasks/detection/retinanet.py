"""RetinaNet's head (Lin et al., 2017): anchors of several shapes, matched to boxes by overlap."""

import functools
import logging

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.detection import RetinaNetConfig, RetinaNetData
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch
from hedgerow.data.records import Subset
from hedgerow.feed.batches import Example
from hedgerow.inference.geometry import Placement
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.tasks.detection import anchors, boxes, scenes
from hedgerow.tasks.detection.head import HEADS, IGNORED, Candidates, Head, Scene

logger = logging.getLogger(__name__)

_IMAGES_TO_TRY_ANCHORS_ON = 200


@HEADS.register(RetinaNetConfig)
class RetinaNetHead(Head):
    config: RetinaNetConfig

    @functools.cached_property
    def references(self) -> np.ndarray:
        return anchors.generate(self.config.model)

    def fit_to_data(self, dataset: Subset, box_shapes: np.ndarray) -> None:
        anchors.fit(self.config.model, box_shapes)
        self._warn_of_unmatched(dataset)

    def build_network(self, style: Style) -> tf_keras.Model:
        return networks.retinanet(self.config.model, style)

    def targets(self, scene: Scene, params: RetinaNetData) -> Example:
        labels, offsets = self._matcher.targets(
            scene.boxes, scene.classes, scene.ignored, params.parser
        )
        return {"anchor_classes": labels, "anchor_offsets": offsets}

    def taught(self, example: Example) -> tuple[np.ndarray, np.ndarray]:
        matched = example["anchor_classes"] >= 0
        found = boxes.decode(example["anchor_offsets"][matched], self.references[matched])
        rows = np.column_stack([np.round(found), example["anchor_classes"][matched]])
        distinct = np.unique(rows, axis=0)
        return distinct[:, :4], distinct[:, 4].astype(int)

    def losses(self, batch: Batch, candidates: Candidates) -> dict[str, Loss]:
        keys, labels = self.config.losses, batch["anchor_classes"]
        logits, offsets = candidates
        positive = tf.cast(labels >= 0, tf.float32)
        counted = tf.cast(labels != IGNORED, tf.float32)
        target = tf.one_hot(labels, logits.shape[-1])
        # Both factors of the focal loss come from the logit of being wrong, so neither overflows.
        wrong = logits * (1 - 2 * target)
        cross_entropy = tf.nn.softplus(wrong)
        focus = tf.exp(keys.focal_loss_gamma * (wrong - cross_entropy))
        balance = 1 - keys.focal_loss_alpha + target * (2 * keys.focal_loss_alpha - 1)
        focal = tf.reduce_sum(balance * focus * cross_entropy, -1)
        huber = tf_keras.losses.huber(batch["anchor_offsets"], offsets, keys.huber_loss_delta)
        matches = tf.reduce_sum(positive, 1)
        return {
            "cls_loss": Loss(tf.reduce_sum(focal * counted, 1), matches, 1.0),
            "box_loss": Loss(
                keys.box_loss_weight * tf.reduce_sum(huber * positive, 1), matches, 1.0
            ),
        }

    def box_errors(self, offsets: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        keys = self.config.losses
        return keys.box_loss_weight * tf_keras.losses.huber(wanted, offsets, keys.huber_loss_delta)

    @functools.cached_property
    def _matcher(self) -> anchors.Matcher:
        return anchors.Matcher(self.references)

    def _warn_of_unmatched(self, dataset: Subset) -> None:
        least = self.config.train_data.parser.unmatched_threshold
        sample = dataset.records[:: max(1, len(dataset.records) // _IMAGES_TO_TRY_ANCHORS_ON)]
        best = [
            (self._matcher.best_iou(box), record.name)
            for record in sample
            for box in Placement.fit(record.size, self.canvas).place_boxes(scenes.learnable(record))
        ]
        if missed := [name for iou, name in best if iou < least]:
            logger.warning(
                "%d of %d boxes tried match no anchor (IoU below %.2f), as in %s, and will be "
                "learned poorly. Raise task.model.input_size, or change its levels and anchors.",
                len(missed),
                len(best),
                least,
                missed[0],
            )
