"""Chooses the channels, blocks and input size that save the most cost for the least error."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.compression.channel_plan import ChannelPlan
from hedgerow.graph import blocks, flat
from hedgerow.graph.flat import Node

TRIAL_SHARE = 0.5
# A kernel makes this many channels at once, so 40 take it as long as 48.
TILE = 16
# Of two cuts that save as much time, the one that also shrinks the file is better.
_SIZE_BONUS = 0.2
_LEAST_ERROR = 1e-9


@dataclasses.dataclass(frozen=True)
class Sensitivities:
    """How far a model's outputs move under each kind of cut, before any retraining."""

    by_group: Sequence[float]
    """When `TRIAL_SHARE` of one of the plan's groups of channels goes."""
    by_size: Mapping[tuple[int, int], float]
    """At each input size, from the model's own downwards."""
    by_block: Mapping[str, float]
    """Without each residual block that may go."""


@dataclasses.dataclass(frozen=True)
class Cut:
    """A smaller model: its input size, each layer's share of channels to prune, blocks to drop."""

    size: tuple[int, int]
    ratios: dict[str, float] = dataclasses.field(default_factory=dict)
    blocks: list[str] = dataclasses.field(default_factory=list)


class _State(NamedTuple):
    size: int
    """An index into the input sizes."""
    pruned: tuple[int, ...]
    """How many channels each group has lost."""
    blocks: tuple[str, ...]


def allocate(
    plan: ChannelPlan,
    sensitivities: Sensitivities,
    times: Mapping[Node, float] | None,
    cost_reduction: float,
) -> Cut:
    """Cuts greedily until the model costs `cost_reduction` times less, or nothing more can go.

    The cost is latency if each kernel's `times` are given, and otherwise size.
    """
    sizes = list(sensitivities.by_size)
    weights = {
        node: float(flat.kernel(node.layer).shape.num_elements())
        for node, *_ in plan.graph.calls().values()
        if node.kind in flat.KERNEL_LAYERS
    }

    branches = blocks.branches(plan.graph)
    makers = [plan.makers_of(group) for group in plan.groups]

    def gone(state: _State) -> set[Node]:
        return {node for name in state.blocks for node in branches[name]}

    def shares(state: _State) -> tuple[float, float]:
        """Returns the shares of the cost and of the size that are left."""
        alive, removed = plan.all_channels(), gone(state)
        for group, lost in zip(plan.groups, state.pruned, strict=True):
            alive[group[:lost]] = False

        def share(costs: Mapping[Node, float], tile: int = 1) -> float:
            left = {node: cost for node, cost in costs.items() if node not in removed}
            return plan.share_of(left, alive, tile) * sum(left.values()) / sum(costs.values())

        size, area = share(weights), math.prod(sizes[state.size]) / math.prod(sizes[0])
        return (share(times, TILE) * area if times else size), size

    def error(state: _State) -> float:
        odds = (n / (len(group) - n) for group, n in zip(plan.groups, state.pruned, strict=True))
        removed = gone(state)
        # It grows ever faster as a layer runs out of channels.
        cuts = (
            measured * each**2
            for measured, each, nodes in zip(sensitivities.by_group, odds, makers, strict=True)
            if not removed.issuperset(nodes)
        )
        skips = (sensitivities.by_block[name] for name in state.blocks)
        return sensitivities.by_size[sizes[state.size]] + sum(cuts) + sum(skips)

    def moves(state: _State) -> list[_State]:
        may_shrink = times and state.size + 1 < len(sizes)
        found = [state._replace(size=state.size + 1)] if may_shrink else []
        for place, group in enumerate(plan.groups):
            width = len(group) - state.pruned[place]
            # The small steps to the next tile would each look useless.
            to_tile = (width % TILE or TILE) if times and width > TILE else 0
            for more in sorted({plan.next_count(group, width), to_tile} - {0}):
                pruned = list(state.pruned)
                pruned[place] += more
                found.append(state._replace(pruned=tuple(pruned)))
        left = (name for name in sensitivities.by_block if name not in state.blocks)
        return found + [state._replace(blocks=(*state.blocks, name)) for name in left]

    def worth(move: _State) -> float:
        saved, shrunk = np.log(now) - np.log(shares(move))
        # What a move saves beyond the aim does not make up for more error.
        saved = min(saved, math.log(now[0] * cost_reduction))
        return (saved + _SIZE_BONUS * shrunk) / max(error(move) - so_far, _LEAST_ERROR)

    state = _State(0, (0,) * len(plan.groups), ())
    while (now := shares(state))[0] > 1 / cost_reduction and (options := moves(state)):
        so_far = error(state)
        state = max(options, key=worth)
    ratios, removed = {}, gone(state)
    for group, nodes, lost in zip(plan.groups, makers, state.pruned, strict=True):
        if lost and (maker := next((node for node in nodes if node not in removed), None)):
            ratios[maker.name] = math.floor(1e4 * lost / len(group)) / 1e4
    return Cut(sizes[state.size], ratios, sorted(state.blocks))
