"""Reads masks as they are stored, and says which class each stored value means."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image

from hedgerow.data.records import Guess, Mask, Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.inference import images

IGNORED = -1
_LARGEST_GREY = 2**16 - 1
_COLOR = 1 << 24
"""Set in a stored value that packs red, green and blue, to tell it from a grey one."""


@dataclasses.dataclass(frozen=True, slots=True)
class Survey:
    """What one mask holds."""

    counts: dict[int, int]
    """How many pixels have each stored value."""
    palette: bytes = b""
    is_sideways: bool = False
    """Whether it was drawn on a photo as that is stored, on its side."""

    def colors(self) -> dict[int, int]:
        """Returns the packed colour of each stored value, if the mask has a palette."""
        shown = {value: self.palette[3 * value : 3 * value + 3] for value in self.counts}
        return {value: pack(*rgb) for value, rgb in shown.items() if len(rgb) == 3}


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Translated:
    """A mask whose values are class ids, where `read` gives those of its format."""

    read: Callable[[], np.ndarray]
    legend: "Legend"

    def open(self) -> Image.Image:
        return Image.fromarray(self.legend.translate(self.read()))


def pack(red: int, green: int, blue: int) -> int:
    """Returns a colour as one stored value."""
    return _COLOR | red << 16 | green << 8 | blue


def is_color(value: int) -> bool:
    return value >= _COLOR


def show(value: int) -> str:
    """Spells a stored value for a message."""
    return str((value >> 16 & 255, value >> 8 & 255, value & 255) if is_color(value) else value)


def mask_of(record: Record) -> Mask:
    assert record.mask is not None
    return record.mask


def are_drawn(subset: Subset) -> bool:
    """Whether its masks are drawn from outlines, which have names of their own."""
    return bool(subset.classes) and not subset.naming.has_ids


def read(record: Record, as_colors: bool = False) -> np.ndarray:
    """Reads the stored values, upright: grey levels, palette indices or packed colours.

    With `as_colors`, a palette gives its colours, and grey is a colour like any other.
    """
    return _values(_upright(_opened(record), record), record, as_colors)


def survey(record: Record, as_colors: bool = False) -> Survey:
    stored = _opened(record)
    image = _upright(stored, record)
    counts = count_values(_values(image, record, as_colors))
    palette = (
        bytes(image.getpalette() or ()) if image.mode in ("P", "PA") and not as_colors else b""
    )
    return Survey(counts, _shared(palette), stored.size != image.size)


@functools.lru_cache(maxsize=16)
def _shared(palette: bytes) -> bytes:
    """Returns one copy of a palette for all the masks that have it."""
    return palette


def _values(image: Image.Image, record: Record, as_colors: bool) -> np.ndarray:
    if image.mode in ("RGB", "RGBA") or (as_colors and image.mode in ("P", "PA", "L", "LA", "1")):
        rgb = np.asarray(image.convert("RGB")).astype(np.int32)
        if as_colors or (rgb[..., 1:] != rgb[..., :1]).any():
            return _COLOR | rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]
        return rgb[..., 0]
    values = np.asarray(image.getchannel(0) if image.mode in ("LA", "PA") else image)
    if values.ndim != 2 or values.dtype.kind == "f":
        raise UserError(f"{mask_of(record).name} has {image.mode} pixels. Save it as a grey PNG.")
    return values.astype(bool if image.mode == "1" else np.int32).astype(np.int32, copy=False)


def count_values(values: np.ndarray) -> dict[int, int]:
    """Counts the pixels that have each value."""
    lowest = int(values.min())
    if lowest < IGNORED or is_color(int(values.max())):
        found, counts = np.unique(values, return_counts=True)
    else:
        counts = np.bincount(values.ravel() - lowest)
        found = np.flatnonzero(counts) + lowest
        counts = counts[found - lowest]
    return dict(zip(found.tolist(), counts.tolist(), strict=True))


@dataclasses.dataclass(frozen=True)
class Legend:
    """The class, or `IGNORED`, that each stored value means."""

    classes: Mapping[int, int]

    def translate(self, values: np.ndarray) -> np.ndarray:
        """Returns the class ids of `values`, all of which must be known."""
        known, ids = self._table
        if known[0] < IGNORED or known[-1] > _LARGEST_GREY:
            return ids.astype(np.int32)[np.searchsorted(known, values)]
        # Several times faster than a search for each pixel. `IGNORED` indexes the spare last place.
        by_value = np.zeros(known[-1] + 2, np.int32)
        by_value[known] = ids
        return by_value.take(values)

    @functools.cached_property
    def _table(self) -> np.ndarray:
        return np.array(sorted(self.classes.items())).T.copy()


def _opened(record: Record) -> Image.Image:
    mask = mask_of(record)
    try:
        with mask.source.open() as stored:
            lossy = stored.format in ("JPEG", "MPO")
            image = images.upright(stored)
    except images.UNREADABLE as error:
        raise UserError(f"{mask.name} cannot be read: {images.reason(error)}. Mend it.") from None
    if lossy:
        raise UserError(f"{mask.name} is a JPEG, which blurs class ids. Save the masks as PNG.")
    return image


def _upright(image: Image.Image, record: Record) -> Image.Image:
    if image.size == record.size:
        return image
    if image.size == images.turned(record.size, record.turn):
        # It was drawn by a tool that showed the photo as stored, on its side.
        return image.transpose(images.TURNS[record.turn])
    raise UserError(
        f"{mask_of(record).name} is {image.width}x{image.height}, but its image {record.name} is "
        f"{record.size[0]}x{record.size[1]}. Save them at one size."
    )


def palette_conflict(surveys: Mapping[Record, Survey]) -> Guess | None:
    """Returns a guess if the palettes give a colour two indices, or an index two colours."""
    by_index: dict[int, tuple[int, Record]] = {}
    by_color: dict[int, tuple[int, Record]] = {}
    for record, own in surveys.items():
        for index, color in own.colors().items():
            other_color, other = by_index.setdefault(index, (color, record))
            other_index = index
            if other_color == color:
                other_index, other = by_color.setdefault(color, (index, record))
            # One palette may well show two classes in one colour.
            differs = (other_index, other_color) != (index, color)
            if differs and surveys[other].palette != own.palette:
                colors = (c for each in surveys.values() for c in each.colors().values())
                return Guess(
                    "mask_values_are_ids",
                    f"{mask_of(other).name} has {show(other_color)} as {other_index}, and "
                    f"{mask_of(record).name} has {show(color)} as {index}: their palettes "
                    "disagree. The indices are taken for the classes, and not the colours.",
                    "write a line such as `sky,70,130,180` for each of these in a text file, and "
                    f"give it as task.color_table: {some(map(show, dict.fromkeys(colors)), 32)}",
                )
    return None


def foreground_conflict(surveys: Mapping[Record, Survey]) -> Guess | None:
    """Returns a guess if masks of 0 and 1 lie beside masks of 0 and 255."""
    first: dict[int, Record] = {}
    for record, own in surveys.items():
        values = own.counts.keys() - {0}
        if len(values) > 1 or not values <= {1, 255}:
            return None
        # A mask that is all 255 is unlabelled.
        if values == {1} or (values and 0 in own.counts):
            first.setdefault(values.pop(), record)
    if len(first) < 2:
        return None
    return Guess(
        "mask_values_are_ids",
        f"{mask_of(first[1]).name} holds 0 and 1, and {mask_of(first[255]).name} 0 and "
        "255, which is taken for pixels to ignore.",
        "set task.mask_values=[0,255], which reads both as the object",
    )
