"""Tries an imported model on the data, since no file says how it takes pixels or orders classes.

With the wrong pixels or the wrong order a model still gives answers, so only its scores can tell.
"""

import json
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf
import tf_keras
from scipy import optimize

from hedgerow.configs.task import TaskConfig
from hedgerow.data import guesses
from hedgerow.data.records import Guess
from hedgerow.graph import flat, resizing

IMAGES = 96
"""How many the model is tried on."""

_LEAST_IMAGES, _LEAST_FOR_EACH_CLASS, _AT_A_TIME = 16, 5, 8
# Another setting must gain this much mean recall, and get this share of the way from chance to 1.
_LEAST_GAIN, _LEAST_SKILL = 0.15, 0.7
# The usual scalings shrink pixels 57 times or more.
_MOST_SPREAD = 20

_MEAN = "task.model.pixel_mean=[123.68,116.78,103.94]"
_RGB = np.array([123.68, 116.78, 103.94], np.float32)
_Scaling = Callable[[np.ndarray], np.ndarray]
_FOR_ANY: dict[str, _Scaling] = {
    "task.model.pixel_deviation=255": lambda x: x / 255,
    "task.model.pixel_mean=127.5,task.model.pixel_deviation=127.5": lambda x: x / 127.5 - 1,
}
_FOR_RGB: dict[str, _Scaling] = {
    f"{_MEAN},task.model.pixel_deviation=[58.4,57.1,57.4]": lambda x: (x - _RGB) / 57.6,
    f"{_MEAN},task.model.pixel_order=bgr": lambda x: (x - _RGB)[..., ::-1],
}
"""The keys of each usual way to scale pixels, and what they do."""


def check(
    config: TaskConfig,
    model: tf_keras.Model,
    examples: Sequence[Mapping[str, np.ndarray]],
    names: Sequence[str] | None,
) -> None:
    """Stops if the model plainly wants other pixels or another order of classes than it gets.

    Args:
        config: The task's keys.
        model: The model, with the file's weights.
        examples: Each has an `image`, and a `label` or a `mask`.
        names: The classes, or None if the model's outputs cannot be scored against the labels.
    """
    vectors = (weight.numpy() for weight in model.weights if weight.shape.rank == 1)
    if not any(np.ptp(each) for each in vectors):  # It has never been trained.
        return
    keys, pixels = config.model, np.stack([example["image"] for example in examples])
    model = resizing.for_size(model, pixels.shape[1:3])
    is_open = keys.pixel_mean is None and keys.pixel_deviation is None and keys.pixel_order == "rgb"
    scalings = _FOR_ANY | (_FOR_RGB if pixels.shape[-1] == 3 else {}) if is_open else {}
    found = None
    if names and len(examples) >= _LEAST_IMAGES:
        labels = np.stack([each["mask" if "mask" in each else "label"] for each in examples])
        found = _by_scores(model, pixels, labels, names, scalings)
    if not found and is_open and (spread := _spread(model, pixels[:_AT_A_TIME])) > _MOST_SPREAD:
        found = (
            f"its batch norm was trained on values {spread:.0f} times smaller",
            f"set the keys for the pixels that it was trained on: {'; or '.join(scalings)}",
        )
    if found:
        given = "pixels from 0 to 255" if is_open else "the stated pixels"
        finding = f"{keys.from_file} gets {given} and the classes' present order, but {found[0]}."
        guesses.check([Guess("imported_model_matches", finding, found[1])], config.confirm)


def _by_scores(
    model: tf_keras.Model,
    pixels: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    scalings: Mapping[str, _Scaling],
) -> tuple[str, str] | None:
    """Returns the evidence and the cure, if another scaling or order scores far better."""
    recalls = {"": _recalls(model, pixels, labels, np.asarray)}
    present = recalls[""].any(axis=1).sum()
    if present < 2 or (now := np.trace(recalls[""]) / present) > 1 - _LEAST_GAIN:
        return None
    recalls |= {keys: _recalls(model, pixels, labels, scale) for keys, scale in scalings.items()}
    scores = {keys: np.trace(each) / present for keys, each in recalls.items()}
    # A mask's values fix the order of its classes. With few examples, some order fits by chance.
    if labels.ndim == 1 and len(labels) >= _LEAST_FOR_EACH_CLASS * len(names):
        for keys, each in recalls.items():
            outputs, classes = optimize.linear_sum_assignment(each.T, maximize=True)
            if (score := each[classes, outputs].sum() / present) >= scores[keys] + _LEAST_GAIN:
                order = json.dumps([names[number] for number in classes], ensure_ascii=False)
                scores[",".join(filter(None, (keys, f"task.class_names={order}")))] = score
    best = max(scores, key=scores.__getitem__)
    if scores[best] < max(now + _LEAST_GAIN, _LEAST_SKILL + (1 - _LEAST_SKILL) / present):
        return None
    evidence = f"its mean recall on {len(labels)} images is {now:.0%} so, and {scores[best]:.0%}"
    return f"{evidence} with other keys", f"set {best}"


def _recalls(
    model: tf_keras.Model, pixels: np.ndarray, labels: np.ndarray, scale: _Scaling
) -> np.ndarray:
    """Returns `[classes, outputs]`: the share of each class that each output claims."""
    count = model.output_shape[-1]
    counts = np.zeros(count * count)
    for start in range(0, len(pixels), _AT_A_TIME):
        rows = slice(start, start + _AT_A_TIME)
        logits, true = model(scale(pixels[rows].astype(np.float32)), training=False), labels[rows]
        if true.ndim > 1:
            logits = tf.image.resize(logits, true.shape[1:3], "nearest")
        pairs = true.astype(np.int64) * count + tf.argmax(logits, -1).numpy()
        counts += np.bincount(pairs[true >= 0], minlength=len(counts))
    confusion = counts.reshape(count, count)
    return confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)


def _spread(model: tf_keras.Model, pixels: np.ndarray) -> float:
    """Returns how many times wider the first batch norm's input is than in training, or 0."""
    ratios: list[float] = []

    def rule(node: flat.Node, inputs: list[tf.Tensor]) -> tf.Tensor:
        if isinstance(node.layer, tf_keras.layers.BatchNormalization) and not ratios:
            values = tf.cast(inputs[0], tf.float32).numpy().reshape(-1, inputs[0].shape[-1])
            trained = node.layer.moving_variance.numpy().sum() + node.layer.epsilon
            ratios.append(float(np.sqrt(values.var(axis=0).sum() / trained)))
        return node.apply(inputs)

    flat.Graph(model).replay(pixels, rule)
    return ratios[0] if ratios else 0.0
