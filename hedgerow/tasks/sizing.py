"""Chooses an input size and a length that suit the data and a CPU's patience."""

import math

import numpy as np

from hedgerow.data.records import Dataset


def typical_size(dataset: Dataset) -> tuple[float, float]:
    """The width and height of an image of median area and median shape."""
    sizes = np.array([record.size for record in dataset.records], float)
    area, ratio = np.median(sizes.prod(axis=1)), np.median(sizes[:, 0] / sizes[:, 1])
    return math.sqrt(area * ratio), math.sqrt(area / ratio)


def input_size(width: float, height: float, area: float) -> list[int]:
    """That shape at about that area, in multiples of 32, the stride of most backbones."""
    scale = math.sqrt(area / (width * height))
    return [*(32 * max(2, round(side * scale / 32)) for side in (height, width)), 3]


def epochs(examples: int, size: list[int], pixel_budget: float, least: int, most: int) -> float:
    """As many passes as show the model `pixel_budget` pixels, within bounds."""
    return float(np.clip(round(pixel_budget / (examples * size[0] * size[1])), least, most))
