"""Opens nested Keras layers, Model Garden's among them, into a flat graph of standard ones.

A layer's name is its path, such as `backbone/block3/conv1`. Checkpoints and users' patterns rely on
these names, so `tests/golden` pins them.
"""

import collections
import contextlib
import contextvars
import inspect
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.distributed.runtime import precision
from hedgerow.graph import attention, flat, standard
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
            layer(_placeholders(inputs))
    if watcher := _WATCHER.get():
        watcher(name, layer)
    return _Scope(layer, name).open(inputs)


@contextlib.contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    """Shows `watcher` each nested layer, with its name, just before it is opened."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


class _Scope:
    """Names and remakes the layers inside one nested layer."""

    def __init__(self, layer: layers.Layer, path: str) -> None:
        self._layer, self._path = layer, path
        self._attributes = {
            id(value): name.strip("_")
            for name, value in vars(layer).items()
            if isinstance(value, layers.Layer)
        }
        self._counts: collections.Counter[str] = collections.Counter()
        self._taken: set[str] = set()
        self._made: dict[int, Any] = {}

    def open(self, inputs: Any) -> Any:
        inner_inputs, inner_outputs = self._trace(inputs)
        pairs = zip(tf.nest.flatten(inner_inputs), tf.nest.flatten(inputs), strict=True)
        known = {id(inner): outer for inner, outer in pairs}

        def sources(tensor: Tensor) -> list[Tensor]:
            return [] if id(tensor) in known else standard.operands(tensor.node)

        for tensor in flat.in_order(tf.nest.flatten(inner_outputs), sources):
            if id(tensor) not in known:
                node = tensor.node
                results = self._call(node, [known[id(source)] for source in sources(tensor)])
                pairs = zip(tf.nest.flatten(node.outputs), tf.nest.flatten(results), strict=True)
                known |= {id(inner): outer for inner, outer in pairs}
        return tf.nest.map_structure(lambda tensor: known[id(tensor)], inner_outputs)

    def _trace(self, inputs: Any) -> tuple[Any, Any]:
        """The symbolic inputs and outputs of one level of the layer's own computation."""
        layer = self._layer
        if getattr(layer, "inputs", None):
            return layer.input, layer.output
        with precision("float32"):
            for name, value in list(vars(layer).items()):
                # As a layer, an activation stays one node and does not spill into arithmetic.
                if "activation" in name and inspect.isfunction(value):
                    setattr(layer, name, layers.Activation(value))
            placeholders = _placeholders(inputs)
            if type(layer).__name__ == "ReversibleLayer":
                return placeholders, _irreversible(layer, placeholders)
            return placeholders, layer.call(placeholders)

    def _call(self, node: Any, inputs: Sequence[Tensor]) -> Any:
        layer = node.layer
        if isinstance(layer, layers.MultiHeadAttention) and len(set(map(id, inputs))) == 1:
            path = self._name(layer, "attention")
            # Its second output, the attention's weights, has no place in a flat graph.
            return [attention.opened(layer, inputs[0], path)] * len(tf.nest.flatten(node.outputs))
        if any(isinstance(module, layers.Layer) for module in layer.submodules):
            scope = self._once(layer, lambda: _Scope(layer, self._name(layer, "block")))
            return scope.open(tf.nest.pack_sequence_as(node.call_args[0], list(inputs)))

        def remake() -> list[layers.Layer]:
            return standard.layers_for(node, lambda kind: self._name(layer, kind))

        # A layer with weights stays one layer however often it is called. Any other gets a copy
        # for each call, so that each of its outputs has a name.
        for leaf in self._once(layer, remake) if layer.weights else remake():
            inputs = [flat.call(leaf, inputs)]
        return inputs[0]

    def _once(self, layer: layers.Layer, make: Callable[[], Any]) -> Any:
        if id(layer) not in self._made:
            self._made[id(layer)] = make()
        return self._made[id(layer)]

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


def _irreversible(layer: Any, x: Tensor) -> Tensor:
    """A RevNet block without its custom gradient, which no graph of layers can hold."""
    from official.vision.modeling.layers.nn_blocks import _maybe_downsample

    def add(branch: Tensor, half: Tensor) -> Tensor:
        if half.shape[1:] != branch.shape[1:]:
            half = _maybe_downsample(half, branch.shape[-1], layer._f.strides, -1)
        return branch + half

    middle = x.shape[-1] // 2
    first, second = x[..., :middle], x[..., middle:]
    first = add(layer._f(second), first)
    return tf.concat([first, add(layer._g(first), second)], -1)


def _placeholders(tensors: Any) -> Any:
    return tf.nest.map_structure(lambda tensor: tf_keras.Input(tensor.shape[1:]), tensors)
