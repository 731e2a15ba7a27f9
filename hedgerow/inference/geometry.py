"""Where an image lands on the model's input."""

# Left unevaluated, the annotations do not load `np.random`, which would slow a prediction's start.
from __future__ import annotations

import dataclasses
import math

import numpy as np
from PIL import Image, ImageOps

from hedgerow.inference.images import Size

PADDING = 114
"""The grey around an image that does not fill the input."""

Box = tuple[float, float, float, float]


def center_crop(size: Size, target: Size, fraction: float) -> Box:
    """Returns the largest centred box in the shape of `target`, with its sides times `fraction`."""
    scale = fraction * min(size[0] / target[0], size[1] / target[1])
    width, height = min(target[0] * scale, size[0]), min(target[1] * scale, size[1])
    left, top = (size[0] - width) / 2, (size[1] - height) / 2
    return left, top, left + width, top + height


def random_crop(size: Size, target: Size, areas: list[float], random: np.random.Generator) -> Box:
    """Returns a random box with a share of the image in `areas`, and about `target`'s shape."""
    share = random.uniform(areas[0], areas[1])
    ratio = target[0] / target[1] * math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
    area = share * size[0] * size[1]
    width, height = min(math.sqrt(area * ratio), size[0]), min(math.sqrt(area / ratio), size[1])
    left, top = random.uniform(0, size[0] - width), random.uniform(0, size[1] - height)
    return left, top, min(left + width, size[0]), min(top + height, size[1])


@dataclasses.dataclass(frozen=True)
class Placement:
    """An image of size `original`, resized to `scaled` and put at `offset` on a `canvas`."""

    original: Size
    scaled: Size
    canvas: Size
    offset: tuple[int, int] = (0, 0)
    mirror: bool = False
    upside_down: bool = False
    turns: int = 0
    """Quarter turns of the whole canvas, anticlockwise. They come last."""

    @classmethod
    def fit(cls, original: Size, canvas: Size, scale: float = 1.0) -> Placement:
        """Scales an image to fit the canvas, and by `scale`, and puts it in the top left corner."""
        scale *= min(canvas[0] / original[0], canvas[1] / original[1])
        scaled = max(1, round(original[0] * scale)), max(1, round(original[1] * scale))
        return cls(original, scaled, canvas)

    def jittered(
        self,
        random: np.random.Generator,
        mirror: bool,
        upside_down: bool,
        focus: np.ndarray | None = None,
    ) -> Placement:
        """Returns a copy at a random offset, flipped half the time in each way that is allowed.

        The canvas shows as much of the box `focus`, in the original's pixels, as it can hold.
        """
        slack = np.subtract(self.canvas, self.scaled)
        ends = np.array([slack.clip(max=0), slack.clip(min=0)])
        if focus is not None:
            start, end = (focus * self._scale).round().astype(int).reshape(2, 2)
            ends = np.sort([-start, self.canvas - end], axis=0).clip(*ends)
        left, top = random.integers(ends[0], ends[1], endpoint=True).tolist()
        flips = (random.random(2) < 0.5).tolist()
        return dataclasses.replace(
            self,
            offset=(left, top),
            mirror=mirror and flips[0],
            upside_down=upside_down and flips[1],
        )

    @property
    def turned_canvas(self) -> Size:
        return self.canvas[::-1] if self.turns % 2 else self.canvas

    def place_image(self, image: Image.Image) -> Image.Image:
        """Puts `image` on the canvas. It may have been decoded smaller than `original`."""
        return self._place(image, Image.Resampling.BILINEAR, (PADDING,) * len(image.mode))

    def place_mask(self, mask: np.ndarray, padding: int) -> np.ndarray:
        """Puts a mask of class ids on the canvas, by nearest pixels, so that no ids are blended."""
        image = Image.fromarray(mask.astype(np.int32))
        return np.asarray(self._place(image, Image.Resampling.NEAREST, padding))

    def place_points(self, points: np.ndarray) -> np.ndarray:
        """Maps `[..., 2]` of x and y from the original to the canvas. They may land off it."""
        placed = self._flipped(points * self._scale[:2] + self.offset)
        return _turned(placed, self.canvas, self.turns)

    def place_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Maps boxes from the original to the canvas. They may stick out."""
        return np.sort(self.place_points(boxes.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)

    def restore_points(self, points: np.ndarray) -> np.ndarray:
        """Maps points from the canvas back to the original."""
        flipped = self._flipped(_turned(points, self.turned_canvas, -self.turns))
        return (flipped - self.offset) / self._scale[:2]

    def restore_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Maps boxes back to the original, and clips them. It ignores any offset, flip or turn."""
        return (boxes / self._scale).clip(0, np.tile(self.original, 2))

    def restore_mask(self, mask: np.ndarray) -> np.ndarray:
        """Maps a mask back to the original's size. It ignores any offset, flip or turn."""
        visible = Image.fromarray(mask[: self.scaled[1], : self.scaled[0]].astype(np.int32))
        return np.asarray(visible.resize(self.original, Image.Resampling.NEAREST))

    @property
    def _scale(self) -> np.ndarray:
        return np.tile(np.divide(self.scaled, self.original), 2)

    def _flipped(self, points: np.ndarray) -> np.ndarray:
        return np.where((self.mirror, self.upside_down), self.canvas - points, points)

    def _place(
        self, image: Image.Image, resample: Image.Resampling, padding: int | tuple[int, ...]
    ) -> Image.Image:
        # Only the part that lands on the canvas is resized.
        start = np.maximum(self.offset, 0)
        end = np.minimum(np.add(self.offset, self.scaled), self.canvas)
        corners = (np.array([start, end]) - self.offset) * image.size / self.scaled
        visible = image.resize((end - start).tolist(), resample, tuple(corners.ravel().tolist()))
        canvas = Image.new(image.mode, self.canvas, padding)
        canvas.paste(visible, tuple(start.tolist()))
        canvas = ImageOps.mirror(canvas) if self.mirror else canvas
        canvas = ImageOps.flip(canvas) if self.upside_down else canvas
        return canvas.rotate(90 * self.turns, expand=True) if self.turns else canvas


def _turned(points: np.ndarray, size: Size, quarters: int) -> np.ndarray:
    """Maps the points of a picture of `size` through anticlockwise quarter turns."""
    for _ in range(quarters % 4):
        points, size = np.stack([points[..., 1], size[0] - points[..., 0]], axis=-1), size[::-1]
    return points
