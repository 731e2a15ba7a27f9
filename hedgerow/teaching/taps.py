"""Lets a loss read the outputs of a model's inner layers."""

from collections.abc import Sequence

import tf_keras

from hedgerow.errors import UserError, suggest
from hedgerow.graph import flat, quantizers
from hedgerow.graph.flat import Node, Tensor
from hedgerow.graph.layers import Tap


def added(
    model: tf_keras.Model, names: Sequence[str], whose: str
) -> tuple[tf_keras.Model, dict[str, Tap]]:
    """`model` with a tap after each named layer, and the taps. Errors call the model `whose`."""
    graph = flat.Graph(model)
    single = [layer.name for layer, nodes in graph.calls().items() if len(nodes) == 1]
    for name in names:
        if name not in single:
            raise UserError(
                f"distillation.features: {whose} has no one output {name}. {suggest(name, single)}"
            )
    taps = {name: Tap(name=f"{name}/tap") for name in names}
    # A tap waits for the end of a convolution's chain, so that folding and rounding see it whole.
    ends = {
        quantizers.chain_end(node): taps[node.name] for node in graph.nodes if node.name in taps
    }
    if len(ends) < len(taps):
        raise UserError(f"distillation.features names one block of {whose} twice. Remove one.")

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        return ends[node](node.apply(inputs)) if node in ends else node.apply(inputs)

    return (graph.rewrite(rule) if taps else model), taps


def removed(model: tf_keras.Model) -> tf_keras.Model:
    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        return inputs[0] if node.kind is Tap else node.apply(inputs)

    return flat.Graph(model).rewrite(rule)
