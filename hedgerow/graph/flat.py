"""Reads a flat Keras model as a graph, and builds changed copies of it."""

import collections
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.graph import kinds
from hedgerow.graph.calls import Call

T = TypeVar("T")
Tensor = Any
"""A symbolic Keras tensor."""

CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
KERNEL_LAYERS = (*CONVOLUTIONS, layers.Dense)
"""The layers with a prunable kernel. Subclasses do not count, so test with `has_kernel`."""


@dataclasses.dataclass(eq=False)
class Node:
    """An output of one call of a layer. A layer that several levels share has a node for each."""

    layer: layers.Layer
    inputs: list["Node"]
    shape: tuple[int, ...]
    """Of the output, without the batch."""
    call: Call
    place: int = 0
    """Which of the call's outputs this is."""
    latest: list[Any] | None = None
    """For a call with several outputs, its latest run, which all of their nodes share."""
    consumers: list["Node"] = dataclasses.field(default_factory=list)
    is_output: bool = False

    @property
    def name(self) -> str:
        return self.layer.name

    @functools.cached_property
    def kind(self) -> kinds.Kind:
        """The layer's exact type, or None if it is called or set up in a way that no rule knows."""
        return kinds.of(self.layer) if self.call.is_plain and not self.call.training else None

    @property
    def uses_batch_statistics(self) -> bool:
        """Whether this is a batch norm that, in training, goes by the batch."""
        is_norm = self.kind is layers.BatchNormalization
        return is_norm and self.layer.trainable and self.call.training is None

    @property
    def only_consumer(self) -> "Node | None":
        """The node that reads this one, if nothing else does."""
        return self.consumers[0] if len(self.consumers) == 1 and not self.is_output else None

    def apply(self, inputs: Sequence[Tensor], layer: layers.Layer | None = None) -> Tensor:
        """Calls the layer, or `layer` in its place, on other tensors with the same arguments."""
        layer = self.layer if layer is None else layer
        given, outputs = self.latest[0] if self.latest else ((), None)
        if list(map(id, given)) != list(map(id, (layer, *inputs))):
            outputs = self.call.run(layer, inputs)
            if self.latest is not None:
                self.latest[:] = [((layer, *inputs), outputs)]
        return tf.nest.flatten(outputs)[self.place]


Rule = Callable[[Node, list[Tensor]], Tensor]


class Graph:
    """The nodes of a model with one input, in an order in which they can run."""

    def __init__(self, model: tf_keras.Model) -> None:
        self._name = model.name
        self._outputs = model.output
        self._by_tensor: dict[int, Node] = {}
        runs: dict[Any, list[Any]] = collections.defaultdict(list)
        for tensor in in_order(tf.nest.flatten(self._outputs), lambda t: t.node.keras_inputs):
            inputs = [self._by_tensor[id(source)] for source in tensor.node.keras_inputs]
            node = Node(tensor.node.layer, inputs, tuple(tensor.shape[1:]), Call.of(tensor.node))
            if len(siblings := tf.nest.flatten(tensor.node.outputs)) > 1:
                node.place = list(map(id, siblings)).index(id(tensor))
                node.latest = runs[tensor.node]
            for source in inputs:
                source.consumers.append(node)
            self._by_tensor[id(tensor)] = node
        for tensor in tf.nest.flatten(self._outputs):
            self._by_tensor[id(tensor)].is_output = True
        self.input, *self.nodes = self._by_tensor.values()

    def calls(self) -> dict[layers.Layer, list[Node]]:
        """Maps each layer to its nodes, of which a shared layer has several."""
        calls = collections.defaultdict(list)
        for node in self.nodes:
            calls[node.layer].append(node)
        return calls

    def call_names(self) -> dict[Node, str]:
        """Names each node after its layer, with `NAME.2` and `NAME.3` for later calls."""
        return {
            node: node.name if number == 1 else f"{node.name}.{number}"
            for nodes in self.calls().values()
            for number, node in enumerate(nodes, 1)
        }

    @tf.autograph.experimental.do_not_convert
    def rewrite(self, rule: Rule, size: Sequence[int] = ()) -> tf_keras.Model:
        """Builds a new model, in which `rule(node, inputs)` replaces each node.

        `Node.apply` is the rule that changes nothing. Layers that a rule applies stay shared.
        `size` is another height and width for the input.
        """
        image = tf_keras.Input((*size, *self.input.shape[len(size) :]), name=self.input.name)
        return tf_keras.Model(image, self.replay(image, rule), name=self._name)

    def followed_by(self, added: Mapping[Node, layers.Layer]) -> tf_keras.Model:
        """Builds a model in which each node of `added` passes its output through that layer."""

        def rule(node: Node, inputs: list[Tensor]) -> Tensor:
            output = node.apply(inputs)
            return added[node](output) if node in added else output

        return self.rewrite(rule)

    def replay(self, image: Any, rule: Callable[[Node, list[Any]], Any]) -> Any:
        """Runs `rule` on each node, from `image` on, and returns outputs nested as the model's."""
        if isinstance(image, tf.Tensor | np.ndarray):
            # As calling the model does. Its first layer may take no bytes.
            image = tf.cast(image, tf.float32)
        values = {self.input: image}
        for node in self.nodes:
            values[node] = rule(node, [values[source] for source in node.inputs])
        return tf.nest.map_structure(
            lambda tensor: values[self._by_tensor[id(tensor)]], self._outputs
        )


def in_order(ends: Iterable[T], sources: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Yields everything that `ends` depend on, each after its sources, depth first."""
    seen: set[int] = set()
    stack = [(end, False) for end in reversed(list(ends))]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            stack.append((item, True))
            stack.extend((source, False) for source in reversed(list(sources(item))))


def remade(
    layer: layers.Layer,
    weights: Sequence[np.ndarray] | None = None,
    **changes: Any,
) -> layers.Layer:
    """Copies `layer` with `changes` to its config, in the precision now in force.

    It starts from a copy of `weights`, by default `layer`'s own.
    """
    with warnings.catch_warnings(action="ignore"):  # About initializers, which are dropped below.
        config = layer.get_config()
    # As they are, since a user's own function cannot be found again by its name.
    functions = [key for key in config if key.endswith(("activation", "regularizer", "constraint"))]
    if kinds.package_of(type(layer)) == "tf_keras":
        config |= {key: getattr(layer, key) for key in functions}
    config |= changes
    config.pop("dtype", None)
    config.pop("batch_input_shape", None)
    kind = type(layer)
    # Keras leaves this out of the config, and Garden still uses a deprecated class for it.
    if getattr(layer, "synchronized", False):
        kind, config["synchronized"] = layers.BatchNormalization, True
    # The weights are about to be replaced, so drawing random ones would only cost time.
    config |= {key: "zeros" for key in config if key.endswith("_initializer")}
    copy = kind.from_config(config)
    start_from(copy, layer.get_weights() if weights is None else weights)
    return copy


def start_from(layer: layers.Layer, weights: Sequence[np.ndarray]) -> None:
    """Has an unbuilt `layer` take on `weights` when it is built."""
    build = layer.build

    def build_and_load(input_shape: Any) -> None:
        build(input_shape)
        layer.set_weights(weights)

    if len(weights):
        layer.build = build_and_load


def has_kernel(layer: layers.Layer) -> bool:
    """Whether the layer is one whose kernel can be pruned, rounded and folded into."""
    return kinds.of(layer) in KERNEL_LAYERS


def kernel(layer: layers.Layer) -> Any:
    """The kernel of one of the `KERNEL_LAYERS`."""
    return layer.depthwise_kernel if isinstance(layer, layers.DepthwiseConv2D) else layer.kernel


def output_channels(layer: layers.Layer) -> int:
    trailing = 2 if isinstance(layer, layers.DepthwiseConv2D) else 1
    return math.prod(kernel(layer).shape[-trailing:])


def by_output_channel(values: np.ndarray, layer: layers.Layer) -> np.ndarray:
    """Reshapes a kernel's values to a matrix with a column for each output channel."""
    return values.reshape(-1, output_channels(layer))
