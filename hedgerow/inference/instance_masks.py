"""Makes an object's mask from a model's outputs, in the pixels of the original image.

A mask's logits are the sum of two maps. One is the object's own mix of the image's prototypes, as
in YOLACT (Bolya et al., 2019), and has the fine outline. The other is a coarse shape that is
stretched over the object's box, and tells it from a neighbour that touches it and looks the same.
"""

import numpy as np

from hedgerow.inference.geometry import Placement
from hedgerow.inference.patches import Patch


def assemble(
    prototypes: np.ndarray,
    coefficients: np.ndarray,
    shape: np.ndarray,
    box: np.ndarray,
    placement: Placement,
) -> Patch:
    """Computes one object's mask, in the original's pixels, within a `box` on the input.

    The logits are resized, not the mask, so its edge has no steps.
    """
    corners = placement.restore_boxes(box)
    starts, ends = np.floor(corners[:2]).astype(int), np.ceil(corners[2:]).astype(int)
    near, fine, coarse = [], [], []
    for axis in (1, 0):
        scale = placement.scaled[axis] / placement.original[axis]
        centres = (np.arange(starts[axis], ends[axis]) + 0.5) * scale
        cells = prototypes.shape[1 - axis]
        places = (centres * cells / placement.canvas[axis] - 0.5).clip(0, cells - 1)
        first, last = int(places[0]), int(np.ceil(places[-1]))
        near.append(slice(first, last + 1))
        fine.append(_blend(places - first, last + 1 - first))
        shares = ((centres - box[axis]) / (box[axis + 2] - box[axis])).clip(0, 1)
        coarse.append(_blend(shares * (len(shape) - 1), len(shape)))
    logits = fine[0] @ (prototypes[*near] @ coefficients) @ fine[1].T
    logits += coarse[0] @ shape @ coarse[1].T
    # An object that was found keeps at least its likeliest pixel.
    return Patch(logits >= min(0, logits.max()), *starts.tolist())


def _blend(places: np.ndarray, count: int) -> np.ndarray:
    """Returns the weights of linear interpolation between `count` values, as `[places, count]`."""
    return np.maximum(1 - np.abs(places[:, None] - np.arange(count)), 0).astype(np.float32)
