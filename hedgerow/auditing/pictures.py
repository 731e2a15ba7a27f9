"""The pictures that show a finding."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from hedgerow.auditing.findings import Item
from hedgerow.inference import drawing
from hedgerow.inference.patches import Patch

_LEAST_SIDE, _MOST_SIDE = 320, 640
"""A page shows a picture small, and opens it large."""
_RED = 1
"""The class id that `drawing` gives that colour."""
_CONTEXT = 3
"""How many times its own side is shown of a box's surroundings."""


def whole(*items: Item) -> list[Image.Image]:
    """Returns each item's image at the page's size."""
    return [_fitted(item.load(_MOST_SIDE)) for item in items]


def around_box(item: Item, box: np.ndarray) -> list[Image.Image]:
    """Draws the box in red, among the image's labelled boxes in white."""
    window, corner = _window(item, box)
    picture = _fitted(window)
    assert item.record.objects is not None
    every = np.vstack([item.record.objects.boxes, box]) - np.tile(corner, 2)
    *others, own = (every * picture.width / window.width).tolist()
    pen = ImageDraw.Draw(picture)
    for other in others:
        pen.rectangle(other, outline="white")
    pen.rectangle(own, outline="red", width=3)
    return [picture]


def with_numbered_boxes(item: Item, boxes: Mapping[int, Sequence[float]]) -> Image.Image:
    """Draws the whole image, with each of `boxes` in red and tagged with its key."""
    (picture,) = whole(item)
    corners = np.array(list(boxes.values())) * picture.width / item.record.size[0]
    return drawing.with_boxes(picture, corners, [_RED] * len(boxes), list(map(str, boxes)))


def with_patches(item: Item, box: np.ndarray, patches: Sequence[Patch]) -> list[Image.Image]:
    """Draws the box's surroundings once for each of `patches`, which is tinted red."""
    window, (x, y) = _window(item, box)
    tinted = Image.blend(window, Image.new("RGB", window.size, "red"), 0.5)
    masks = (patch.moved(-x, -y).whole(window.size) for patch in patches)
    return [_fitted(Image.composite(tinted, window, Image.fromarray(mask))) for mask in masks]


def with_masks(item: Item, masks: Sequence[np.ndarray], names: Sequence[str]) -> list[Image.Image]:
    """Draws the image once with each mask of class ids."""
    (image,) = whole(item)
    small = (
        Image.fromarray(mask.astype(np.int32)).resize(image.size, Image.Resampling.NEAREST)
        for mask in masks
    )
    return [drawing.with_mask(image, np.asarray(mask), names) for mask in small]


def _window(item: Item, box: np.ndarray) -> tuple[Image.Image, np.ndarray]:
    """Crops the box's surroundings, and returns them with their top left corner."""
    size = np.array(item.record.size)
    sides = np.minimum(max(_CONTEXT * (box[2:] - box[:2]).max(), 64), size)
    corner = ((box[:2] + box[2:] - sides) / 2).clip(0, size - sides).astype(int)
    return item.load().crop((*corner.tolist(), *(corner + sides).tolist())), corner


def _fitted(image: Image.Image) -> Image.Image:
    side = max(image.size)
    scale = min(max(side, _LEAST_SIDE), _MOST_SIDE) / side
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
