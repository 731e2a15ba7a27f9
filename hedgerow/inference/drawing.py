"""Draws labels, masks and boxes on pictures."""

import colorsys
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL import ImageDraw, ImageFont

Color = tuple[int, int, int]
_LEAST_SIDE, _LEAST_TEXT = 192, 11


def color(number: int) -> Color:
    """A colour for each class. Steps of the golden angle keep neighbours apart."""
    hue, brightness = (0.58 + 0.381966 * number) % 1, (1.0, 0.75)[number // 8 % 2]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, brightness))
    return red, green, blue


def with_caption(image: Image.Image, text: str) -> Image.Image:
    """Tiny images are enlarged with their pixels kept sharp, so that the caption fits."""
    zoom = math.ceil(_LEAST_SIDE / max(image.size))
    size = image.width * zoom, image.height * zoom
    picture = image.convert("RGB").resize(size, Image.Resampling.NEAREST)
    _tag(picture, (0, 0), text, (255, 255, 255))
    return picture


def with_mask(image: Image.Image, mask: np.ndarray, names: Sequence[str]) -> Image.Image:
    """Tints each class, and names those present. Other values, such as ignored ones, go dark."""
    known = (mask >= 0) & (mask < len(names))
    colors = np.array([*map(color, range(len(names))), (0, 0, 0)], np.uint8)
    tint = Image.fromarray(colors[np.where(known, mask, len(names))])
    picture = Image.blend(image.convert("RGB"), tint, 0.5)
    top = 0.0
    for number in np.flatnonzero(np.bincount(mask[known])).tolist():
        top = _tag(picture, (0, top), names[number], color(number))
    return picture


def with_boxes(
    image: Image.Image, boxes: np.ndarray, numbers: Sequence[int], texts: Sequence[str]
) -> Image.Image:
    """Outlines and tags each box in the colour of its class number."""
    picture = image.convert("RGB")
    # Thinner and smaller among small objects, which the tags would otherwise bury.
    typical = np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1)) if len(boxes) else 0
    size = min(_text_size(picture), max(_LEAST_TEXT, round(typical / 5)))
    width = max(1, round(min(max(picture.size) / 320, size / 5)))
    for box, number in zip(boxes.tolist(), numbers, strict=True):
        _pen(picture).rectangle(box, outline=color(number), width=width)
    # After every outline, so that none strikes a tag through, and with the first box's on top.
    for box, number, text in [*zip(boxes.tolist(), numbers, texts, strict=True)][::-1]:
        # Above the box, where it does not hide a small object.
        _tag(picture, (box[0], max(0, box[1] - size - 3)), text, color(number), size)
    return picture


def sheet(pictures: Sequence[Image.Image], columns: int = 4, gap: int = 4) -> Image.Image:
    """Pictures of one size, in a grid."""
    width, height = (side + gap for side in pictures[0].size)
    rows = math.ceil(len(pictures) / columns)
    page = Image.new("RGB", (columns * width - gap, rows * height - gap), "white")
    for place, picture in enumerate(pictures):
        page.paste(picture, (place % columns * width, place // columns * height))
    return page


def _text_size(picture: Image.Image) -> int:
    return max(_LEAST_TEXT, max(picture.size) // 55)


def _tag(
    picture: Image.Image, corner: Sequence[float], text: str, fill: Color, size: int | None = None
) -> float:
    """Writes `text` on a patch of colour, inside the picture, and returns where the patch ends."""
    size, text = size or _text_size(picture), " ".join(text.split())
    font, pen = _font(size), _pen(picture)
    width = font.getlength(text) + 4
    left, top = max(0, min(corner[0], picture.width - width)), corner[1]
    pen.rectangle([left, top, left + width, top + size + 3], fill)
    pen.text((left + 2, top), text, "black", font)
    return top + size + 4


# Imported late: a program that never draws should not wait for the font library to load.
def _pen(picture: Image.Image) -> "ImageDraw.ImageDraw":
    from PIL import ImageDraw

    return ImageDraw.Draw(picture)


@functools.lru_cache(maxsize=8)
def _font(size: int) -> "ImageFont.FreeTypeFont | ImageFont.ImageFont":
    from PIL import ImageFont

    return ImageFont.load_default(size)
