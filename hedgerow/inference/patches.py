"""One object's pixels, cropped to its box, and COCO's run lengths of the whole image.

Neither direction makes the whole image, so hundreds of small objects in a large photo stay cheap.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from hedgerow.inference import images

# COCO's text has five bits of a number in each character, lowest first. A sixth says that more
# follow. From the fourth run on, the number is the difference from the last run of the same kind.
_BITS, _MORE, _SIGN, _ZERO = 5, 32, 16, ord("0")
_MOST_CHARACTERS = 7


class Patch(NamedTuple):
    """One object's mask, as a small array and its place in the image."""

    inside: np.ndarray
    """`[height, width]`, true on the object."""
    left: int
    top: int

    @classmethod
    def decode(cls, encoded: Mapping[str, Any]) -> Patch:
        """Decodes a mask of COCO's `size` and `counts` into the smallest patch that holds it."""
        ends = np.cumsum(runs_of(encoded["counts"]))
        spans = ends[: len(ends) // 2 * 2].reshape(-1, 2)
        spans = spans[spans[:, 0] < spans[:, 1]] - (0, 1)
        if not len(spans):
            return cls(np.zeros((0, 0), bool), 0, 0)
        x, y = np.divmod(spans, encoded["size"][0])
        wraps = (x[:, 0] != x[:, 1]).any()
        top, bottom = (0, encoded["size"][0]) if wraps else (int(y.min()), int(y.max()) + 1)
        left, width, height = int(x[0, 0]), int(x[-1, 1] - x[0, 0]) + 1, bottom - top
        edges = (x - left) * height + y - top + (0, 1)
        runs = np.diff(np.concatenate([[0], edges.ravel(), [width * height]]))
        return PackedPatch(runs, width, height, left, top).unpacked()

    def packed(self) -> PackedPatch:
        height, width = self.inside.shape
        edges = np.flatnonzero(np.diff(self.inside.T.ravel(), prepend=False))
        runs = np.diff(np.concatenate([[0], edges, [width * height]])).astype(np.int32)
        return PackedPatch(runs, width, height, self.left, self.top)

    def encoded(self, size: images.Size) -> dict[str, Any]:
        """Encodes the patch as COCO's run lengths of an image of `size`."""
        (inside, left, top), (width, height) = self.clipped(size), size
        x, y = np.nonzero(np.diff(inside.T, prepend=False, append=False))
        # An edge that comes twice is where a run goes on into the next column.
        edges, counts = np.unique((x + left) * height + y + top, return_counts=True)
        edges = edges[(counts == 1) & (edges < width * height)]
        runs = np.diff(np.concatenate([[0], edges, [width * height]]))
        return {"size": [height, width], "counts": _text_of(runs)}

    @property
    def window(self) -> tuple[slice, slice]:
        """The slices of its rows and columns in the image."""
        height, width = self.inside.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    def whole(self, size: images.Size) -> np.ndarray:
        """Returns the mask over a whole image of `size`, as `[height, width]`."""
        part, whole = self.clipped(size), np.zeros(size[::-1], bool)
        whole[part.window] = part.inside
        return whole

    def clipped(self, size: images.Size) -> Patch:
        """Returns the part that lies in an image of `size`."""
        left, top = max(self.left, 0), max(self.top, 0)
        inside = self.inside[top - self.top :, left - self.left :]
        return Patch(inside[: max(size[1] - top, 0), : max(size[0] - left, 0)], left, top)

    def moved(self, x: int, y: int) -> Patch:
        return Patch(self.inside, self.left + x, self.top + y)

    def joined(self, other: Patch) -> Patch:
        """Returns the union of two patches."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        parts = self.moved(-left, -top), other.moved(-left, -top)
        height, width = np.max([[side.stop for side in part.window] for part in parts], axis=0)
        return Patch(parts[0].whole((width, height)) | parts[1].whole((width, height)), left, top)

    def upright(self, stored: images.Size, turn: int) -> Patch:
        """Applies the EXIF orientation `turn` of an image whose stored size is `stored`."""
        if turn == 1 or not self.inside.size:
            return self
        height, width = self.inside.shape
        corners = np.array([(self.left, self.top), (self.left + width, self.top + height)])
        left, top = images.upright_points(corners, stored, turn).min(axis=0).tolist()
        inside = Image.fromarray(self.inside).transpose(images.TURNS[turn])
        return Patch(np.asarray(inside.convert("L")) > 0, left, top)


class PackedPatch(NamedTuple):
    """A patch as run lengths, whose memory grows with its outline and not with its area."""

    runs: np.ndarray
    width: int
    height: int
    left: int
    top: int

    def unpacked(self) -> Patch:
        inside = np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs)
        return Patch(inside.reshape(self.width, self.height).T, self.left, self.top)


def runs_of(text: str | bytes) -> np.ndarray:
    """Parses COCO's text into run lengths. They go down the columns, and start outside."""
    written = text.encode() if isinstance(text, str) else text
    codes = np.frombuffer(written, np.uint8).astype(np.int64) - _ZERO
    if not len(codes) or codes.min() < 0 or codes.max() >= 2 * _MORE or codes[-1] & _MORE:
        raise ValueError("the text is not COCO's run lengths")
    lasts = np.flatnonzero(codes < _MORE)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    shifts = _BITS * (np.arange(len(codes)) - np.repeat(firsts, lasts - firsts + 1))
    runs = np.add.reduceat(codes % _MORE << shifts, firsts)
    runs -= (codes[lasts] & _SIGN) << shifts[lasts] + 1
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def _text_of(runs: np.ndarray) -> str:
    numbers = np.concatenate([runs[:3], runs[3:] - runs[1:-2]]).astype(np.int64)
    left = numbers[:, None] >> _BITS * np.arange(_MOST_CHARACTERS)
    has_more = (left < -_SIGN) | (left >= _SIGN)
    is_written = np.ones_like(has_more)
    is_written[:, 1:] = has_more[:, :-1]
    codes = left % _MORE + _MORE * has_more + _ZERO
    return codes[is_written].astype(np.uint8).tobytes().decode()
