"""Moves a trained head's weights to the places that their classes have in another model."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.graph import flat
from hedgerow.runs import weights

Values = dict[str, np.ndarray]


def by_name(
    values: Values, theirs: Sequence[str], model: tf_keras.Model, ours: Sequence[str]
) -> Values:
    """Reorders `values`, trained on the classes `theirs`, for a `model` of the classes `ours`.

    A class that is new keeps the weights that `model` has. A layer that differs in more than its
    classes is left out.
    """
    places = {name: place for place, name in enumerate(theirs)}
    shared = [place for place, name in enumerate(ours) if name in places]
    sources = [places[ours[place]] for place in shared]
    scoring, moved = set(_scoring_layers(model)), dict(values)
    for name, variable in weights.named(model).items():
        if name not in values or name.rpartition("/")[0] not in scoring:
            continue
        # A detector's channels hold all the classes of one anchor, and then those of the next.
        new, old = variable.numpy(), moved.pop(name)
        anchors = new.shape[-1] // len(ours)
        if shared and old.shape == (*new.shape[:-1], anchors * len(theirs)):
            table = new.reshape(-1, len(ours))
            table[:, shared] = old.reshape(-1, len(theirs))[:, sources]
            moved[name] = table.reshape(new.shape)
    return moved


def _scoring_layers(model: tf_keras.Model) -> Iterator[str]:
    """The last convolution or dense layer before each output of class scores."""
    outputs = model.output
    scores = outputs["scores"] if isinstance(outputs, dict) and "scores" in outputs else outputs

    def makes_classes(tensor: flat.Tensor) -> bool:
        return type(tensor.node.layer) in (layers.Conv2D, layers.Dense)

    def sources(tensor: flat.Tensor) -> list[flat.Tensor]:
        return [] if makes_classes(tensor) else tensor.node.keras_inputs

    for tensor in filter(makes_classes, flat.in_order(tf.nest.flatten(scores), sources)):
        # All classes share it, so it carries over whatever they are.
        if not tensor.node.layer.name.startswith("head/objectness"):
            yield tensor.node.layer.name
