"""Chooses a varied set of images that a model is unsure of."""

import numpy as np

# What an image is worth for each one of its video or burst that has been chosen already.
_SAME_GROUP = 0.5


def choose(doubts: np.ndarray, groups: np.ndarray, alike: np.ndarray, count: int) -> list[int]:
    """Returns up to `count` rows, the most useful first.

    Each adds most to the sum, over the classes, of the root of their chosen doubt. The root makes
    a class count for less the more of it has been chosen, so that the choice covers them all.

    Args:
        doubts: `[images, classes]`.
        groups: Each image's group, such as its video.
        alike: The pairs of rows that are near copies. No two of those are chosen.
        count: How many to choose.
    """
    chosen: list[int] = []
    covered, worth = np.zeros(doubts.shape[1]), np.ones(len(doubts))
    is_free = np.ones(len(doubts), bool)
    while len(chosen) < count and is_free.any():
        gains = worth * (np.sqrt(covered + doubts) - np.sqrt(covered)).sum(axis=1)
        chosen.append(row := int(np.where(is_free, gains, -1).argmax()))
        covered += doubts[row]
        worth[groups == groups[row]] *= _SAME_GROUP
        is_free[row] = is_free[alike[(alike == row).any(axis=1)]] = False
    return chosen
