"""Turns what a program hands to `predict` into an upright image."""

import dataclasses
import io
import logging
import os

import numpy as np
from PIL import ExifTags, Image

from hedgerow.errors import UserError
from hedgerow.inference import images
from hedgerow.inference.resizing import Resizing
from hedgerow.io import storage

logger = logging.getLogger(__name__)

Given = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray


class UnreadableError(UserError):
    """An image that cannot be decoded."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"{self.name} cannot be read: {self.reason}. Give a whole JPEG or PNG image."


def read(given: Given, resizing: Resizing) -> Image.Image:
    """Returns `given` as an upright image in the model's channels, sharing no memory with it."""
    if isinstance(given, np.ndarray):
        given = _picture_of(given)
        if given.mode == "RGB" and resizing.channels == 3:
            return given
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else "the image"
    try:
        image = resizing.load(_Source(given, name))
    except UserError:
        raise
    except images.UNREADABLE as error:
        raise UnreadableError(name, images.reason(error)) from None
    # An orientation that has been applied would turn the picture again wherever it is passed on.
    image.info = {}
    return image


@dataclasses.dataclass(frozen=True)
class _Source:
    given: object
    name: str

    def open(self) -> Image.Image:
        if isinstance(self.given, Image.Image):
            return _upright_copy(self.given)
        if isinstance(self.given, bytes | bytearray | memoryview):
            image = images.open_encoded(io.BytesIO(self.given))
        elif isinstance(self.given, str | os.PathLike):
            image = images.File(str(storage.locate(self.name))).open()
        else:
            raise UserError(
                f"a {type(self.given).__name__} is no image. Give a path, bytes, a PIL image or a "
                "NumPy array, or one list of them."
            )
        # A phone's JPEG often holds a second picture, which nobody would miss.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            logger.warning("%s has several frames, and only the first is used.", self.name)
        return image


def _upright_copy(image: Image.Image) -> Image.Image:
    """Copies a PIL image and applies its EXIF orientation, which even a converted one keeps."""
    if not image.width or not image.height:
        raise ValueError("it has no pixels")
    copy = image.copy()
    if image.format == "TIFF":
        copy.format = image.format  # It decides what a fourth band means.
    turn = images.TURNS.get(copy.getexif().get(ExifTags.Base.Orientation, 1))
    return copy if turn is None else copy.transpose(turn)


def _picture_of(array: np.ndarray) -> Image.Image:
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        cure = "a list of such arrays" if array.ndim == 4 else "[height, width] for grey"
        raise UserError(
            f"an array of shape {list(array.shape)} is no image. Give [height, width, 3] in RGB, "
            f"or {cure}."
        )
    if pixels.dtype != np.uint8 and (pixels.dtype != np.uint16 or pixels.ndim == 3):
        raise UserError(
            f"the array holds {array.dtype}, so the range of its pixels is unknown. Give uint8, "
            "from 0 to 255."
        )
    if pixels.shape[0] * pixels.shape[1] > images.MAX_PIXELS:
        raise UserError(f"the array has over {images.MAX_PIXELS:,} pixels. Give it in parts.")
    return Image.fromarray(pixels)
