"""Opens nested Keras layers, Model Garden's among them, into a flat graph of standard ones.

A layer's name is its path, such as `backbone/block3/conv1`. Checkpoints and users' patterns rely on
these names, so `tests/golden` pins them. What cannot be opened or copied with its meaning intact
enters the graph whole, in float32, with the arguments that it was called with.
"""

import collections
import contextlib
import contextvars
import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tf_keras import layers

from hedgerow.distributed.runtime import precision
from hedgerow.errors import UserError
from hedgerow.graph import attention, calls, flat, standard, tracing
from hedgerow.graph.calls import Call
from hedgerow.graph.flat import Tensor
from hedgerow.runs.weights import has_automatic_name

Watcher = Callable[[str, layers.Layer], None]
_WATCHER: contextvars.ContextVar[Watcher | None] = contextvars.ContextVar("watcher", default=None)


@tf.autograph.experimental.do_not_convert
def inline(build: Callable[[], layers.Layer], inputs: Any, name: str) -> Any:
    """Calls the layer that `build` makes on `inputs`, so that only standard leaves enter the graph.

    The nested layer is made in float32 and thrown away. Its leaves are remade, with their weights,
    in the precision now in force.
    """
    with precision("float32"):
        layer = build()
        if not layer.built:
            layer(tracing.placeholders(inputs))
    if watcher := _WATCHER.get():
        watcher(name, layer)
    return _Scope(layer, name).open(Call.on(inputs), tf.nest.flatten(inputs))


@contextlib.contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    """Calls `watcher` with each nested layer and its name, just before it is flattened."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


class _Scope:
    """Names and remakes the layers inside one nested layer."""

    def __init__(self, layer: layers.Layer, path: str, parent: "_Scope | None" = None) -> None:
        self._layer, self._path = layer, path
        self._frozen: bool = not layer.trainable or (parent is not None and parent._frozen)
        self._attributes = {
            id(value): name.strip("_")
            for name, value in vars(layer).items()
            if isinstance(value, layers.Layer)
        }
        self._counts: collections.Counter[str] = collections.Counter()
        self._taken: set[str] = set()
        # One table for all scopes, since two blocks may share a layer.
        self._made: dict[Hashable, Any] = parent._made if parent else {}

    def open(self, call: Call, inputs: Sequence[Tensor]) -> Any:
        trace = tracing.trace(self._layer, call, inputs)
        if trace is None:
            return self._whole(self._layer, self._path, call, inputs)
        known = {id(inner): outer for inner, outer in zip(trace.inputs, inputs, strict=True)}

        def sources(tensor: Tensor) -> list[Tensor]:
            return [] if id(tensor) in known else standard.operands(tensor.node)

        needed = list(flat.in_order(tf.nest.flatten(trace.outputs), sources))
        for tensor in needed:
            if id(tensor) not in known:
                node, outputs = tensor.node, tf.nest.flatten(tensor.node.outputs)
                operands = [known[id(source)] for source in sources(tensor)]
                only_first = not any(x is later for later in outputs[1:] for x in needed)
                if only_first and attention.can_open(node.layer, trace.calls[node], operands):
                    outputs, results = outputs[:1], self._attend(node, trace.calls[node], operands)
                else:
                    results = self._call(node, trace.calls[node], operands)
                known |= dict(zip(map(id, outputs), tf.nest.flatten(results), strict=True))
        return tf.nest.map_structure(lambda tensor: known[id(tensor)], trace.outputs)

    def _attend(self, node: Any, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        def parts() -> list[layers.Layer]:
            return attention.parts(node.layer, self._name(node.layer, "attention"))

        *projections, mix, output = self._as_trainable_as(node.layer, self._once(node.layer, parts))
        projected = [projection(inputs[0]) for projection in projections]
        return output(Call.on(projected).within(call.training).run(mix, projected))

    def _call(self, node: Any, call: Call, inputs: Sequence[Tensor]) -> Any:
        layer = node.layer
        if _has_parts(layer):
            if isinstance(layer, layers.MultiHeadAttention):
                return self._whole(layer, self._path_once(layer, "attention"), call, inputs)
            scope = self._once(layer, lambda: _Scope(layer, self._name(layer, "block"), self))
            return scope.open(call, inputs)

        def remake() -> list[layers.Layer] | None:
            return standard.layers_for(node, call, lambda kind: self._name(layer, kind))

        # A layer with weights stays one layer however often it is called. Any other gets a copy
        # for each call, so that each of its outputs has a name.
        leaves = self._once(layer, remake) if layer.weights else remake()
        if leaves is None:
            return self._whole(
                layer, self._path_once(layer, standard.word_for(layer)), call, inputs
            )
        result = inputs[0] if len(inputs) == 1 else list(inputs)
        for leaf in self._as_trainable_as(layer, leaves):
            result = Call.on(result).within(call.training).run(leaf, tf.nest.flatten(result))
        return result

    def _whole(self, layer: layers.Layer, name: str, call: Call, inputs: Sequence[Tensor]) -> Any:
        if call.training is not None and _has_parts(layer) and not calls.takes_training(layer):
            raise UserError(
                f"{name} ({type(layer).__name__}) lies in a layer that is called with "
                f"training={call.training}, and cannot be told so. Give its `call` a `training` "
                "argument."
            )
        layer._name = name
        self._as_trainable_as(layer, [layer])
        return call.run(layer, inputs)

    def _as_trainable_as(
        self, layer: layers.Layer, leaves: list[layers.Layer]
    ) -> list[layers.Layer]:
        if self._frozen or not layer.trainable:
            for leaf in leaves:
                leaf.trainable = False
        return leaves

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _path_once(self, layer: layers.Layer, kind: str) -> str:
        return self._once((layer, "path"), lambda: self._name(layer, kind))

    def _name(self, layer: layers.Layer, kind: str) -> str:
        """The name that the layer's author gave it, or else its kind and a count."""
        if has_automatic_name(layer) or hasattr(layer, "symbol"):
            name = self._attributes.get(id(layer), "") if layer.weights else ""
        else:
            name = layer.name
        if not name or name in self._taken:
            while not self._counts[kind] or f"{kind}{self._counts[kind]}" in self._taken:
                self._counts[kind] += 1
            name = f"{kind}{self._counts[kind]}"
        self._taken.add(name)
        return posixpath.join(self._path, re.sub("^segmentation_(head_)?", "", name))


def _has_parts(layer: layers.Layer) -> bool:
    return any(isinstance(module, layers.Layer) for module in layer.submodules)
