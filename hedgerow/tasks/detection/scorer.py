"""COCO's twelve figures, and each class's AP."""

from collections.abc import Callable, Sequence
from typing import Any

import hotcoco
import numpy as np

from hedgerow.configs.detection import COCO_LIMIT
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Objects, Record
from hedgerow.inference.codecs import Prediction
from hedgerow.inference.thresholds import Thresholds
from hedgerow.tasks.detection import thresholds

FIGURES = (
    "AP", "AP50", "AP75", "APs", "APm", "APl",
    "ARmax1", "ARmax10", "ARmax100", "ARs", "ARm", "ARl",
)  # fmt: skip
_RECALL_STEP = 4

Annotation = dict[str, Any]
Restore = Callable[[Prediction, tuple[int, int]], tuple[np.ndarray, np.ndarray, np.ndarray]]


class DetectionScorer:
    """Computes COCO's box metrics, each class's AP and the score thresholds.

    `restore` gives a prediction's boxes in the original's pixels, their scores and classes.

    Where an image has more objects than COCO counts detections, as many count as it has objects,
    or as the detector's own `limit` if that is more.
    """

    def __init__(
        self,
        records: Sequence[Record],
        names: Sequence[str],
        restore: Restore,
        limit: int = COCO_LIMIT,
    ) -> None:
        self.records, self._names, self._restore, self._limit = records, names, restore, limit
        self._most = max((len(objects_of(record).boxes) for record in records), default=0)
        self._rows = [np.zeros((0, 7))]
        self._fixed: Thresholds | None = None

    def fix_thresholds(self, thresholds: Thresholds) -> None:
        self._fixed = thresholds

    def add(self, index: int, prediction: Prediction) -> None:
        self._rows.append(self.rows_of(index, prediction))

    def rows(self) -> np.ndarray:
        return np.concatenate(self._rows)

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        return self.box_figures(hotcoco.COCO(self.ground_truth(rows)), rows) | self.thresholds(rows)

    def rows_of(self, index: int, prediction: Prediction) -> np.ndarray:
        """Returns a row for each detection: image from 1, x, y, w, h, score and class from 1."""
        boxes, scores, classes = self._restore(prediction, self.records[index].size)
        ids = np.full(len(boxes), index + 1)
        found = np.column_stack([ids, _with_sides(boxes), scores, classes + 1])
        # A row of no class says that the image was seen, even if nothing was found in it.
        return np.vstack([found, [index + 1, 0, 0, 0, 0, 0, 0]])

    def thresholds(self, rows: np.ndarray) -> dict[str, Any]:
        return thresholds.figures(self.records, self._names, rows, self._fixed)

    def box_figures(self, truth: hotcoco.COCO, rows: np.ndarray) -> dict[str, Any]:
        results = truth.load_res(rows[rows[:, 6] > 0])
        return self.figures(hotcoco.COCOeval(truth, results, "bbox"), COCO_LIMIT)

    def figures(self, evaluation: hotcoco.COCOeval, usual_limit: int) -> dict[str, Any]:
        """Runs the evaluation. A metric with no objects, as APs with no small one, is None."""
        limit = usual_limit if self._most <= usual_limit else max(self._most, self._limit)
        params = evaluation.params
        params.max_dets = sorted({1, 10, usual_limit, limit})
        evaluation.params = params
        evaluation.evaluate()
        evaluation.accumulate()
        assert evaluation.eval is not None
        # By IoU threshold, recall (for precision), class, size of object and limit.
        by_size = np.asarray(evaluation.eval["precision"])[..., -1]
        precision, recall = by_size[..., 0], np.asarray(evaluation.eval["recall"])
        tables = [precision, precision[0], precision[5], *(by_size[..., n] for n in (1, 2, 3))]
        tables += [recall[:, :, 0, n] for n in (0, 1, 2)] + [recall[:, :, n, -1] for n in (1, 2, 3)]
        names = (name.replace(str(COCO_LIMIT), str(usual_limit)) for name in FIGURES)
        figures = dict(zip(names, map(_mean, tables), strict=True))
        per_class = {
            name: {"AP": _mean(precision[:, :, number]), "AP50": _mean(precision[0, :, number])}
            for number, name in enumerate(self._names)
        }
        curves = {
            name: precision[0, ::_RECALL_STEP, number].round(3).tolist()
            for number, name in enumerate(self._names)
            if per_class[name]["AP"] is not None
        }
        by_class = {"per_class": per_class, "precision_by_recall": curves}
        return {**figures, "AP": figures["AP"] or 0.0, "max_detections": limit, **by_class}

    def ground_truth(
        self, rows: np.ndarray, extra: Callable[[Objects, int], Annotation] = lambda *_: {}
    ) -> dict[str, Any]:
        """Builds COCO's annotations for the images in `rows`. `extra` adds to each object's."""
        pictures = []
        annotations: list[Annotation] = []
        ids, starts = np.unique(rows[:, 0].astype(int), return_index=True)
        for index, found in zip((ids - 1).tolist(), np.split(rows, starts[1:]), strict=False):
            (width, height), objects = self.records[index].size, objects_of(self.records[index])
            objects = _with_room_for_hits(objects, found)
            pictures.append({"id": index + 1, "width": width, "height": height})
            for row, box in enumerate(_with_sides(objects.boxes).tolist()):
                annotation = {
                    "id": len(annotations) + 1,
                    "image_id": index + 1,
                    "category_id": int(objects.classes[row]) + 1,
                    "bbox": box,
                    "iscrowd": int(objects.crowd[row]),
                    # COCO ignores an object of no known size, as VOC does a difficult one.
                    "area": -1.0 if objects.difficult[row] else float(objects.areas[row]),
                }
                annotations.append(annotation | extra(objects, row))
        categories = [{"id": number, "name": name} for number, name in enumerate(self._names, 1)]
        return {"images": pictures, "annotations": annotations, "categories": categories}


def _with_room_for_hits(objects: Objects, found: np.ndarray) -> Objects:
    """Copies a difficult object for each hit on it: VOC ignores every such hit, and COCO one."""
    copies = np.ones(len(objects.boxes), int)
    starts, ends = found[:, 1:3], found[:, 1:3] + found[:, 3:5]
    for row in np.flatnonzero(objects.difficult):
        box = objects.boxes[row]
        touches = (starts < box[2:]).all(axis=1) & (ends > box[:2]).all(axis=1)
        copies[row] = max(1, (touches & (found[:, 6] == objects.classes[row] + 1)).sum())
    return objects.take(np.repeat(np.arange(len(copies)), copies))


def _with_sides(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def _mean(table: np.ndarray) -> float | None:
    """Averages the entries that are not -1, which COCO gives where there is no object."""
    known = table[table >= 0]
    return float(known.mean()) if known.size else None
