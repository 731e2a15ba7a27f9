"""How an image becomes a model's input."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from PIL import Image

from hedgerow.inference import geometry, images
from hedgerow.inference.geometry import Placement

_DESCRIPTIONS = {
    "stretch": "Resize the whole image to the input.",
    "center_crop": "Take the largest centred box of the input's shape, shrink it to crop_fraction "
    "of its sides, and resize that box to the input.",
    "letterbox": "Resize to the largest size that fits the input with its shape kept, put it in "
    "the top left corner, and fill the rest with the padding value.",
}


@dataclasses.dataclass(frozen=True)
class Resizing:
    """How an image is put on a model's input, alike in evaluation, prediction and deployment."""

    method: Literal["stretch", "center_crop", "letterbox"]
    canvas: images.Size
    """The input's width and height."""
    channels: int = 3
    crop_fraction: float = 1.0
    pixel_range: images.PixelRange = images.WHOLE_RANGE
    antialias: bool = True
    """False for a stretch that reads only the four nearest pixels, as MediaPipe's does."""

    def load(self, source: images.Source, least_side: int | None = None) -> Image.Image:
        """Decodes an image, upright, in the model's channels."""
        return images.load(source, self.channels, least_side, self.pixel_range)

    def apply(self, image: Image.Image) -> Image.Image:
        """Resizes a loaded image to the input."""
        if self.method == "letterbox":
            canvas = Image.new(image.mode, self.canvas, (geometry.PADDING,) * len(image.mode))
            canvas.paste(image.resize(self.placement(image.size).scaled, Image.Resampling.BILINEAR))
            return canvas
        if not self.antialias:
            return _sampled(image, self.canvas)
        box = None
        if self.method == "center_crop":
            box = geometry.center_crop(image.size, self.canvas, self.crop_fraction)
        return image.resize(self.canvas, Image.Resampling.BILINEAR, box)

    def placement(self, size: images.Size) -> Placement:
        """Returns where a letterbox or a stretch puts an image of `size`."""
        if self.method == "stretch":
            return Placement(size, self.canvas, self.canvas)
        return Placement.fit(size, self.canvas)

    def as_dict(self) -> dict[str, Any]:
        """Returns the rule in words and numbers, for those who run an export elsewhere."""
        rule: dict[str, Any] = {
            "size": list(self.canvas[::-1]),
            "interpolation": "bilinear, antialiased" if self.antialias else "bilinear",
            "method": self.method,
            "description": _DESCRIPTIONS[self.method],
        }
        if self.method == "center_crop":
            rule["crop_fraction"] = self.crop_fraction
        if self.method == "letterbox":
            rule["padding"] = geometry.PADDING
        if self.pixel_range != images.WHOLE_RANGE:
            rule["pixel_range"] = list(self.pixel_range)
        return rule

    @classmethod
    def from_dict(cls, rule: Mapping[str, Any], channels: int) -> "Resizing":
        """Reads a rule that `as_dict` wrote."""
        if rule["method"] not in _DESCRIPTIONS:
            raise ValueError(f"no way to resize is called {rule['method']!r}")
        height, width = map(int, rule["size"])
        low, high = map(int, rule.get("pixel_range", images.WHOLE_RANGE))
        fraction = float(rule.get("crop_fraction", 1))
        antialias = rule.get("interpolation") != "bilinear"
        return cls(rule["method"], (width, height), channels, fraction, (low, high), antialias)


def _sampled(image: Image.Image, size: images.Size) -> Image.Image:
    """Stretches as MediaPipe does on a CPU: pixel n is read at n times the scale."""
    pixels = np.asarray(image)
    for length in size[::-1]:
        # OpenCV, which MediaPipe uses, has 32 places between two pixels.
        places = np.rint(32 * np.arange(length) * len(pixels) / length) / 32
        first = np.minimum(places.astype(int), len(pixels) - 1)
        second = np.minimum(first + 1, len(pixels) - 1)
        share = (places - first).reshape(-1, *[1] * (pixels.ndim - 1))
        # After the rows, the columns take their turn as the first axis.
        pixels = ((1 - share) * pixels[first] + share * pixels[second]).swapaxes(0, 1)
    return Image.fromarray((pixels + 0.5).astype(np.uint8))
