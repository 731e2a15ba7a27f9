"""Picks the images to label next, and writes their list and their pre-labels."""

import logging
from pathlib import Path

import numpy as np

from hedgerow.inference.model import Model
from hedgerow.picking import choice, doubt, pool
from hedgerow.predicting.predict import OnProgress

logger = logging.getLogger(__name__)


def most_useful(
    model: Model, path: Path, folder: Path, count: int, on_progress: OnProgress
) -> list[Path]:
    """Returns up to `count` images of `folder` for the `model` at `path`, the most useful first."""
    found, doubts = pool.read(folder, path, model.codec.resizing.pixel_range), []
    for done, file in enumerate(found.files, 1):
        doubts.append(doubt.by_class(model.unfiltered(file), model))
        on_progress(done, len(found.files))
    rows = choice.choose(np.array(doubts), found.groups, found.alike, count)
    if len(rows) < count:
        logger.warning("Only %d images are new and unlike each other.", len(rows))
    return [found.files[row] for row in rows]
