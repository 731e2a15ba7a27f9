"""Draws labels, masks, boxes and keypoints on pictures."""

import collections
import colorsys
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from hedgerow.inference import fonts
from hedgerow.inference.patches import Patch

if TYPE_CHECKING:
    from PIL import ImageDraw

Color = tuple[int, int, int]
_LEAST_SIDE, _LEAST_TEXT = 192, 11
# Tags would bury more masks than these, or smaller ones.
_MOST_TAGS, _LEAST_TAGGED_SIDE = 20, 48
_MOST_POINT_NAMES = 8
_TINT = 0.35
_SHOWN_POINT, _SURE_POINT = 0.5, 0.75


def color(number: int) -> Color:
    """Returns the colour of a class id. Steps of the golden angle keep neighbours apart."""
    hue, brightness = (0.58 + 0.381966 * number) % 1, (1.0, 0.75)[number // 8 % 2]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, brightness))
    return red, green, blue


def with_caption(image: Image.Image, text: str) -> Image.Image:
    """Writes `text` in the top left corner. A tiny image is enlarged so that it fits."""
    zoom = math.ceil(_LEAST_SIDE / max(image.size))
    size = image.width * zoom, image.height * zoom
    picture = image.convert("RGB").resize(size, Image.Resampling.NEAREST)
    tag(picture, (0, 0), text, (255, 255, 255))
    return picture


def with_mask(image: Image.Image, mask: np.ndarray, names: Sequence[str]) -> Image.Image:
    """Tints each class, and names those present. Other values, such as ignored ones, go dark."""
    known = (mask >= 0) & (mask < len(names))
    colors = np.array([*map(color, range(len(names))), (0, 0, 0)], np.uint8)
    tint = Image.fromarray(colors[np.where(known, mask, len(names))])
    picture = Image.blend(image.convert("RGB"), tint, 0.5)
    present = np.flatnonzero(np.bincount(mask[known])).tolist()
    _legend(picture, [(fonts.legible(names[number], number), number) for number in present])
    return picture


def with_boxes(
    image: Image.Image, boxes: np.ndarray, numbers: Sequence[int], texts: Sequence[str]
) -> Image.Image:
    """Outlines and tags each box in the colour of its class number."""
    picture = image.convert("RGB")
    width = _scale(picture, boxes)[1]
    for box, number in zip(boxes.tolist(), numbers, strict=True):
        _pen(picture).rectangle(box, outline=color(number), width=width)
    # After every outline, so that none strikes a tag through.
    _tag_objects(picture, boxes, numbers, texts)
    return picture


def with_object_masks(
    image: Image.Image,
    masks: Sequence[Patch],
    boxes: np.ndarray,
    numbers: Sequence[int],
    texts: Sequence[str],
    names: Sequence[str],
) -> Image.Image:
    """Tints and outlines each mask. Many or small ones get a count for each class, and no tags."""
    pixels, width = np.array(image.convert("RGB")), _scale(image, boxes)[1]
    for mask, number in zip(masks[::-1], numbers[::-1], strict=True):
        part = mask.clipped(image.size)
        seen, core = pixels[part.window], _eroded(part.inside, width)
        seen[core] = (1 - _TINT) * seen[core] + _TINT * np.array(color(number))
        seen[part.inside & ~core] = color(number)
    picture = Image.fromarray(pixels)
    if len(masks) <= _MOST_TAGS and _typical_side(boxes) >= _LEAST_TAGGED_SIDE:
        _tag_objects(picture, boxes, numbers, texts)
    else:
        counts = sorted(collections.Counter(numbers).items())
        _legend(picture, [(f"{fonts.legible(names[n], n)}: {count}", n) for n, count in counts])
    return picture


def with_keypoints(
    image: Image.Image,
    keypoints: np.ndarray,
    boxes: np.ndarray,
    links: Sequence[tuple[int, int]],
    names: Sequence[str],
) -> Image.Image:
    """Draws each point as a dot, or as a ring if it is unsure, and joins those in `links`."""
    picture, width = image.convert("RGB"), _scale(image, boxes)[1]
    pen, radius = _pen(picture), 2 + width
    for points in keypoints[::-1].tolist():
        shown = {n: (x, y) for n, (x, y, score) in enumerate(points) if score >= _SHOWN_POINT}
        for first, second in links:
            if first in shown and second in shown:
                pen.line([shown[first], shown[second]], "white", width)
        for number, (x, y) in shown.items():
            around, own = (x - radius, y - radius, x + radius, y + radius), color(number + 1)
            is_sure = points[number][2] >= _SURE_POINT
            pen.ellipse(around, own if is_sure else None, "black" if is_sure else own)
    if len(keypoints) and len(names) <= _MOST_POINT_NAMES:
        _legend(picture, [(fonts.legible(name, n), n + 1) for n, name in enumerate(names)])
    return picture


def sheet(pictures: Sequence[Image.Image], columns: int = 4, gap: int = 4) -> Image.Image:
    """Lays out pictures of one size in a grid."""
    width, height = (side + gap for side in pictures[0].size)
    rows = math.ceil(len(pictures) / columns)
    page = Image.new("RGB", (columns * width - gap, rows * height - gap), "white")
    for place, picture in enumerate(pictures):
        page.paste(picture, (place % columns * width, place // columns * height))
    return page


def _scale(picture: Image.Image, boxes: np.ndarray) -> tuple[int, int]:
    """Returns the size of text and the width of lines, which are less among small objects."""
    size = min(_text_size(picture), max(_LEAST_TEXT, round(_typical_side(boxes) / 5)))
    return size, max(1, round(min(max(picture.size) / 320, size / 5)))


def _typical_side(boxes: np.ndarray) -> float:
    return float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))) if len(boxes) else 0


def _eroded(inside: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        wide = np.pad(inside, 1)
        inside = inside & wide[:-2, 1:-1] & wide[2:, 1:-1] & wide[1:-1, :-2] & wide[1:-1, 2:]
    return inside


def _tag_objects(
    picture: Image.Image, boxes: np.ndarray, numbers: Sequence[int], texts: Sequence[str]
) -> None:
    """Writes each text above its box, with the first box's on top of the others."""
    size = _scale(picture, boxes)[0]
    for box, number, text in [*zip(boxes.tolist(), numbers, texts, strict=True)][::-1]:
        tag(picture, (box[0], max(0, box[1] - size - 3)), text, color(number), size)


def _legend(picture: Image.Image, lines: Sequence[tuple[str, int]]) -> None:
    """Writes each text in the colour of its number, down from the top left corner."""
    top = 0.0
    for text, number in lines:
        top = tag(picture, (0, top), text, color(number))


def _text_size(picture: Image.Image) -> int:
    return max(_LEAST_TEXT, max(picture.size) // 55)


def tag(
    picture: Image.Image, corner: Sequence[float], text: str, fill: Color, size: int | None = None
) -> float:
    """Writes `text` on a patch of colour, inside the picture, and returns where the patch ends."""
    size, pen = size or _text_size(picture), _pen(picture)
    runs = fonts.runs(text, size)
    width = sum(font.getlength(part) for part, font in runs) + 4
    left, top = max(0, min(corner[0], picture.width - width)), corner[1]
    pen.rectangle([left, top, left + width, top + size + 3], fill)
    for part, font in runs:
        pen.text((left + 2, top + size), part, "black", font, anchor="ls")
        left += font.getlength(part)
    return top + size + 4


# Imported late: a program that never draws should not wait for the font library to load.
def _pen(picture: Image.Image) -> "ImageDraw.ImageDraw":
    from PIL import ImageDraw

    return ImageDraw.Draw(picture)
