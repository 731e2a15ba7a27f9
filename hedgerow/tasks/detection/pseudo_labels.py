"""The pseudo-label of a detector: the teacher's sure boxes, and doubtful ones to ignore."""

import dataclasses

import numpy as np

from hedgerow.data.records import Objects, Record
from hedgerow.feed import pseudo_labels
from hedgerow.inference.codecs import Codec, Prediction
from hedgerow.inference.results import Detections, Result

# A box with this share of the score that it needs is too likely an object to call background.
_DOUBTFUL = 0.6


@dataclasses.dataclass
class Boxes(pseudo_labels.PseudoLabelFormat):
    codec: Codec

    def encode(self, record: Record, result: Result, min_confidence: float | None) -> bytes | None:
        assert isinstance(result, Detections)
        chosen = result.thresholds.of(result.names)[result.classes]
        least = chosen if min_confidence is None else min_confidence
        is_sure, is_kept = result.scores >= least, result.scores >= _DOUBTFUL * least
        if is_kept.any() and not is_sure.any():
            return None
        rows = np.column_stack([*self._objects(record, result), is_sure])
        return rows[is_kept].astype("<f4").tobytes()

    def decode(self, record: Record, answer: bytes) -> pseudo_labels.PseudoLabelled:
        rows = np.frombuffer(answer, "<f4").reshape(-1, 6).astype(float)
        boxes, classes, is_doubtful = rows[:, :4], rows[:, 4].astype(np.int64), rows[:, 5] == 0
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        objects = Objects(boxes, classes, is_doubtful, np.zeros(len(rows), bool), areas)
        return pseudo_labels.bare(record, objects=objects)

    def prediction(self, record: Record, result: Result) -> Prediction:
        assert isinstance(result, Detections)
        boxes, classes = self._objects(record, result)
        return {
            "boxes": self.codec.resizing.placement(record.size).place_boxes(boxes),
            "scores": result.scores,
            "classes": classes,
            "num_detections": np.array(len(boxes)),
        }

    def _objects(self, record: Record, result: Detections) -> tuple[np.ndarray, np.ndarray]:
        """The boxes in the record's own pixels, and their classes in the student's ids."""
        boxes = result.boxes * np.tile(np.divide(record.size, result.image.size), 2)
        return boxes, pseudo_labels.places(result.names, self.codec.names)[result.classes]
