"""Semantic segmentation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from PIL import Image

from hedgerow.configs.segmentation import SegmentationData, SemanticSegmentationConfig
from hedgerow.configs.task import DataConfig
from hedgerow.core.context import RunContext
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch, Metrics, Task
from hedgerow.core.task_factory import register_task_cls
from hedgerow.data.labels import MaskLabels
from hedgerow.data.masks import IGNORED
from hedgerow.data.records import Record, Subset, typical_size
from hedgerow.errors import UserError
from hedgerow.feed.batches import Example, Random
from hedgerow.feed.pseudo_labels import PseudoLabelled
from hedgerow.graph import resizing
from hedgerow.inference import drawing, images
from hedgerow.inference.codecs import Prediction, SegmentationCodec
from hedgerow.inference.geometry import Placement
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.tasks import divergences, sizing
from hedgerow.tasks.dense_task import DenseTask
from hedgerow.tasks.segmentation import losses, pseudo_labels
from hedgerow.tasks.segmentation.scorer import SegmentationScorer


@register_task_cls(SemanticSegmentationConfig)
class SemanticSegmentationTask(DenseTask):
    """One class for each pixel.

    Args:
        config: The task's keys. The task works on a copy.
        context: The run's seed and length.

    Example:
        task = SemanticSegmentationTask(hedgerow.resolve(config).task)
        masks = task.decode(task.build_model()(images))["mask"]
    """

    config: SemanticSegmentationConfig
    main_metric = "mean_iou"

    def __init__(
        self, config: SemanticSegmentationConfig, context: RunContext | None = None
    ) -> None:
        super().__init__(config, context)
        sizing.fix_open_input(self.config)

    @property
    def codec(self) -> SegmentationCodec:
        return SegmentationCodec(self.resizing, self.class_names)

    @property
    def pseudo_label_format(self) -> pseudo_labels.Masks:
        return pseudo_labels.Masks(self.codec, self.true_mask, self._scored)

    def fit_to_data(self, dataset: Subset) -> None:
        model, keys = self.config.model, self.config.losses
        pixels = np.array([*self.data.statistics(dataset)["classes"].values()])
        if np.count_nonzero(pixels) < 2:
            raise UserError(
                f"the masks of {dataset.source} have only one class that is not ignored. Check "
                "them and task.losses.ignore_label."
            )
        if keys.class_weights == "balanced":
            keys.class_weights = losses.balanced_weights(pixels)
        if len(keys.class_weights) not in (0, len(pixels)):
            raise UserError(
                f"give task.losses.class_weights one for each of {len(pixels)} classes."
            )
        if model.input_size is None:
            width, height = typical_size(dataset)
            area = np.clip(width * height, self.config.sizing.min_area, self.config.sizing.max_area)
            model.input_size = sizing.input_size(width, height, area)
        self.settle_mirroring(self.config.train_data, "task.train_data")

    def build_network(self, style: Style) -> tf_keras.Model:
        return networks.segmenter(self.config.model, style)

    def training_window(self, canvas: images.Size) -> images.Size:
        return sizing.crop(self.config.train_data, self.config.model, canvas) or canvas

    def training_example(self, params: SegmentationData, record: Record, random: Random) -> Example:
        crop = sizing.crop(params, self.config.model, self.canvas)
        image, placement = self.jittered(record, params, random, crop)
        mask = self.placed_classes(self._placed_mask(record, placement), params, placement)
        return {"image": images.pixels(image), "mask": mask}

    def evaluation_example(self, params: SegmentationData, record: Record) -> Example:
        mask = self._placed_mask(record, self.resizing.placement(record.size))
        return {"image": self.inputs.evaluation_pixels(record), "mask": mask}

    def run_model(self, model: tf_keras.Model, images: tf.Tensor, training: bool) -> tf.Tensor:
        return resizing.run(model, images, training)

    def build_losses(self, batch: Batch, outputs: tf.Tensor) -> dict[str, Loss]:
        return losses.of_pixels(self.config.losses, batch["mask"], outputs)

    def divergence_from(self, teacher: Task) -> Callable[[Any, Any, float], Loss]:
        self.check_teacher(teacher)
        return divergences.of_classes

    def build_metrics(self, training: bool = True) -> list[tf_keras.metrics.Metric]:
        return [tf_keras.metrics.SparseCategoricalAccuracy("pixel_accuracy")]

    def update_metrics(self, metrics: Metrics, batch: Batch, outputs: tf.Tensor) -> None:
        # At the logits' own size, which is cheap and close enough to watch training by.
        mask = losses.shrunk(batch["mask"], outputs)
        weights = tf.cast(mask != IGNORED, tf.float32) * batch["weight"][:, None, None]
        for metric in metrics:
            metric.update_state(mask, outputs, sample_weight=weights)

    def decode(self, outputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"mask": tf.argmax(tf.image.resize(outputs, self.canvas[::-1]), -1, tf.int32)}

    def build_scorer(self, params: DataConfig) -> SegmentationScorer:
        records = self.dataset(params).records

        def compare(index: int, prediction: Prediction) -> tuple[np.ndarray, np.ndarray]:
            record = records[index]
            return self.true_mask(record), self.codec.restore(prediction, record.size)

        return SegmentationScorer(compare, self.class_names, self._scored)

    def true_mask(self, record: Record) -> np.ndarray:
        """The labelled class ids, at the mask's own size."""
        return self._labels.class_ids(record, self.class_names)

    def draw_example(self, example: Example) -> Image.Image:
        return drawing.with_mask(
            images.picture(example["image"]), example["mask"], self.class_names
        )

    @property
    def _labels(self) -> MaskLabels:
        assert isinstance(self.data.labels, MaskLabels)
        return self.data.labels

    @property
    def _scored(self) -> set[int]:
        return set(self._labels.legend(self.class_names).classes.values()) - {IGNORED}

    def _placed_mask(self, record: Record, placement: Placement) -> np.ndarray:
        if isinstance(record, PseudoLabelled):
            return placement.place_mask(pseudo_labels.mask_of(record), IGNORED)

        def load() -> np.ndarray:
            # No larger than training can show it, so that a camera's masks fit in the cache.
            mask, largest = (
                self.true_mask(record),
                Placement.fit(record.size, self.canvas, 2).scaled,
            )
            if largest[0] < record.size[0]:
                mask = Placement(record.size, largest, largest).place_mask(mask, IGNORED)
            return mask

        return placement.place_mask(self.inputs.cache.get(record.mask, load), IGNORED)
