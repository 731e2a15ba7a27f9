"""Objects' outlines, as polygons or run lengths. They become pixels only when that is needed."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from hotcoco import mask as coco_mask
from PIL import Image, ImageDraw

from hedgerow.data import digests
from hedgerow.data.records import Outline
from hedgerow.errors import UserError
from hedgerow.inference import images, patches
from hedgerow.inference.patches import Patch

Corners = tuple[float, float, float, float]
"""x0, y0, x1, y1."""

_ELLIPSE_POINTS = 64
_LINE_WIDTH = 10
_MAX_IMAGE_SIDES = 10
_MERGED_AT_A_TIME = 32

MAX_LENGTH = 1_000_000
"""Of one object's polygons in pixels, or of its run lengths. Each takes 200 bytes to draw."""
MAX_LENGTH_IN_AN_IMAGE = 20 * MAX_LENGTH


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Polygons:
    rings: tuple[np.ndarray, ...]
    """Each is `[points, 2]`: x and y."""
    relative: bool = False
    """Whether the points are shares of the image's sides."""

    def corners(self) -> Corners:
        points = np.concatenate(self.rings)
        return (*points.min(axis=0), *points.max(axis=0))

    def check(self, size: images.Size) -> None:
        if max(np.abs(ring).max() for ring in self._in(size)) > _MAX_IMAGE_SIDES * max(size):
            raise ValueError("a polygon lies far outside the image")

    def patch(self, size: images.Size) -> Patch:
        rings = [ring.ravel().tolist() for ring in self._in(size)]
        return _union(coco_mask.frPyObjects(rings, *size[::-1]))

    def length(self, size: images.Size) -> float:
        """Returns how many pixels the edges pass through, in the image or outside it."""
        # A point that lies further out is `check`'s to report.
        far = _MAX_IMAGE_SIDES * max(size)
        rings = (ring.clip(-far, far) for ring in self._in(size))
        steps = (np.abs(ring - np.roll(ring, 1, axis=0)).max(axis=1) for ring in rings)
        return sum(float(np.maximum(each, 1).sum()) for each in steps)

    def as_bytes(self, size: images.Size) -> bytes:
        return b" ".join(digests.in_steps(ring).tobytes() for ring in self._in(size))

    def _in(self, size: images.Size) -> list[np.ndarray]:
        return [ring * size if self.relative else ring for ring in self.rings]


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class RunLengths:
    """COCO's compressed mask: of the whole image, or of a patch whose corner is `origin`."""

    encoded: dict[str, Any]
    origin: tuple[int, int] | None = None

    def corners(self) -> Corners:
        x, y, width, height = coco_mask.toBbox(self.encoded)
        x, y = np.add((x, y), self.origin or 0)
        return x, y, x + width, y + height

    def check(self, size: images.Size) -> None:
        height, width = self.encoded["size"]
        if self.origin is None and (width, height) != size:
            raise ValueError(f"a mask is {width}x{height}, and the image {size[0]}x{size[1]}")

    def patch(self, size: images.Size) -> Patch:
        return Patch.decode(self.encoded).moved(*self.origin or (0, 0)).clipped(size)

    def as_bytes(self, size: images.Size) -> bytes:
        runs = self.encoded["counts"]
        return b"%d %d " % (self.origin or (0, 0)) + (runs.encode() if type(runs) is str else runs)


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Pieces:
    """The visible parts of one object."""

    parts: tuple[Outline, ...]

    def corners(self) -> Corners:
        return enclosing([part.corners() for part in self.parts])

    def check(self, size: images.Size) -> None:
        for part in self.parts:
            part.check(size)

    def patch(self, size: images.Size) -> Patch:
        return _union([part.patch(size).encoded(size) for part in self.parts])

    def as_bytes(self, size: images.Size) -> bytes:
        return b" ".join(part.as_bytes(size) for part in self.parts)


def check_lengths(found: Iterable[Outline | None], size: images.Size, place: str) -> None:
    """Refuses one image's outlines if drawing them would take too much memory or time."""
    lengths = [_length(outline, size) for outline in found]
    for what, length, limit in (
        ("an outline", max(lengths, default=0), MAX_LENGTH),
        ("outlines", sum(lengths), MAX_LENGTH_IN_AN_IMAGE),
    ):
        if length > limit:
            raise UserError(
                f"{place} has {what} of {length:,.0f} pixels in length, over the limit of "
                f"{limit:,}. Check that the points are in order, or tile the image."
            )


def enclosing(boxes: Sequence[Sequence[float]]) -> Corners:
    corners = np.array(boxes)
    return (*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))


def centred(x: float, y: float, width: float, height: float) -> Corners:
    """Returns the corners of a box that is given by its centre and its sides."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def polygons(rings: Sequence[Any], place: str, relative: bool = False) -> Polygons:
    """Builds an outline from rings, each a list of points or a flat list of x and y."""
    try:
        found = tuple(np.array(ring, float).reshape(-1, 2) for ring in rings)
    except (TypeError, ValueError):
        found = ()
    # Tools leave slivers of one or two points beside an object's real polygon.
    kept = tuple(ring for ring in found if len(ring) >= 3)
    if not kept or not all(np.isfinite(ring).all() for ring in kept):
        raise UserError(f"{place}: a polygon needs three or more points of x and y. Mend it.")
    return Polygons(kept, relative)


def rectangle(corners: Sequence[float], degrees: float = 0) -> Polygons:
    """Builds the polygon of a box, turned clockwise about its centre."""
    return _fitted(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), corners, degrees)


def of_box(corners: Sequence[float], relative: bool) -> Polygons:
    """Builds a stand-in outline for an object that has only a box."""
    return Polygons(rectangle(corners).rings, relative)


def ellipse(corners: Sequence[float], degrees: float = 0) -> Polygons:
    """Builds the ellipse that fills `corners`, turned clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    return _fitted(np.stack([np.cos(angles), np.sin(angles)], axis=1), corners, degrees)


def line(points: Sequence[Sequence[float]], place: str) -> RunLengths:
    """Draws a line through `points` as LabelMe does: 10 pixels wide, with round joints."""
    if len(points) < 2:
        raise UserError(f"{place}: a line needs two or more points. Mend it.")
    left, top = (max(math.floor(low) - _LINE_WIDTH, 0) for low in np.min(points, axis=0))
    moved = [(x - left, y - top) for x, y in points]
    width, height = (math.ceil(high) + _LINE_WIDTH for high in np.abs(moved).max(axis=0))
    _check_area(width, height, place)
    canvas = Image.new("L", (width, height))
    ImageDraw.Draw(canvas).line(moved, 1, _LINE_WIDTH, "curve")
    return from_patch(np.asarray(canvas), (left, top))


def from_coco(segmentation: Any, place: str) -> Outline | None:
    """Parses COCO's `segmentation`, as polygons or run lengths. Returns None if it is empty."""
    if not isinstance(segmentation, dict):
        is_nested = isinstance(segmentation, list) and list in map(type, segmentation)
        rings = segmentation if is_nested else [segmentation]
        return polygons(rings, place) if any(rings) else None
    try:
        (height, width), counts = _whole(segmentation["size"]), segmentation["counts"]
        if len(counts) > MAX_LENGTH:
            raise UserError(
                f"{place}: `counts` is {len(counts):,} long, over the limit of {MAX_LENGTH:,}. "
                "Clear the mask of specks, or tile the image."
            )
        counts = _whole(counts) if isinstance(counts, list) else counts
        _check_area(width, height, place)
        # Where the runs end early, pycocotools gives whatever was in memory.
        runs = counts if isinstance(counts, list) else patches.runs_of(counts).tolist()
        if sum(runs) != width * height or min(runs) < 0:
            raise ValueError
        encoded = {"size": [height, width], "counts": counts}
        if isinstance(counts, list):
            encoded = coco_mask.frPyObjects(encoded, height, width)
        coco_mask.area(encoded)
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UserError(f"{place}: the run lengths do not fit their `size`. Mend them.") from None
    return RunLengths(encoded)


def _whole(numbers: Sequence[Any]) -> list[int]:
    """Converts whole numbers to ints, since a data frame writes 24.0 for 24."""
    if not all(float(number).is_integer() for number in numbers):
        raise ValueError
    return [int(float(number)) for number in numbers]


def from_rows(
    counts: Sequence[int], size: images.Size, origin: tuple[int, int], place: str
) -> RunLengths:
    """Parses CVAT's run lengths, which go along a patch's rows and start outside the object."""
    _check_area(*size, place)
    if min(counts) < 0 or sum(counts) != math.prod(size):
        raise UserError(f"{place}: the run lengths do not fill {size[0]}x{size[1]}. Mend them.")
    inside = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
    return from_patch(inside.reshape(size[::-1]), origin)


def from_patch(inside: np.ndarray, origin: tuple[int, int] | None) -> RunLengths:
    """Encodes a boolean patch that lies at `origin`, or with None the whole image's mask."""
    return RunLengths(coco_mask.encode(np.asfortranarray(inside, np.uint8)), origin)


def _length(outline: Outline | None, size: images.Size) -> float:
    if isinstance(outline, Pieces):
        return sum(_length(part, size) for part in outline.parts)
    return outline.length(size) if isinstance(outline, Polygons) else 0


def _union(encoded: Any) -> Patch:
    # In rounds, since one merge takes time in proportion to the square of the count.
    while len(encoded) > 1:
        starts = range(0, len(encoded), _MERGED_AT_A_TIME)
        encoded = [coco_mask.merge(encoded[at : at + _MERGED_AT_A_TIME]) for at in starts]
    return Patch.decode(encoded[0])


def _fitted(points: np.ndarray, corners: Sequence[float], degrees: float) -> Polygons:
    first, second = np.reshape(corners, (2, 2))
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turned = points * (second - first) / 2 @ [(cos, sin), (-sin, cos)]
    # Rounded, so that a quarter turn leaves whole numbers whole.
    return Polygons((np.round(turned + (first + second) / 2, 9),))


def _check_area(width: int, height: int, place: str) -> None:
    if min(width, height) < 1 or width * height > images.MAX_PIXELS:
        raise UserError(
            f"{place}: a mask of {width}x{height} is empty or over the limit of "
            f"{images.MAX_PIXELS:,} pixels. Mend its size."
        )
