"""Traces a nested Keras layer, one level deep, into the calls of its inner layers."""

import contextlib
import dataclasses
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers
from tf_keras.src.engine.functional import Functional

from hedgerow.distributed.runtime import precision
from hedgerow.graph import calls, flat, kinds
from hedgerow.graph.calls import Call
from hedgerow.graph.flat import Tensor


@dataclasses.dataclass
class Trace:
    """The symbolic inputs and outputs of a nested layer, and the calls between them."""

    inputs: list[Tensor]
    outputs: Any
    calls: dict[Any, Call] = dataclasses.field(init=False)
    """For each Keras node between them, in an order in which they can run."""

    def __post_init__(self) -> None:
        given = set(map(id, self.inputs))
        tensors = flat.in_order(
            tf.nest.flatten(self.outputs), lambda t: [] if id(t) in given else t.node.keras_inputs
        )
        self.calls = {t.node: Call.of(t.node) for t in tensors if id(t) not in given}


def trace(layer: layers.Layer, call: Call, tensors: Sequence[Tensor]) -> Trace | None:
    """Traces `layer` as `call` runs it, or returns None if it cannot be split into its parts."""
    if layer.activity_regularizer is not None:
        return None
    is_graph = type(layer).call in (Functional.call, tf_keras.Sequential.call)
    if is_graph and getattr(layer, "inputs", None):
        found = Trace(tf.nest.flatten(layer.input), layer.output) if call.is_plain else None
    elif layer._trainable_weights or layer._non_trainable_weights:
        # Weights that belong to none of its parts would become constants.
        return None
    else:
        try:
            with precision("float32"), _activations_as_layers(layer):
                found = _of_code(layer, call, tensors)
        except TypeError:  # How Keras refuses code that cannot run on symbolic tensors.
            return None
    if found is not None:
        found.calls = {node: inner.within(call.training) for node, inner in found.calls.items()}
    return found


def placeholders(tensors: Any) -> Any:
    return tf.nest.map_structure(lambda t: tf_keras.Input(t.shape[1:]), tensors)


def _of_code(layer: layers.Layer, call: Call, tensors: Sequence[Tensor]) -> Trace | None:
    def run(**mode: bool) -> Trace:
        inputs = placeholders(list(tensors))
        args, kwargs = call.arguments(inputs)
        if is_gardens and type(layer).__name__ == "ReversibleLayer":
            return Trace(inputs, _irreversible(layer, *args))
        return Trace(inputs, layer.call(*args, **kwargs, **mode))

    if is_gardens := kinds.package_of(type(layer)) == kinds.GARDEN:
        # Model Garden's blocks only hand `training` on, so one trace tells all.
        found = run()
        found.calls = {n: dataclasses.replace(c, training=None) for n, c in found.calls.items()}
        return found
    if not calls.takes_training(layer):
        return run()
    if call.training is not None:
        return run(training=call.training)
    return _for_both_modes(run(training=False), run(training=True))


def _for_both_modes(inferring: Trace, training: Trace) -> Trace | None:
    """Merges the traces of both modes, or returns None if the code branches on `training`."""
    if _outline(inferring) != _outline(training):
        return None
    for (node, off), on in zip(inferring.calls.items(), training.calls.values(), strict=True):
        if off.training != on.training:
            if off.training is True or on.training is False:
                return None
            inferring.calls[node] = dataclasses.replace(off, training=None)
    return inferring


def _outline(trace: Trace) -> list[Any]:
    """Summarizes a trace's calls and wiring, so that two traces can be compared."""
    made = [*trace.inputs, *(t for node in trace.calls for t in tf.nest.flatten(node.outputs))]
    numbers = {id(tensor): number for number, tensor in enumerate(made)}
    steps = [
        (
            getattr(node.layer, "symbol", None) or _identity(node.layer),
            repr((call.args, call.kwargs)),
            [numbers[id(tensor)] for tensor in node.keras_inputs],
        )
        for node, call in trace.calls.items()
    ]
    return [*steps, [numbers[id(tensor)] for tensor in tf.nest.flatten(trace.outputs)]]


def _identity(layer: layers.Layer) -> Any:
    """Identifies a layer across traces. One with no weights may be made anew by each."""
    if layer.weights or not kinds.is_from_a_library(type(layer)):
        return id(layer)
    settings = {k: v for k, v in vars(layer).items() if not k.startswith("_")}
    return type(layer), settings


@contextlib.contextmanager
def _activations_as_layers(layer: layers.Layer) -> Iterator[None]:
    """Wraps the layer's activation functions in layers, so that each is traced as one node."""
    state = vars(layer)
    functions = {k: v for k, v in state.items() if "activation" in k and inspect.isfunction(v)}
    state.update({name: layers.Activation(function) for name, function in functions.items()})
    try:
        yield
    finally:
        state.update(functions)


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
