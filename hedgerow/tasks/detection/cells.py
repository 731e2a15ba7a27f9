"""The cells of an anchor-free head, and which object each is a candidate for."""

import math

import numpy as np

from hedgerow.feed.batches import Example
from hedgerow.tasks.detection import boxes
from hedgerow.tasks.detection.head import BACKGROUND, IGNORED, Scene

# The side of a cell's anchor box, and of the object that suits its level best, in strides.
_SIDE = 4
_NEIGHBOURS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


class Grid:
    """The cells of every level, ordered by level, row and column, each with one square anchor."""

    def __init__(self, canvas: tuple[int, int], levels: range) -> None:
        self._canvas = np.array(canvas)
        self._shapes = np.array([[math.ceil(side / 2**n) for side in canvas] for n in levels])
        counts = self._shapes.prod(axis=1)
        self._starts = np.cumsum(counts) - counts
        self._centres = np.concatenate([boxes.cell_centres(canvas, level) for level in levels])
        self._strides = np.repeat([2.0**level for level in levels], counts)
        reach = _SIDE * self._strides[:, None] / 2
        self.anchors = np.hstack([self._centres - reach, self._centres + reach]).astype("f")

    def targets(self, scene: Scene) -> Example:
        """Assigns each cell its class (or `BACKGROUND` or `IGNORED`), box, leader and object.

        The cells of one object share a leader, which is one of them. Any other cell leads itself,
        and has the object -1. So the arrays have one size, however many objects there are.
        """
        classes = np.full(len(self._centres), BACKGROUND, np.int32)
        x, y = self._centres.T
        # A box beside the canvas has been clipped to no area, and a mosaic has dozens of them.
        for left, top, right, bottom in scene.ignored[boxes.sides(boxes.shapes(scene.ignored)) > 0]:
            classes[(x > left) & (x < right) & (y > top) & (y < bottom)] = IGNORED
        cells, owners = self._claims(scene.boxes)
        classes[cells] = scene.classes[owners]
        wanted, leaders = self.anchors.copy(), np.arange(len(classes), dtype=np.int32)
        wanted[cells] = scene.boxes[owners]
        _, firsts, places = np.unique(owners, return_index=True, return_inverse=True)
        leaders[cells] = cells[firsts][places]
        objects = np.full(len(classes), -1, np.int32)
        objects[cells] = owners
        return {
            "cell_classes": classes,
            "cell_boxes": wanted,
            "cell_leaders": leaders,
            "cell_objects": objects,
        }

    def _claims(self, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positive cells, and the object that each is assigned to."""
        centres, shapes = (objects[:, :2] + objects[:, 2:]) / 2, boxes.shapes(objects)
        # By object, level and neighbour: the 3x3 cells around the object's centre.
        homes = (centres[:, None] * self._shapes / self._canvas).astype(int)
        near = (homes[:, :, None] + _NEIGHBOURS).clip(0, self._shapes[:, None] - 1)
        cells = self._starts[:, None] + near[..., 1] * self._shapes[:, :1] + near[..., 0]
        owners = np.repeat(np.arange(len(objects)), math.prod(cells.shape[1:]))
        cells = cells.ravel()
        apart, strides = np.abs(self._centres[cells] - centres[owners]), self._strides[cells]
        # A box that is thinner than the finest stride still gets the cell that it lies in.
        inside = (apart <= np.maximum(shapes[owners], self._strides[0]) / 2).all(axis=1)
        # A cell that two objects claim goes to the nearer, and to the one that suits its level.
        sides = np.maximum(boxes.sides(shapes)[owners], 1)
        cost = np.hypot(*apart.T) / strides + np.abs(np.log2(sides / (_SIDE * strides))) / 2
        order = np.flatnonzero(inside)[np.argsort(cost[inside], kind="stable")]
        winners = order[np.unique(cells[order], return_index=True)[1]]
        return cells[winners], owners[winners]
