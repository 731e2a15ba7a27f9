"""COCO's twelve figures, and each class's AP."""

from collections.abc import Callable, Sequence
from typing import Any

import hotcoco
import numpy as np

from hedgerow.core.scorer import Prediction
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Record

FIGURES = (
    *("AP", "AP50", "AP75", "APs", "APm", "APl"),
    *("ARmax1", "ARmax10", "ARmax100", "ARs", "ARm", "ARl"),
)
_RECALL_STEP = 4

Restore = Callable[[Prediction, tuple[int, int]], tuple[np.ndarray, np.ndarray, np.ndarray]]


class DetectionScorer:
    """`restore` gives a prediction's boxes in the original's pixels, their scores and classes."""

    def __init__(self, records: Sequence[Record], names: Sequence[str], restore: Restore) -> None:
        self._records, self._names, self._restore = records, names, restore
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
        truth = hotcoco.COCO(self._ground_truth((np.unique(rows[:, 0]).astype(int) - 1).tolist()))
        evaluation = hotcoco.COCOeval(truth, truth.load_res(rows[rows[:, 6] > 0]), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summary_lines()
        figures = {
            name: float(value) if value >= 0 else None
            for name, value in zip(FIGURES, evaluation.stats, strict=True)
        }
        # By IoU threshold, recall and class, for all sizes and up to 100 detections.
        assert evaluation.eval is not None
        precision = np.asarray(evaluation.eval["precision"])[:, :, :, 0, -1]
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
        return {**figures, "AP": figures["AP"] or 0.0, **by_class}

    def _ground_truth(self, indices: list[int]) -> dict[str, Any]:
        pictures = []
        annotations: list[dict[str, Any]] = []
        for index in indices:
            (width, height), objects = self._records[index].size, objects_of(self._records[index])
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


def _with_sides(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def _mean(precision: np.ndarray) -> float | None:
    return float(precision.mean()) if precision.min() >= 0 else None
