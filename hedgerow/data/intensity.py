"""Finds the part of their range that a data set's 16-bit images use."""

import contextlib
from collections.abc import Sequence

import numpy as np

from hedgerow.data.cache import until_changed
from hedgerow.data.records import Record, in_parallel
from hedgerow.inference import images

_IMAGES = 256
# A sensor's few dead and hot pixels would otherwise decide the range.
_PERCENTILES = 0.01, 99.99


def range_of(records: Sequence[Record]) -> images.PixelRange:
    """Returns the range to decode `records` with, where there is no model to say."""
    low, high = used_range(records) or images.WHOLE_RANGE
    return low, high


def used_range(records: Sequence[Record]) -> list[int] | None:
    """Returns the values to show as 0 and 255, or None for images of 8 bits or most of 16.

    One range serves all images, since how bright one is may be what tells its class.
    """
    sample = records[:: max(1, len(records) // _IMAGES)]
    ends = [found for found in in_parallel(_ends, [r.image for r in sample]) if found is not None]
    if not ends:
        return None
    low, high = int(np.min(ends)), int(np.ceil(np.max(ends)))
    if high - low > images.WHOLE_RANGE[1] // 2 or high == low:
        return None
    return [low, high]


@until_changed
def _ends(source: images.Source) -> np.ndarray | None:
    with contextlib.suppress(*images.UNREADABLE), source.open() as image:
        if image.mode.startswith("I"):
            return np.percentile(np.asarray(image).clip(*images.WHOLE_RANGE), _PERCENTILES)
    return None
