"""Decides where a model gives up channels and pixels, by what each cut saves for its harm."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from hedgerow.compression.channel_plan import ChannelPlan
from hedgerow.graph import flat
from hedgerow.graph.flat import Node

PROBED_SHARE = 0.5
# Of two cuts that save as much time, the one that also shrinks the file is better.
_SIZE_BONUS = 0.5
_LEAST_HARM = 1e-9


@dataclasses.dataclass(frozen=True)
class Harms:
    """How far the outputs move, before any training."""

    by_group: Sequence[float]
    """When `PROBED_SHARE` of one of the plan's groups of channels goes."""
    by_size: Mapping[tuple[int, int], float]
    """At each input size, from the model's own downwards."""


@dataclasses.dataclass(frozen=True)
class Cut:
    size: tuple[int, int]
    ratios: dict[str, float]


def allocate(
    plan: ChannelPlan, harms: Harms, times: Mapping[Node, float] | None, cost_reduction: float
) -> Cut:
    """Cuts until the model costs `cost_reduction` times less, or nothing more can go.

    With each kernel's `times` the cost is latency, and without them size.
    """
    sizes = list(harms.by_size)
    weights = {
        node: float(flat.kernel(node.layer).shape.num_elements())
        for node, *_ in plan.graph.calls().values()
        if node.kind in flat.KERNEL_LAYERS
    }

    def shares(state: tuple[int, ...]) -> tuple[float, float]:
        """Of the cost, and of the size. A state is a size's place, then each group's losses."""
        alive = np.ones(len(plan.coupled.fixed), bool)
        for group, removed in zip(plan.groups, state[1:], strict=True):
            alive[group[:removed]] = False
        size, area = plan.share_of(weights, alive), math.prod(sizes[state[0]]) / math.prod(sizes[0])
        return (plan.share_of(times, alive) * area if times else size), size

    def harm(state: tuple[int, ...]) -> float:
        odds = (n / (len(group) - n) for group, n in zip(plan.groups, state[1:], strict=True))
        # It grows ever faster as a layer runs out of channels.
        cuts = (probed * each**2 for probed, each in zip(harms.by_group, odds, strict=True))
        return harms.by_size[sizes[state[0]]] + sum(cuts)

    def moves(state: tuple[int, ...]) -> list[tuple[int, ...]]:
        found = [(state[0] + 1, *state[1:])] if times and state[0] + 1 < len(sizes) else []
        for place, group in enumerate(plan.groups, 1):
            if more := plan.next_count(group, len(group) - state[place]):
                found.append((*state[:place], state[place] + more, *state[place + 1 :]))
        return found

    def worth(move: tuple[int, ...]) -> float:
        saved, shrunk = np.log(now) - np.log(shares(move))
        return (saved + _SIZE_BONUS * shrunk) / max(harm(move) - harm(state), _LEAST_HARM)

    state = (0,) * (1 + len(plan.groups))
    while (now := shares(state))[0] > 1 / cost_reduction and (options := moves(state)):
        state = max(options, key=worth)
    ratios = {
        plan.makers_of(group)[0].name: math.floor(1e4 * removed / len(group)) / 1e4
        for group, removed in zip(plan.groups, state[1:], strict=True)
        if removed
    }
    return Cut(sizes[state[0]], ratios)
