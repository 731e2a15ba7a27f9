"""Chooses the channels to prune, to reach a given share of the channels or of the MACs."""

import collections
import heapq
import math
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
from tf_keras import layers

from hedgerow.graph import coupling, flat
from hedgerow.graph.flat import Graph, Node


class ChannelPlan:
    """Groups a model's prunable channels by the layers that make them, and prunes the groups.

    A channel is known by its id in `graph.coupling`. `alive` tells for each id whether it is kept.
    """

    def __init__(self, graph: Graph, chosen: Collection[layers.Layer], round_to: int) -> None:
        self.graph, self.coupled = graph, coupling.couple(graph)
        self.makers = [node for node in graph.nodes if coupling.makes_channels(node.layer)]
        made_by = collections.defaultdict(set)
        for node in self.makers:
            for channel in self.coupled.ids[node].tolist():
                made_by[channel].add(node.layer)
        groups = collections.defaultdict(list)
        for channel, made in made_by.items():
            if not self.coupled.fixed[channel] and all(layer in chosen for layer in made):
                groups[frozenset(made)].append(channel)
        self.groups = [np.array(group) for group in groups.values()]
        self._round_to = round_to
        self.macs = {
            node: flat.kernel(node.layer).shape.num_elements() * math.prod(node.shape[:-1])
            for node in graph.nodes
            if node.kind in flat.KERNEL_LAYERS
        }

    def all_channels(self) -> np.ndarray:
        """Returns the `alive` of the unpruned model."""
        return np.ones(len(self.coupled.fixed), bool)

    def makers_of(self, group: np.ndarray) -> list[Node]:
        return [node for node in self.makers if group[0] in self.coupled.ids[node]]

    def next_count(self, group: np.ndarray, left: int) -> int:
        """Returns how many channels to prune next from a group that has `left`, or 0."""
        # A narrow layer shrinks by smaller steps, of at most a quarter of its width.
        step = min(self._round_to, 2 ** max(0, (len(group) // 4).bit_length() - 1))
        count = left % step or step
        return count if left - count >= step else 0

    def kept(self, alive: np.ndarray) -> dict[Node, np.ndarray]:
        return {node: alive[ids] for node, ids in self.coupled.ids.items()}

    def share_of_macs(self, alive: np.ndarray) -> float:
        return self.share_of(self.macs, alive)

    def share_of(self, costs: Mapping[Node, float], alive: np.ndarray, tile: int = 1) -> float:
        """Returns the share of the kernels' `costs` that is left, with outputs in whole tiles."""
        ids, left = self.coupled.ids, 0.0
        for node, cost in costs.items():
            inputs = alive[ids[node.inputs[0]]].mean() if coupling.makes_channels(node.layer) else 1
            outputs = math.ceil(alive[ids[node]].sum() / tile) / math.ceil(len(ids[node]) / tile)
            left += cost * inputs * outputs
        return float(left / sum(costs.values()))

    def share_of_channels(self, alive: np.ndarray) -> float:
        return float(alive[np.concatenate(self.groups)].mean()) if self.groups else 1.0

    def scores(self, by_node: Mapping[Node, np.ndarray], alive: np.ndarray) -> np.ndarray:
        """Averages each id's importance over the layers that make it, normalized by layer."""
        total, count = np.zeros(len(alive)), np.zeros(len(alive))
        for node, values in by_node.items():
            ids = self.coupled.ids[node]
            np.add.at(total, ids, values / (values[alive[ids]].mean() + 1e-30))
            np.add.at(count, ids, 1)
        return total / np.maximum(count, 1)

    def cut(
        self,
        alive: np.ndarray,
        scores: np.ndarray,
        measure: Callable[[np.ndarray], float],
        target: float,
        evenly: bool,
    ) -> np.ndarray:
        """Removes channels until `measure` is down to `target`, or none can go.

        `evenly` takes from the group that has most of itself left, and otherwise from the one whose
        next channels matter least.
        """
        alive = alive.copy()

        def next_cut(number: int) -> list[tuple[float, int, list[int]]]:
            group = self.groups[number]
            left = group[alive[group]]
            if not (count := self.next_count(group, len(left))):
                return []
            going = left[np.argsort(scores[left], kind="stable")[:count]]
            cost = -(len(left) - count / 2) / len(group) if evenly else scores[going].mean()
            return [(cost, number, going.tolist())]

        queue = sorted(cut for number in range(len(self.groups)) for cut in next_cut(number))
        while queue and measure(alive) > target:
            _, number, going = heapq.heappop(queue)
            alive[going] = False
            for cut in next_cut(number):
                heapq.heappush(queue, cut)
        return alive

    def cut_each(self, alive: np.ndarray, scores: np.ndarray, kept: Sequence[float]) -> np.ndarray:
        """Removes each group's weakest channels, until no more than its share is `kept`."""
        alive = alive.copy()
        for group, share in zip(self.groups, kept, strict=True):
            left = group[alive[group]]
            left = left[np.argsort(scores[left], kind="stable")]
            most = round(share * len(group), 6)
            while len(left) > most and (count := self.next_count(group, len(left))):
                alive[left[:count]], left = False, left[count:]
        return alive
