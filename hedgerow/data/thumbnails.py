"""Decodes each image once, at a size that is enough to compare it with the others."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import fft

from hedgerow.data import neighbours
from hedgerow.data.cache import until_changed
from hedgerow.data.records import Record, in_parallel
from hedgerow.inference import images

SIDE = 32
_COLOR_SIDE = 8
_FREQUENCIES = 12
_CANDIDATES = 5
_AT_A_TIME = 64


@dataclasses.dataclass(frozen=True)
class Thumbnails:
    """Small pictures of `records`, with a row for each."""

    records: Sequence[Record]
    pixel_range: images.PixelRange
    grey: np.ndarray
    """`[count, SIDE, SIDE]` in uint8."""
    colors: np.ndarray
    """The same picture far coarser and in colour, as one row."""

    def load(self, row: int, least_side: int) -> Image.Image:
        return images.load(self.records[row].image, 3, least_side, self.pixel_range)

    @functools.cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of rows that are worth comparing, and how alike each pair looks, up to 1."""
        if len(self.records) < 2:
            return np.zeros((0, 2), int), np.zeros(0)
        rows, similarities = neighbours.nearest(self._signatures(), _CANDIDATES)
        own = np.broadcast_to(np.arange(len(rows))[:, None], rows.shape)
        pairs = np.sort(np.column_stack([own.ravel(), rows.ravel()]))
        pairs, first = np.unique(pairs, axis=0, return_index=True)
        return pairs, similarities.ravel()[first]

    def hashes(self) -> list[str]:
        """Returns each picture's perceptual hash. Resizing or saving it again changes few bits."""
        bits = np.packbits(self._waves.reshape(-1, _FREQUENCIES**2) > 0, axis=1)
        return [row.tobytes().hex() for row in bits]

    @functools.cached_property
    def _waves(self) -> np.ndarray:
        basis = fft.dct(np.eye(SIDE, dtype=np.float32), axis=0, norm="ortho")[:_FREQUENCIES]
        return basis @ self.grey @ basis.T

    def _signatures(self) -> np.ndarray:
        """Returns the sizes of the low DCT coefficients, which no mirror or turn changes."""
        # The coarsest waves would otherwise drown the rest.
        waves = abs(self._waves) * np.sqrt(np.indices(self._waves.shape[1:], np.float32).sum(0))
        waves[:, 0, 0] = 1  # So that blank images point one way.
        turned, (rows, columns) = waves.swapaxes(1, 2), np.triu_indices(_FREQUENCIES)
        return np.hstack([each[:, rows, columns] for each in (waves + turned, abs(waves - turned))])


def decode(
    records: Sequence[Record], pixel_range: images.PixelRange
) -> tuple[Thumbnails, dict[Record, str]]:
    """Returns the thumbnails of the records that can be decoded, and why each other one cannot."""
    damaged: dict[Record, str] = {}

    def shrink(record: Record) -> bytes:
        try:
            return _shrunk(record.image, pixel_range)
        except images.UNREADABLE as error:
            damaged[record] = images.reason(error)
            return b""

    content = b"".join(in_parallel(shrink, records))
    rows = np.frombuffer(content, np.uint8).reshape(-1, SIDE**2 + 3 * _COLOR_SIDE**2)
    grey, colors = rows[:, : SIDE**2].reshape(-1, SIDE, SIDE), rows[:, SIDE**2 :]
    whole = [record for record in records if record not in damaged]
    in_order = {record: damaged[record] for record in records if record in damaged}
    return Thumbnails(whole, pixel_range, grey, colors), in_order


def compare_hashes(ours: Sequence[str], theirs: Sequence[str]) -> Iterator[np.ndarray]:
    """Yields the similarity of each of `ours` to all of `theirs`, at its best mirror or turn.

    It is 1 for equal hashes, and about 0 for those of unrelated pictures.
    """
    others = _signs(theirs).reshape(len(theirs), -1).T / _FREQUENCIES**2
    # A mirror negates the odd frequencies along its axis, and a transposition swaps the axes.
    along_axis = [np.resize(np.array([1, sign], np.float32), _FREQUENCIES) for sign in (1, -1)]
    mirrors = np.stack([np.outer(rows, columns) for rows in along_axis for columns in along_axis])
    for start in range(0, len(ours), _AT_A_TIME):
        mirrored = _signs(ours[start : start + _AT_A_TIME])[:, None] * mirrors
        turned = np.hstack([mirrored, mirrored.swapaxes(2, 3)])
        products = turned.reshape(-1, _FREQUENCIES**2) @ others
        yield from products.reshape(len(turned), -1, len(theirs)).max(axis=1)


def _signs(hashes: Sequence[str]) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(hashes)), np.uint8))
    return bits.reshape(len(hashes), _FREQUENCIES, _FREQUENCIES) * np.float32(2) - 1


@until_changed
def _shrunk(source: images.Source, pixel_range: images.PixelRange) -> bytes:
    image = images.load(source, 3, 3 * SIDE // 2, pixel_range)
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return small.convert("L").tobytes() + small.reduce(SIDE // _COLOR_SIDE).tobytes()
