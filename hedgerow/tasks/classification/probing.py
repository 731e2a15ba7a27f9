"""Fits a classifier's last layer to the features of its frozen backbone."""

import logging
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.data.order import sample
from hedgerow.errors import UserError
from hedgerow.features.linear_probe import LinearProbe, steady_variance
from hedgerow.feed import augment
from hedgerow.graph.flat import Tensor
from hedgerow.models import block_averages
from hedgerow.tasks.image_task import ImageTask

logger = logging.getLogger(__name__)

_LAST = "head/logits"
_BATCH = 8


def fit_last_layer(task: ImageTask, model: tf_keras.Model) -> float | None:
    """Sets the last layer's weights, and returns its accuracy by cross-validation, if known."""
    last = next((layer for layer in model.layers if layer.name == _LAST), None)
    if last is None or type(last) is not tf_keras.layers.Dense:
        raise UserError("task.probe needs a model that ends in a dense layer. Set it to null.")
    norms = [layer for layer in model.layers if layer.name.startswith(block_averages.NORMS)]
    vectors, indices = _vectors(task, model, [layer.input for layer in norms or [last]])
    features = np.hstack([*map(_fit_norm, norms, vectors)]) if norms else vectors[0]
    records, count = task.dataset(task.config.train_data).records, len(task.class_names)
    truth = np.array([np.isin(range(count), [*records[i].class_ids()]) for i in indices], "f")
    groups = np.array(task.data.groups("train"))[indices]
    is_multilabel = task.config.train_data.is_multilabel
    probe = LinearProbe.fit(features, truth, groups, is_multilabel)
    last.set_weights([probe.kernel, probe.bias])
    return probe.accuracy


def _vectors(
    task: ImageTask, model: tf_keras.Model, tensors: list[Tensor]
) -> tuple[list[np.ndarray], list[int]]:
    """Returns the values of `tensors` with a row for each view, and the number of its image."""
    signature = [tf.TensorSpec(model.input_shape, tf.uint8)]
    extract = tf.function(tf_keras.Model(model.input, tensors), signature, autograph=False)
    batches, indices = [], []
    for pixels, own in _batches(task):
        batches.append([np.asarray(each, "f") for each in tf.nest.flatten(extract(pixels))])
        indices += own
    return [*map(np.concatenate, zip(*batches, strict=True))], indices


def _fit_norm(norm: tf_keras.layers.Layer, values: np.ndarray) -> np.ndarray:
    """Gives a batch norm the statistics of `values`, and returns its output for them."""
    if isinstance(norm, tf_keras.layers.BatchNormalization):
        norm.moving_mean.assign(values.mean(0))
        norm.moving_variance.assign(steady_variance(values))
    return np.asarray(norm(values), "f")


def _batches(task: ImageTask) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Yields whole training images with their numbers, also mirrored where the limit allows."""
    params, most = task.config.train_data, task.config.probe.images
    feed = task.evaluation_feed(params)
    chosen = sorted(sample(range(len(feed.dataset.records)), most))
    mirrors = params.aug_rand_hflip and 2 * len(chosen) <= most
    logger.info(
        "Fitting the last layer to the backbone's features of %s images.", f"{len(chosen):,}"
    )
    for start in range(0, len(chosen), _BATCH):
        examples = {index: feed.example(index) for index in chosen[start : start + _BATCH]}
        if readable := {index: each["image"] for index, each in examples.items() if each["weight"]}:
            views = [*readable.values()]
            if mirrors:
                views += [augment.mirrored(each) for each in views]
            yield np.stack(views), [*readable] * (len(views) // len(readable))
