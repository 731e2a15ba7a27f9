"""Which example comes at each position of an endless, shuffled stream."""

import functools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

# Sequential data is shuffled in blocks, and then within windows of blocks, so that the disk
# serves a few long reads.
_BLOCK = 256
_WINDOW = 32 * _BLOCK

T = TypeVar("T")


def sample(items: Sequence[T], most: int) -> list[T]:
    """Draws at most so many of `items`, the same ones each time."""
    order = Order(len(items), seed=0)
    return [items[order[position]] for position in range(min(len(items), most))]


class Order:
    """Maps a position to an example, by the seed alone. Each epoch has every example once."""

    def __init__(self, count: int, seed: int, sequential: bool = False) -> None:
        self._count, self._seed, self._sequential = count, seed, sequential
        self._epoch = functools.lru_cache(maxsize=4)(self._shuffle)

    def __getitem__(self, position: int) -> int:
        epoch, place = divmod(position, self._count)
        return int(self._epoch(epoch)[place])

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self._seed, epoch])
        if not self._sequential:
            return random.permutation(self._count)
        blocks = np.split(np.arange(self._count), range(_BLOCK, self._count, _BLOCK))
        order = np.concatenate([blocks[index] for index in random.permutation(len(blocks))])
        for start in range(0, self._count, _WINDOW):
            random.shuffle(order[start : start + _WINDOW])
        return order
