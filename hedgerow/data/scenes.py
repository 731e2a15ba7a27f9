"""Finds images that show one scene: copies, slight crops and turns, and the shots of a burst.

Two thumbnails are laid on top of each other as well as they fit, and their edges are compared.
Learned features would not do, since they are made to bring different scenes of one kind together.
"""

import cv2
import numpy as np
from scipy import ndimage

from hedgerow.data.records import in_parallel
from hedgerow.data.thumbnails import SIDE, Thumbnails

# Correlations: of coarse shapes, for a pair to be aligned at all; and of edges, to be one scene.
_LEAST_TO_ALIGN, _LEAST_OF_A_SCENE = 0.4, 0.72
# A picture with few edges, or few pixels, is like others by chance. It must match almost exactly.
_LEAST_IF_PLAIN, _LEAST_IF_TINY, _TINY_SIDE = 0.93, 0.98, 64
# Counts against pictures that have edges in only a small part, such as one scratch.
_PLAINNESS = 0.1
# Where all images look alike, as from a fixed camera, a pair must stand out from the rest.
_NEARER_THAN_USUAL, _USUAL_SAMPLE = 3, 64
# In levels of 255. Weaker edges are mostly noise.
_FAINT = 4
_MARGIN, _AT_A_TIME = 3, 2048
_ALIGNMENT = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.01


def pairs(thumbnails: Thumbnails, also_tried: np.ndarray) -> np.ndarray:
    """Finds the pairs of rows that show one scene. Of many shots, each is paired with a few.

    Args:
        thumbnails: The images.
        also_tried: Pairs that are worth comparing for another reason, such as their names.
    """
    tried = np.unique(np.vstack([thumbnails.candidates[0], np.sort(also_tried)]), axis=0)
    if not len(tried):
        return tried
    grey = thumbnails.grey
    sample = _unit(_edges(grey[:: max(1, len(grey) // _USUAL_SAMPLE)]))
    usual = np.concatenate(
        [np.quantile(_unit(_edges(part)) @ sample.T, 0.4, axis=1) for part in _in_parts(grey)]
    )
    is_tiny = np.array([min(record.size) < _TINY_SIDE for record in thumbnails.records])

    def found(some: np.ndarray) -> np.ndarray:
        near, aligned = _aligned(grey[some[:, 0]], grey[some[:, 1]])
        some = some[near]
        ours, theirs = _edges(grey[some[:, 0]]), _edges(aligned)
        plain = np.vecdot(_unit(ours), _unit(theirs))
        detailed = np.vecdot(_unit(ours, _PLAINNESS), _unit(theirs, _PLAINNESS))
        is_alike = (detailed > _LEAST_OF_A_SCENE) | (plain > _LEAST_IF_PLAIN)
        is_alike &= (plain > _LEAST_IF_TINY) | ~is_tiny[some].all(axis=1)
        return some[is_alike & (_NEARER_THAN_USUAL * (1 - plain) <= 1 - usual[some].max(axis=1))]

    return np.vstack([found(part) for part in _in_parts(tried)])


def _in_parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_AT_A_TIME, len(rows), _AT_A_TIME))


def _aligned(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pairs whose coarse shapes agree, with their second pictures aligned."""
    fixed, moving = _without_shading(ours, 13), _without_shading(theirs, 13)
    wanted = _unit(fixed).reshape(fixed.shape)
    shapes = _turns(_unit(moving).reshape(moving.shape))
    fits = np.array([np.einsum("nij,nij->n", wanted, turned) for turned in shapes])
    near, best = np.flatnonzero(fits.max(axis=0) > _LEAST_TO_ALIGN), fits.argmax(axis=0)

    whole = np.ones((SIDE, SIDE), np.uint8)

    def align(row: int) -> np.ndarray:
        shape, picture = (_turns(each[row])[best[row]].copy() for each in (moving, theirs))
        warp = np.eye(2, 3, dtype=np.float32)
        try:
            cv2.findTransformECC(fixed[row], shape, warp, cv2.MOTION_AFFINE, _ALIGNMENT, whole, 3)
        except cv2.error:  # It found no better fit.
            return picture
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, warp, (SIDE, SIDE), None, flags, cv2.BORDER_REPLICATE)

    return near, np.reshape(in_parallel(align, near.tolist()), (-1, SIDE, SIDE))


def _turns(pictures: np.ndarray) -> list[np.ndarray]:
    """Mirrors and turns square pictures in all eight ways."""
    return [
        each[..., ::rows, ::columns]
        for each in (pictures, pictures.swapaxes(-1, -2))
        for rows in (1, -1)
        for columns in (1, -1)
    ]


def _edges(pictures: np.ndarray) -> np.ndarray:
    """Returns the fine detail, evened out in strength so that no one edge decides."""
    detail = _without_shading(pictures, 5)
    strength = np.sqrt(_blurred(detail**2, 5) + _FAINT**2)
    return (detail / strength)[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def _without_shading(pictures: np.ndarray, window: int) -> np.ndarray:
    return pictures - _blurred(pictures.astype(np.float32), window)


def _blurred(pictures: np.ndarray, window: int) -> np.ndarray:
    # As two products with a matrix, which is many times faster than filtering each picture.
    smoothing = ndimage.uniform_filter1d(np.eye(SIDE, dtype=np.float32), window, axis=0)
    return smoothing @ pictures @ smoothing.T


def _unit(pictures: np.ndarray, floor: float = 1e-6) -> np.ndarray:
    """Makes rows whose products are correlations. `floor` is added to each mean square."""
    rows = pictures.reshape(len(pictures), pictures.shape[1] ** 2)
    return rows / np.sqrt(np.vecdot(rows, rows) + floor * rows.shape[1])[:, None]
