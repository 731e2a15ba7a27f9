"""Reads a checkpoint that Model Garden wrote, under this project's layer names.

Such a checkpoint names a variable by its path through Garden's objects. Those objects are built on
the way to our flat model, so each of their variables is filled with a serial number there, and the
flat weights then tell which variable each came from.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from hedgerow.distributed import runtime
from hedgerow.errors import UserError, some
from hedgerow.graph import flatten
from hedgerow.io import storage
from hedgerow.runs import weights

Values = dict[str, np.ndarray]


def is_gardens(prefix: Path) -> bool:
    """Whether Model Garden wrote the checkpoint."""
    try:
        stored = _ObjectGraph(prefix)
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError):
        return False
    return stored.child(0, "weights") is None and stored.module("backbone") is not None


def read(prefix: Path, build: Callable[[], tf_keras.Model], modules: Collection[str]) -> Values:
    """Reads the weights of `modules`, under their names in the model that `build` makes.

    A tensor of another shape is passed on as it is, so that loading can name it in its error.
    """
    stored = _ObjectGraph(prefix)
    if any(re.search("pruning_step|/mask/|_min/|_max/", key) for key in stored.keys_below(0)):
        raise UserError(
            f"{prefix} is of a model that Model Garden wrapped for pruning or quantization, which "
            "is not supported. Give the checkpoint that that run started from."
        )
    sources: list[tuple[str, tuple[int, ...]]] = []

    def number(path: str, layer: tf_keras.layers.Layer) -> None:
        if not path:
            raise UserError(
                f"{prefix} is Model Garden's, and fits its layout only. In task.model.backbone, "
                "set layout to garden; for a dilated ResNet, set type to dilated_resnet."
            )
        keys = stored.keys_of(layer, stored.module(path))
        for variable in layer.weights:
            key = keys.get(id(variable))
            variable.assign(np.full(variable.shape, len(sources) if key else -1, np.float32))
            sources.extend([(key, tuple(variable.shape))] if key else [])
        if weights.in_modules(path, modules):
            extra = stored.keys_below(stored.module(path)) - set(keys.values())
            leftovers.extend(sorted(extra - _pretraining_layer(layer, extra)))
        numbered.add(path)

    numbered: set[str] = set()
    leftovers: list[str] = []
    with runtime.precision("float32"), flatten.watched(number):
        model = build()
    values = stored.classifier()
    for name, weight in weights.named(model).items():
        serial = int(weight.numpy().flat[0]) if weights.in_modules(name, numbered) else -1
        if serial >= 0:
            key, shape = sources[serial]
            value = stored.reader.get_tensor(key)
            values[name] = value.reshape(weight.shape) if value.shape == shape else value
    backbone = {n: w for n, w in weights.named(model).items() if n.startswith("backbone/")}
    # A backbone that differs in its shapes is named by them when it is loaded.
    fits = all(n in values and values[n].shape == tuple(w.shape) for n, w in backbone.items())
    if leftovers and fits:
        raise UserError(
            f"{prefix} is of a larger model, with {some(leftovers, 3)}. Use the model that it "
            "was trained with, or leave that part out of task.init_checkpoint_modules."
        )
    return values


def _pretraining_layer(layer: tf_keras.layers.Layer, keys: set[str]) -> set[str]:
    """Returns the keys of a ViT's last dense layer, which fine-tuning leaves out."""
    is_vit = type(layer).__name__ == "VisionTransformer"
    return keys if is_vit and len(keys) == 2 else set()


class _ObjectGraph:
    """The graph of objects in a checkpoint. An object is a number, and the root is 0."""

    def __init__(self, prefix: Path) -> None:
        self.reader = tf.compat.v1.train.NewCheckpointReader(storage.literal(prefix))
        graph = self.reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")
        self._nodes = TrackableObjectGraph.FromString(graph).nodes

    def child(self, node: int | None, name: str) -> int | None:
        children = () if node is None else self._nodes[node].children
        return next((each.node_id for each in children if each.local_name == name), None)

    def module(self, name: str) -> int | None:
        """Finds a part such as `backbone`: at the root, or below `model`."""
        model = self.child(0, "model")
        places = [(0, name), (model, name), (model, f"_{name}")]
        places += [(model, "layer_with_weights-0")] if name == "backbone" else []
        return next(filter(None, (self.child(*place) for place in places)), None)

    def keys_of(self, layer: Any, node: int | None) -> dict[int, str]:
        """The key of each of the layer's variables that is stored, by the variable's `id`."""
        keys, seen, pending = {}, set(), [(layer, node)]
        for own, node in pending:
            if node is not None and id(own) not in seen:
                seen.add(id(own))
                if isinstance(own, tf.Variable) and (key := self._key(node)):
                    keys[id(own)] = key
                children = tf.train.TrackableView.children(own).items()
                pending += [(child, self.child(node, name)) for name, child in children]
        return keys

    def keys_below(self, node: int | None) -> set[str]:
        found = [] if node is None else [node]
        seen = set(found)
        for each in found:
            new = {child.node_id for child in self._nodes[each].children} - seen
            seen |= new
            found += new
        return set(filter(None, map(self._key, found)))

    def classifier(self) -> Values:
        """Reads the layers that Garden's classifier has after its backbone."""
        values = {}
        for place in (1, 2):
            layer = self.child(self.child(0, "model"), f"layer_with_weights-{place}")
            name = "head/logits" if self.child(layer, "kernel") else "head/norm"
            for role in ("kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance"):
                if (variable := self.child(layer, role)) and (key := self._key(variable)):
                    values[f"{name}/{role}"] = self.reader.get_tensor(key)
        return values

    def _key(self, node: int) -> str | None:
        attributes = self._nodes[node].attributes
        return next((a.checkpoint_key for a in attributes if a.name == "VARIABLE_VALUE"), None)
