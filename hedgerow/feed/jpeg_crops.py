"""Decodes a JPEG no finer than one crop of it needs.

Decoding and resizing are one native call each, so they run outside Python's lock. TensorFlow can
skip what lies beside the crop, but calling it from Python costs more than that saves.
"""

import cv2
import numpy as np
from PIL import Image

from hedgerow.data.records import Record
from hedgerow.inference import images
from hedgerow.inference.geometry import Box

_JPEG = b"\xff\xd8\xff"
# What the format can shrink by as it decodes.
_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    1: 0,
}


def resized(record: Record, box: Box, canvas: images.Size, channels: int) -> np.ndarray | None:
    """`box` of the upright image, at the size `canvas`. None for other formats, or for damage."""
    try:
        encoded = record.image.encoded() if hasattr(record.image, "encoded") else b""
    except OSError:
        return None
    if not encoded.startswith(_JPEG):
        return None
    wanted = images.turned(canvas, record.turn)
    if (pixels := _decoded(encoded, _as_stored(box, record), wanted, channels)) is None:
        return None
    is_fine = pixels.shape[0] > 2 * wanted[1] or pixels.shape[1] > 2 * wanted[0]
    pixels = cv2.resize(
        pixels, wanted, interpolation=cv2.INTER_AREA if is_fine else cv2.INTER_LINEAR
    )
    if record.turn == 1:
        return np.atleast_3d(pixels)
    return images.pixels(Image.fromarray(pixels).transpose(images.TURNS[record.turn]))


def _as_stored(box: Box, record: Record) -> Box:
    if record.turn == 1:
        return box
    # The two quarter turns undo each other, and every other orientation undoes itself.
    back = {6: 8, 8: 6}.get(record.turn, record.turn)
    corners = images.upright_points(np.reshape(box, (2, 2)), record.size, back)
    (left, top), (right, bottom) = np.sort(corners, axis=0).tolist()
    return left, top, right, bottom


def _decoded(encoded: bytes, box: Box, wanted: images.Size, channels: int) -> np.ndarray | None:
    spare = min((box[2] - box[0]) / wanted[0], (box[3] - box[1]) / wanted[1])
    ratio = next(each for each in _REDUCTIONS if each <= max(spare, 1))
    colours = cv2.IMREAD_COLOR_RGB if channels == 3 else cv2.IMREAD_GRAYSCALE
    flags = _REDUCTIONS[ratio] | colours | cv2.IMREAD_IGNORE_ORIENTATION
    whole = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    if whole is None:
        return None
    left, top, right, bottom = (round(each / ratio) for each in box)
    # The crop of a tiny image may round to nothing.
    return whole[top:bottom, left:right] if top < bottom and left < right else None
