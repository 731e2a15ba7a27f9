"""Tells whether a segmenter's grid of logits is too coarse for the things in its masks.

A short trial cannot tell that, since a larger input learns more slowly at first.
"""

import math

import numpy as np
from PIL import Image

from hedgerow.data.masks import IGNORED
from hedgerow.data.order import sample
from hedgerow.data.records import Record
from hedgerow.inference.geometry import Placement
from hedgerow.tasks.segmentation.scorer import SegmentationScorer
from hedgerow.tasks.segmentation.task import SemanticSegmentationTask

_STRIDE = 4
_MASKS = 24
# With less to gain, a trained model gains nothing that is worth the latency.
_MOST_LOSS = 0.05


def is_too_coarse(task: SemanticSegmentationTask, growth: float) -> bool:
    """Whether the grid spoils even perfect answers, at `growth` times the area of the input."""
    records = sample(task.dataset(task.config.train_data).records, _MASKS)
    classes = range(len(task.class_names))
    scorer = SegmentationScorer(
        lambda index, _: _through_the_grid(task, records[index], growth), task.class_names, classes
    )
    for index in range(len(records)):
        scorer.add(index, {})
    return 0 < scorer.result(scorer.rows())["mean_iou"] < 1 - _MOST_LOSS


def _through_the_grid(
    task: SemanticSegmentationTask, record: Record, growth: float
) -> tuple[np.ndarray, np.ndarray]:
    """The true mask, and the one that each class's true share of each cell would give."""
    # A camera's masks are shrunk, to a size that still has all that any input could show.
    size = min(record.size, Placement.fit(record.size, task.canvas, 2).scaled)
    grid = Placement.fit(record.size, task.canvas, math.sqrt(growth) / _STRIDE).scaled
    truth = Placement(record.size, size, size).place_mask(task.true_mask(record), IGNORED)
    guess, surest = truth.copy(), np.zeros(truth.shape, "f")
    for number in np.setdiff1d(truth, [IGNORED]):
        cells = Image.fromarray((truth == number).astype("f")).resize(grid, Image.Resampling.BOX)
        share = np.asarray(cells.resize(size, Image.Resampling.BILINEAR))
        guess[share > surest] = number
        surest = np.maximum(surest, share)
    return truth, guess
