"""Finds a model's residual blocks, and takes some out."""

from collections.abc import Collection

import tf_keras
from tf_keras import layers

from hedgerow.errors import UserError, suggest
from hedgerow.graph import flat
from hedgerow.graph.flat import Graph, Node, Tensor


def branches(graph: Graph) -> dict[str, set[Node]]:
    """Maps the name of each residual block's `Add` layer to the nodes of its branch."""
    return {node.name: found[1] for node in graph.nodes if (found := _shortcut(node))}


def without(model: tf_keras.Model, names: Collection[str]) -> tf_keras.Model:
    """Builds a model on the same layers, with only the shortcut of each named residual block."""
    graph = Graph(model)
    known = branches(graph)
    for name in names:
        if name not in known:
            raise UserError(
                f"task.model.removed_blocks has {name}, which ends no residual block. "
                f"{suggest(name, known)}"
            )

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        found = _shortcut(node) if node.name in names else None
        return inputs[found[0]] if found else node.apply(inputs)

    return graph.rewrite(rule)


def _shortcut(node: Node) -> tuple[int, set[Node]] | None:
    """Returns which input of a sum is its shortcut, and the branch from there to the other."""
    if node.kind is not layers.Add or len(node.inputs) != 2:
        return None
    for place, (short, long) in enumerate((node.inputs, node.inputs[::-1])):
        branch = _after(short, long)
        # Had any way back missed the shortcut, it would have led on to the model's input.
        if branch and short.shape == node.shape and all(each.inputs for each in branch):
            return place, branch
    return None


def _after(start: Node, end: Node) -> set[Node]:
    """What `end` depends on, as far back as `start`."""
    return set(flat.in_order([end], lambda node: [] if node is start else node.inputs)) - {start}
