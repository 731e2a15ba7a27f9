"""A model's weights by name, and loading them by name."""

import hashlib
import logging
import re
from collections.abc import Collection, Mapping

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.core.task import Task
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)


def has_automatic_name(layer: tf_keras.layers.Layer) -> bool:
    """Whether Keras named the layer, by a count that goes on rising from one model to the next."""
    if isinstance(layer, tf_keras.Model) and re.fullmatch(r"model(_\d+)?", layer.name):
        return True  # Its class is called `Functional`.
    return re.sub(r"[\d_]", "", layer.name) == re.sub(r"[\d_]", "", type(layer).__name__.lower())


def named(model: tf_keras.Model) -> dict[str, tf.Variable]:
    """Returns each weight under `layer/role`, such as `backbone/conv1/kernel`."""
    weights: dict[str, tf.Variable] = {}
    owners = [
        (f"layer{place}" if has_automatic_name(layer) else layer.name, layer)
        for place, layer in enumerate(model.layers)
    ]
    seen = set()
    # A subclassed model may hold weights outside its layers.
    for owner, layer in [*owners, ("model", model)]:
        for weight in layer.weights:
            if id(weight) not in seen:
                seen.add(id(weight))
                name = f"{owner}/{weight.name.rpartition('/')[2].partition(':')[0]}"
                # A layer of layers has several weights in one role.
                weights[f"{name}_{len(weights)}" if name in weights else name] = weight
    return weights


def saved_variables(task: Task, model: tf_keras.Model) -> dict[str, tf.Variable]:
    """Returns the model's weights and its techniques' state, by their names in a checkpoint."""
    variables = named(model)
    for index, technique in enumerate(task.techniques):
        variables |= {f"technique{index}/{name}": v for name, v in technique.state.items()}
    return variables


def sha256(model: tf_keras.Model) -> str:
    """Returns a digest that two models share only if their weights are equal bit for bit."""
    digest = hashlib.sha256()
    for name, weight in sorted(named(model).items()):
        digest.update(name.encode())
        digest.update(np.asarray(weight.numpy()).tobytes())
    return digest.hexdigest()


def in_modules(name: str, modules: Collection[str]) -> bool:
    return "all" in modules or name.partition("/")[0] in modules


def restore(
    variables: Mapping[str, tf.Variable],
    values: Mapping[str, np.ndarray],
    source: str,
    modules: Collection[str] = ("all",),
) -> list[str]:
    """Assigns each value to the variable of its name and shape, and returns those left as new.

    A head may differ, since it follows the classes. A backbone that fits in part is another
    architecture, and training on it would waste the run.
    """
    wanted = [name for name in variables if in_modules(name, modules)]
    fits = {n for n in wanted if n in values and values[n].shape == tuple(variables[n].shape)}
    misfits = [name for name in wanted if name not in fits and name.startswith("backbone/")]
    if misfits or not fits:
        differences = [
            f"{name} is {tuple(variables[name].shape)} here and "
            f"{values[name].shape if name in values else 'absent'} there"
            for name in misfits or wanted
        ]
        raise UserError(
            f"{source} does not fit this model: {some(differences, 3) or 'nothing is to be loaded'}"
            ". Use the backbone that it was trained with, or set task.init_checkpoint=null."
        )
    for name in fits:
        variables[name].assign(values[name])
    left = [name for name in variables if name not in fits]
    unused = [name for name in values if name not in fits and name not in left]
    logger.info(
        "Loaded %d of %d tensors from %s.%s%s",
        len(fits),
        len(variables),
        source,
        f" Left as new: {_layers(left)}." if left else "",
        f" Not used: {_layers(unused)}." if unused else "",
    )
    return left


def _layers(names: list[str]) -> str:
    return some(dict.fromkeys(name.rpartition("/")[0] for name in names), 8)
