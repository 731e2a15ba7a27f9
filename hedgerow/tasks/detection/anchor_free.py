"""An anchor-free detection head, which predicts one box from each cell of each level.

The cells near an object's centre are its candidates, as in FCOS (Tian et al., 2019). Each counts
as far as it already both scores and fits the object, which is TOOD's task alignment (Feng et al.,
2021). The class score learns that weight, by GFL's quality focal loss (Li et al., 2020), so that
it ranks a tight box above a loose one.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.detection import AnchorFreeConfig, DetectionData
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch
from hedgerow.data.records import Subset
from hedgerow.feed.batches import Example
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.tasks.detection import boxes, cells
from hedgerow.tasks.detection.head import HEADS, IGNORED, Candidates, Head, Scene

# The power of the overlap in a cell's alignment; that of its score is 1. Both are TOOD's.
_OVERLAP_POWER = 6.0
_SMALL_SIDE = 12
# Roughly. Each of a teacher's confident cells counts, where the labels weigh an object once.
CELLS_PER_OBJECT = 5
_TINY = 1e-20


@HEADS.register(AnchorFreeConfig)
class AnchorFreeHead(Head):
    config: AnchorFreeConfig

    @property
    def references(self) -> np.ndarray:
        return self._grid.anchors

    def fit_to_data(self, dataset: Subset, box_shapes: np.ndarray) -> None:
        model = self.config.model
        if model.decoder.type == "csp_pan":
            # The levels that its weights were trained for.
            super().fit_to_data(dataset, box_shapes)
        if model.min_level is None:
            small = np.percentile(boxes.sides(box_shapes), 10)
            model.min_level = min(2 if small < _SMALL_SIDE else 3, model.max_level or 3)
        if model.max_level is None:
            # A cell can see, and so measure, a box of up to about twelve strides.
            needed = math.ceil(math.log2(np.percentile(boxes.sides(box_shapes), 99) / 12))
            model.max_level = max(model.min_level, int(np.clip(needed, 5, 7)))

    def build_network(self, style: Style) -> tf_keras.Model:
        return networks.anchor_free(self.config.model, style)

    def targets(self, scene: Scene, params: DetectionData) -> Example:
        return self._grid.targets(scene)

    def taught(self, example: Example) -> tuple[np.ndarray, np.ndarray]:
        leaders = np.unique(example["cell_leaders"][example["cell_classes"] >= 0])
        return example["cell_boxes"][leaders], example["cell_classes"][leaders]

    def alignment(self, batch: Batch, candidates: Candidates) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each cell's target score, and its weight in its object's box loss."""
        labels, leaders = batch["cell_classes"], batch["cell_leaders"]
        logits, offsets = candidates
        positive = tf.cast(labels >= 0, tf.float32)

        def by_object(reduce: Callable[..., tf.Tensor], values: tf.Tensor) -> tf.Tensor:
            ids = leaders + leaders.shape[1] * tf.range(tf.shape(leaders)[0])[:, None]
            return tf.gather(reduce(values, ids, tf.size(ids)), ids)

        iou = boxes.overlaps(self.decode(offsets), batch["cell_boxes"])[0]
        fit = tf.stop_gradient(iou) * positive
        own_scores = tf.sigmoid(logits) * tf.one_hot(labels, logits.shape[-1])
        # With the floor, an object that no box touches yet has all its cells learn it alike.
        alignment = tf.stop_gradient(tf.reduce_sum(own_scores, -1)) * fit**_OVERLAP_POWER + _TINY
        best = functools.partial(by_object, tf.math.unsorted_segment_max)
        quality = alignment / best(alignment) * best(fit)
        return quality, positive * alignment / by_object(tf.math.unsorted_segment_sum, alignment)

    def losses(self, batch: Batch, candidates: Candidates) -> dict[str, Loss]:
        keys, labels, leaders = self.config.losses, batch["cell_classes"], batch["cell_leaders"]
        logits, offsets = candidates
        positive = tf.cast(labels >= 0, tf.float32)
        own_class = tf.one_hot(labels, logits.shape[-1])
        scores = tf.sigmoid(logits)
        giou = boxes.overlaps(self.decode(offsets), batch["cell_boxes"])[1]
        quality, share = self.alignment(batch, candidates)

        target = own_class * quality[..., None]
        focus = (tf.square(target - scores) + _TINY) ** (keys.focal_loss_gamma / 2)
        focal = focus * tf.nn.sigmoid_cross_entropy_with_logits(target, logits)
        counted = tf.cast(labels != IGNORED, tf.float32)
        # Objects are counted from the labels, so that small ones weigh as much as large ones.
        leads = tf.cast(leaders == tf.range(leaders.shape[1]), tf.float32)
        objects = tf.reduce_sum(leads * positive, 1)
        box_loss = keys.box_loss_weight * tf.reduce_sum(share * (1 - giou), 1)
        return {
            "cls_loss": Loss(tf.reduce_sum(tf.reduce_sum(focal, -1) * counted, 1), objects, 1.0),
            "box_loss": Loss(box_loss, objects, 1.0),
        }

    def box_errors(self, offsets: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        giou = boxes.overlaps(self.decode(offsets), self.decode(wanted))[1]
        return self.config.losses.box_loss_weight / CELLS_PER_OBJECT * (1 - giou)

    @functools.cached_property
    def _grid(self) -> cells.Grid:
        return cells.Grid(self.canvas, self.levels)
