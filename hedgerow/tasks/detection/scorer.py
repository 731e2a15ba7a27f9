"""COCO's twelve figures, and each class's AP."""

from collections.abc import Callable, Sequence
from typing import Any

import hotcoco
import numpy as np

from hedgerow.configs.detection import COCO_LIMIT
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Objects, Record
from hedgerow.inference.codecs import Prediction
from hedgerow.tasks.detection import thresholds

FIGURES = (
    *("AP", "AP50", "AP75", "APs", "APm", "APl"),
    *("ARmax1", "ARmax10", "ARmax100", "ARs", "ARm", "ARl"),
)
_RECALL_STEP = 4

Restore = Callable[[Prediction, tuple[int, int]], tuple[np.ndarray, np.ndarray, np.ndarray]]


class DetectionScorer:
    """`restore` gives a prediction's boxes in the original's pixels, their scores and classes.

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
        self._records, self._names, self._restore = records, names, restore
        most = max((len(objects_of(record).boxes) for record in records), default=0)
        self._limit = COCO_LIMIT if most <= COCO_LIMIT else max(most, limit)
        self._rows = [np.zeros((0, 7))]

    def add(self, index: int, prediction: Prediction) -> None:
        boxes, scores, classes = self._restore(prediction, self._records[index].size)
        ids = np.full(len(boxes), index + 1)
        self._rows.append(np.column_stack([ids, _with_sides(boxes), scores, classes + 1]))
        # A row of no class says that the image was seen, even if nothing was found in it.
        self._rows.append(np.array([[index + 1, 0, 0, 0, 0, 0, 0]]))

    def rows(self) -> np.ndarray:
        return np.concatenate(self._rows)

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        """A figure with no object to go by, such as APs with no small one, is None."""
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        truth = hotcoco.COCO(self._ground_truth(rows))
        evaluation = hotcoco.COCOeval(truth, truth.load_res(rows[rows[:, 6] > 0]), "bbox")
        params = evaluation.params
        params.max_dets = sorted({1, 10, COCO_LIMIT, self._limit})
        evaluation.params = params
        evaluation.evaluate()
        evaluation.accumulate()
        assert evaluation.eval is not None
        # By IoU threshold, recall (for precision), class, size of object and limit.
        by_size = np.asarray(evaluation.eval["precision"])[..., -1]
        precision, recall = by_size[..., 0], np.asarray(evaluation.eval["recall"])
        tables = [precision, precision[0], precision[5], *(by_size[..., n] for n in (1, 2, 3))]
        tables += [recall[:, :, 0, n] for n in (0, 1, 2)] + [recall[:, :, n, -1] for n in (1, 2, 3)]
        figures = dict(zip(FIGURES, map(_mean, tables), strict=True))
        per_class = {
            name: {"AP": _mean(precision[:, :, number]), "AP50": _mean(precision[0, :, number])}
            for number, name in enumerate(self._names)
        }
        curves = {
            name: precision[0, ::_RECALL_STEP, number].round(3).tolist()
            for number, name in enumerate(self._names)
            if per_class[name]["AP"] is not None
        }
        by_class: dict[str, Any] = {"per_class": per_class, "precision_by_recall": curves}
        by_class |= thresholds.figures(self._records, self._names, rows)
        return {**figures, "AP": figures["AP"] or 0.0, "max_detections": self._limit, **by_class}

    def _ground_truth(self, rows: np.ndarray) -> dict[str, Any]:
        pictures = []
        annotations: list[dict[str, Any]] = []
        ids, starts = np.unique(rows[:, 0].astype(int), return_index=True)
        for index, found in zip((ids - 1).tolist(), np.split(rows, starts[1:]), strict=False):
            (width, height), objects = self._records[index].size, objects_of(self._records[index])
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
                annotations.append(annotation)
        categories = [{"id": number, "name": name} for number, name in enumerate(self._names, 1)]
        return {"images": pictures, "annotations": annotations, "categories": categories}


def _with_room_for_hits(objects: Objects, found: np.ndarray) -> Objects:
    """VOC ignores every hit on a difficult object, and COCO one: so each hit gets its own copy."""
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
    """The table has -1 where there is no object to go by."""
    known = table[table >= 0]
    return float(known.mean()) if known.size else None
