"""Finds each vector's nearest others, in time that grows as n log n and memory that grows as n.

The vectors are halved at random planes until few are left, and only those are compared (Dasgupta
and Freund, 2008). Two near vectors seldom part in one such tree, and hardly ever in all.
"""

from collections.abc import Iterator

import numpy as np

_TREES, _LEAF_SIZE = 8, 512


def nearest(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and cosine similarities of each vector's `count` nearest, in order.

    With too few vectors, there are fewer columns.
    """
    vectors, count = unit(vectors), min(count, len(vectors) - 1)
    rows = np.full((len(vectors), count), -1)
    similarities = np.full(rows.shape, -np.inf, np.float32)
    random = np.random.default_rng(0)
    for _ in range(_TREES if len(vectors) > _LEAF_SIZE else 1):
        for leaf in _leaves(vectors, np.arange(len(vectors)), random):
            among = vectors[leaf] @ vectors[leaf].T
            np.fill_diagonal(among, -np.inf)
            # What an earlier tree has found must not be listed twice.
            places = np.searchsorted(leaf, rows[leaf]).clip(max=len(leaf) - 1)
            known = np.where(leaf[places] == rows[leaf], -np.inf, similarities[leaf])
            scores = np.hstack([known, among])
            others = np.hstack([rows[leaf], np.broadcast_to(leaf, among.shape)])
            best = np.argpartition(-scores, count, axis=1)[:, :count]
            rows[leaf] = np.take_along_axis(others, best, 1)
            similarities[leaf] = np.take_along_axis(scores, best, 1)
    order = np.argsort(-similarities, axis=1, kind="stable")
    return np.take_along_axis(rows, order, 1), np.take_along_axis(similarities, order, 1)


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-9)).astype(np.float32, copy=False)


def _leaves(
    vectors: np.ndarray, members: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    if len(members) <= _LEAF_SIZE:
        yield np.sort(members)
        return
    # The line between two members tends to run along the data's widest spread.
    first, second = vectors[random.choice(members, 2, replace=False)]
    order = np.argpartition(vectors[members] @ (first - second), len(members) // 2)
    for half in np.split(members[order], [len(members) // 2]):
        yield from _leaves(vectors, half, random)
