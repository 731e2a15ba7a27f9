"""Draws images that are nobody's, for an export to hold as its samples."""

import numpy as np
from PIL import Image, ImageDraw

from hedgerow.inference import images

_SHAPES = 5
_GRAIN = 12


def draw(count: int, size: images.Size, channels: int) -> np.ndarray:
    """Returns `[count, height, width, channels]` pixels of coloured shapes on a grainy ground.

    Unlike noise, shapes make a detector report some boxes, and show swapped axes or colours.
    """
    random = np.random.default_rng(0)
    mode = "RGB" if channels == 3 else "L"
    return np.stack([images.pixels(_picture(size, random).convert(mode)) for _ in range(count)])


def _picture(size: images.Size, random: np.random.Generator) -> Image.Image:
    ground = random.integers(80, 170, 3) + random.integers(-_GRAIN, _GRAIN, (*size[::-1], 3))
    picture = Image.fromarray(ground.astype(np.uint8))
    pen = ImageDraw.Draw(picture)
    for number in range(_SHAPES):
        centre, reach = random.uniform(0.15, 0.85, 2), random.uniform(0.05, 0.25, 2)
        box = (np.array([centre - reach, centre + reach]) * size).ravel().tolist()
        shape = pen.ellipse if number % 2 else pen.rectangle
        shape(box, tuple(random.integers(256, size=3).tolist()))
    return picture
