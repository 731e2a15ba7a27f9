"""Finds the part of their range that a data set's 16-bit images use."""

import contextlib
import logging

import numpy as np

from hedgerow.data.records import Dataset, Record, in_parallel
from hedgerow.inference import images

logger = logging.getLogger(__name__)

_IMAGES = 256
# A sensor's few dead and hot pixels would otherwise decide the range.
_PERCENTILES = 0.01, 99.99


def used_range(dataset: Dataset) -> list[int] | None:
    """The values to show as 0 and 255, or None if the images have 8 bits or use most of 16.

    One range serves all images, since how bright one is may be what tells its class.
    """
    sample = dataset.records[:: max(1, len(dataset.records) // _IMAGES)]
    ends = [found for found in in_parallel(_ends, sample) if found is not None]
    if not ends:
        return None
    low, high = int(np.min(ends)), int(np.ceil(np.max(ends)))
    if high - low > images.WHOLE_RANGE[1] // 2 or high == low:
        return None
    logger.info("The 16-bit images use %d to %d, which the model gets as 0 to 255.", low, high)
    return [low, high]


def _ends(record: Record) -> np.ndarray | None:
    with contextlib.suppress(*images.UNREADABLE), record.image.open() as image:
        if image.mode.startswith("I"):
            return np.percentile(np.asarray(image).clip(*images.WHOLE_RANGE), _PERCENTILES)
    return None
