"""What differs between one class for each image and any number of them."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.classification import ImageClassificationConfig
from hedgerow.core.loss import Loss
from hedgerow.core.scorer import Scorer
from hedgerow.core.task import Batch
from hedgerow.data.records import Record
from hedgerow.feed.batches import Example
from hedgerow.tasks import divergences
from hedgerow.tasks.classification.scorer import ClassificationScorer, MultiLabelScorer

# Stands in for a probability that was rounded to zero.
_LEAST = 1e-6


class OneLabel:
    main_metric = "accuracy"
    probabilities = staticmethod(tf.nn.softmax)
    divergence = staticmethod(divergences.of_classes)

    def __init__(self, config: ImageClassificationConfig) -> None:
        self._config = config

    def target(self, record: Record, count: int) -> np.ndarray:
        return np.array(record.label)

    def loss(self, batch: Batch, logits: tf.Tensor) -> Loss:
        keys, count = self._config.losses, logits.shape[-1]
        target = tf.one_hot(batch["label"], count)
        smoothing = keys.label_smoothing if keys.one_hot else 0.0
        if "other_label" in batch and (mixing := self._config.train_data.mixup_and_cutmix):
            other = tf.one_hot(batch["other_label"], count)
            target += batch["other_share"][:, None] * (other - target)
            smoothing = mixing.label_smoothing
        if keys.use_binary_cross_entropy:
            present = tf.cast(target > 0, tf.float32)
            return Loss(
                tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(present, logits), -1)
            )
        target = (1 - smoothing) * target + smoothing / count
        return Loss(tf.nn.softmax_cross_entropy_with_logits(target, logits))

    @staticmethod
    def answer_loss(answer: tf.Tensor, logits: tf.Tensor, temperature: float) -> tf.Tensor:
        """Each example's divergence from a teacher's probabilities."""
        return divergences.of_classes(logits, tf.math.log(answer + _LEAST), temperature).values

    def metrics(self) -> list[tf_keras.metrics.Metric]:
        k = self._config.evaluation.top_k
        return [
            tf_keras.metrics.SparseCategoricalAccuracy("accuracy"),
            tf_keras.metrics.SparseTopKCategoricalAccuracy(k, f"top_{k}_accuracy"),
        ]

    def scorer(self, records: Sequence[Record], names: Sequence[str]) -> Scorer:
        return ClassificationScorer(records, names, self._config.evaluation.top_k)

    def caption(self, example: Example, names: Sequence[str]) -> str:
        text = names[int(example["label"])]
        if share := example.get("other_share"):
            text += f" + {share:.0%} {names[int(example['other_label'])]}"
        return text


class ManyLabels:
    main_metric = "meanPR-AUC"
    probabilities = staticmethod(tf.sigmoid)

    def __init__(self, config: ImageClassificationConfig) -> None:
        self._config = config

    @staticmethod
    def divergence(logits: tf.Tensor, teachers: tf.Tensor, temperature: float) -> Loss:
        return divergences.of_anchors(logits[:, None], teachers[:, None], temperature)

    def target(self, record: Record, count: int) -> np.ndarray:
        return np.isin(np.arange(count), list(record.class_ids())).astype(np.float32)

    def loss(self, batch: Batch, logits: tf.Tensor) -> Loss:
        smoothing = self._config.losses.label_smoothing
        target = (1 - smoothing) * batch["label"] + smoothing / 2
        return Loss(tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(target, logits), -1))

    @staticmethod
    def answer_loss(answer: tf.Tensor, logits: tf.Tensor, temperature: float) -> tf.Tensor:
        theirs = tf.math.log((answer + _LEAST) / (1 - answer + _LEAST)) / temperature
        entropy = functools.partial(tf.nn.sigmoid_cross_entropy_with_logits, tf.sigmoid(theirs))
        return tf.reduce_sum(entropy(logits / temperature) - entropy(theirs), -1)

    def metrics(self) -> list[tf_keras.metrics.Metric]:
        return [tf_keras.metrics.BinaryAccuracy("label_accuracy", threshold=0.0)]

    def scorer(self, records: Sequence[Record], names: Sequence[str]) -> Scorer:
        return MultiLabelScorer(records, names)

    def caption(self, example: Example, names: Sequence[str]) -> str:
        return ", ".join(names[number] for number in np.flatnonzero(example["label"]).tolist())
