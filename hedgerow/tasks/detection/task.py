"""Object detection with RetinaNet."""

import collections
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from PIL import Image

from hedgerow.configs.detection import DetectionData, Parser, RetinaNetConfig
from hedgerow.configs.task import DataConfig
from hedgerow.core.loss import Loss
from hedgerow.core.scorer import Prediction
from hedgerow.core.task import Batch, Task
from hedgerow.core.task_factory import register_task_cls
from hedgerow.data.feed import Example, Random
from hedgerow.data.readers import detection as readers
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Dataset, Parts, Record
from hedgerow.errors import UserError
from hedgerow.inference import drawing, images
from hedgerow.inference.geometry import Placement
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.tasks import divergences, sizing
from hedgerow.tasks.dense_task import DenseTask
from hedgerow.tasks.detection import anchors, detections
from hedgerow.tasks.detection.scorer import DetectionScorer

logger = logging.getLogger(__name__)

_PIXEL_BUDGET = 7e8
_AREAS = 256 * 320, 384 * 512
_SMALL_BOX_PIXELS = 24
# A crop that leaves less of a box than this leaves too little to learn it from.
_LEAST_VISIBLE = 0.3
_DRAWN_SCORE = 0.35
_IMAGES_TO_TRY_ANCHORS_ON = 200

Outputs = dict[str, dict[str, tf.Tensor]]


@register_task_cls(RetinaNetConfig)
class RetinaNetTask(DenseTask):
    """A box and a class for each object."""

    config: RetinaNetConfig
    main_metric = "AP"

    def find_data(self, params: DetectionData) -> Parts:
        is_validation = params is self.config.validation_data
        if self.config.annotation_file and not self.config.validation_data.input_path:
            raise UserError("task.annotation_file needs task.validation_data.input_path. Set both.")
        return readers.find(params, self.config.annotation_file if is_validation else None)

    def fit_to_data(self, dataset: Dataset) -> float:
        model = self.config.model
        if not any(len(_learnable(record)) for record in dataset.records):
            raise UserError(f"{dataset.source} has no boxes. Give images with labelled objects.")
        if model.input_size is None:
            # Large enough that the smaller objects can be seen, within what a CPU can train.
            width, height = sizing.typical_size(dataset)
            small = np.percentile(_sides(_box_shapes(dataset, (round(width), round(height)))), 10)
            wanted = width * height * (_SMALL_BOX_PIXELS / small) ** 2
            area = min(np.clip(wanted, *_AREAS), 4 * width * height)
            model.input_size = sizing.input_size(width, height, area)
        anchors.fit(model, _box_shapes(dataset, self.canvas))
        self._warn_of_unmatched(dataset)
        return sizing.epochs(
            len(dataset.records), model.input_size, _PIXEL_BUDGET, least=2, most=60
        )

    def build_network(self, style: Style) -> tf_keras.Model:
        return networks.retinanet(self.config.model, style)

    def training_example(self, params: DetectionData, record: Record, random: Random) -> Example:
        image, placement = self.jittered(record, params.parser, random)
        return {"image": images.pixels(image), **self._targets(record, placement, params.parser)}

    def evaluation_example(self, params: DetectionData, record: Record) -> Example:
        targets = self._targets(record, self.fitted(record.size), params.parser)
        return {"image": self.evaluation_pixels(record), **targets}

    def build_losses(self, batch: Batch, outputs: Outputs) -> dict[str, Loss]:
        keys, labels = self.config.losses, batch["anchor_classes"]
        logits, offsets = self._by_anchor(outputs)
        positive = tf.cast(labels >= 0, tf.float32)
        counted = tf.cast(labels != anchors.IGNORED, tf.float32)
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

    def divergence_from(self, teacher: Task) -> Callable[[Any, Any, float], Loss]:
        self.check_teacher(teacher)
        assert isinstance(teacher, RetinaNetTask)
        # The teacher may have another input size, and so other anchors.
        theirs = teacher.raw_anchors() * np.tile(np.divide(self.canvas, teacher.canvas), 2)
        nearest = divergences.nearest_anchors(self._anchors, theirs)
        # A box's offsets from our anchor are a linear function of those from the teacher's.
        shift = anchors.encode(theirs[nearest], self._anchors).astype("f")
        scale = np.pad(np.exp(shift[:, 2:]), [(0, 0), (0, 2)], constant_values=1)
        keys = self.config.losses

        def divergence(outputs: Outputs, taught: Outputs, temperature: float) -> Loss:
            logits, offsets = self._by_anchor(outputs)
            scores, boxes = (tf.gather(t, nearest, axis=1) for t in teacher._by_anchor(taught))
            huber = tf_keras.losses.huber(boxes * scale + shift, offsets, keys.huber_loss_delta)
            return divergences.of_anchors(logits, scores, temperature, keys.box_loss_weight * huber)

        return divergence

    def build_metrics(self, training: bool = True) -> list[tf_keras.metrics.Metric]:
        return [tf_keras.metrics.Mean(name) for name in ("cls_loss", "box_loss")]

    def decode(self, outputs: Outputs) -> dict[str, tf.Tensor]:
        return self.decode_raw(self.raw_outputs(outputs))

    def raw_outputs(self, outputs: Outputs) -> dict[str, tf.Tensor]:
        return dict(zip(("class_logits", "box_offsets"), self._by_anchor(outputs), strict=True))

    def decode_raw(self, raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        generator = self.config.model.detection_generator
        heads = raw["class_logits"], raw["box_offsets"]
        return detections.generate(*heads, self._anchors, self.canvas, generator)

    def raw_anchors(self) -> np.ndarray:
        return self._anchors

    def build_scorer(self, params: DataConfig) -> DetectionScorer:
        return DetectionScorer(self.dataset(params).records, self.class_names, self._restore)

    def present(
        self, prediction: Prediction, image: Image.Image, output: Path, name: Path
    ) -> dict[str, Any]:
        boxes, scores, classes = self._restore(prediction, image.size)
        found = [
            {"label": self.class_names[number], "score": round(score, 6), "box": box}
            for box, score, number in zip(
                boxes.round(2).tolist(), scores.tolist(), classes, strict=True
            )
        ]
        drawn = int((scores >= _DRAWN_SCORE).sum())
        texts = [f"{item['label']} {item['score']:.2f}" for item in found[:drawn]]
        picture = drawing.with_boxes(image, boxes[:drawn], classes[:drawn].tolist(), texts)
        drawing.save_overlay(picture, output, name)
        return {"detections": found}

    def draw_example(self, example: Example) -> Image.Image:
        """The boxes are decoded from the anchors' targets, so they are what the model is taught."""
        matched = example["anchor_classes"] >= 0
        boxes = detections.decode(example["anchor_offsets"][matched], self._anchors[matched])
        rows = np.column_stack([np.round(boxes), example["anchor_classes"][matched]])
        distinct = np.unique(rows, axis=0)
        numbers = distinct[:, 4].astype(int).tolist()
        texts = [self.class_names[number] for number in numbers]
        return drawing.with_boxes(images.picture(example["image"]), distinct[:, :4], numbers, texts)

    def statistics(self, dataset: Dataset) -> dict[str, Any]:
        counts = collections.Counter(n for record in dataset.records for n in record.class_ids())
        sides = _sides(_box_shapes(dataset, self.canvas))
        percentiles = {
            "smallest": 0,
            "small (5%)": 5,
            "median": 50,
            "large (95%)": 95,
            "largest": 100,
        }
        return {
            "unit": "boxes",
            "classes": {name: counts[number] for number, name in enumerate(self.class_names)},
            "images_with_no_object": sum(not record.class_ids() for record in dataset.records),
            **{
                f"{name} box side on the input": float(np.percentile(sides, rank))
                if len(sides)
                else None
                for name, rank in percentiles.items()
            },
        }

    @functools.cached_property
    def _anchors(self) -> np.ndarray:
        return anchors.generate(self.config.model)

    @functools.cached_property
    def _matcher(self) -> anchors.Matcher:
        return anchors.Matcher(self._anchors)

    def _by_anchor(self, outputs: Outputs) -> tuple[tf.Tensor, tf.Tensor]:
        """`[batch, anchors, classes]` logits and `[batch, anchors, 4]` offsets."""

        def joined(head: dict[str, tf.Tensor], width: int) -> tf.Tensor:
            levels = [head[str(level)] for level in anchors.levels(self.config.model)]
            shapes = [[-1, level.shape[1:].num_elements() // width, width] for level in levels]
            return tf.concat(list(map(tf.reshape, levels, shapes)), 1)

        classes = self.config.model.num_classes or len(self.class_names)
        return joined(outputs["scores"], classes), joined(outputs["boxes"], 4)

    def _targets(self, record: Record, placement: Placement, parser: Parser) -> Example:
        objects = objects_of(record)
        placed = placement.place_boxes(objects.boxes)
        boxes = placed.clip(0, self.canvas * 2)
        visible = _shapes(boxes).prod(axis=1) >= _LEAST_VISIBLE * _shapes(placed).prod(axis=1)
        kept = visible & ~objects.crowd
        labels, offsets = self._matcher.targets(
            boxes[kept], objects.classes[kept], boxes[~kept], parser
        )
        return {"anchor_classes": labels, "anchor_offsets": offsets}

    def _restore(
        self, prediction: Prediction, size: images.Size
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = int(prediction["num_detections"])
        boxes = self.fitted(size).restore_boxes(prediction["boxes"][:count])
        inside = (_shapes(boxes) > 0).all(axis=1)
        return (
            boxes[inside],
            prediction["scores"][:count][inside],
            prediction["classes"][:count][inside],
        )

    def _warn_of_unmatched(self, dataset: Dataset) -> None:
        least = self.config.train_data.parser.unmatched_threshold
        sample = dataset.records[:: max(1, len(dataset.records) // _IMAGES_TO_TRY_ANCHORS_ON)]
        best = [
            (self._matcher.best_iou(box), record.name)
            for record in sample
            for box in self.fitted(record.size).place_boxes(_learnable(record))
        ]
        if missed := [name for iou, name in best if iou < least]:
            logger.warning(
                "%d of %d boxes tried match no anchor (IoU below %.2f), as in %s, and will be "
                "learned poorly. Raise task.model.input_size, or change its levels and anchors.",
                *(len(missed), len(best), least, missed[0]),
            )


def _learnable(record: Record) -> np.ndarray:
    objects = objects_of(record)
    return objects.boxes[~objects.crowd]


def _shapes(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def _sides(shapes: np.ndarray) -> np.ndarray:
    return np.sqrt(shapes.prod(axis=1))


def _box_shapes(dataset: Dataset, canvas: images.Size) -> np.ndarray:
    """Each box's width and height once its image is fitted to `canvas`."""
    placed = [Placement.fit(r.size, canvas).place_boxes(_learnable(r)) for r in dataset.records]
    return _shapes(np.concatenate(placed))
