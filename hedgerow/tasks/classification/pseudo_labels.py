"""The pseudo-label of a classifier: the probability of each class."""

import dataclasses

import numpy as np

from hedgerow.data.records import Record
from hedgerow.feed import pseudo_labels
from hedgerow.inference import images
from hedgerow.inference.codecs import ClassificationCodec, Prediction
from hedgerow.inference.results import Classification, Result

_USUAL_CONFIDENCE = 0.7


@dataclasses.dataclass
class Probabilities(pseudo_labels.PseudoLabelFormat):
    has_temperature = True

    codec: ClassificationCodec

    def encode(self, record: Record, result: Result, min_confidence: float | None) -> bytes | None:
        scores = self.prediction(record, result)["probabilities"]
        sureness = (
            np.maximum(scores, 1 - scores).min() if self.codec.is_multilabel else scores.max()
        )
        least = _USUAL_CONFIDENCE if min_confidence is None else min_confidence
        return scores.astype("<f2").tobytes() if sureness >= least else None

    def decode(self, record: Record, answer: bytes) -> pseudo_labels.PseudoLabelled:
        scores = np.frombuffer(answer, "<f2")
        if self.codec.is_multilabel:
            labels = tuple(np.flatnonzero(scores > 0.5).tolist())
            return pseudo_labels.bare(record, labels=labels, answer=answer)
        return pseudo_labels.bare(record, label=int(scores.argmax()), answer=answer)

    def prediction(self, record: Record, result: Result) -> Prediction:
        assert isinstance(result, Classification)
        return {
            "probabilities": result.scores[pseudo_labels.places(self.codec.names, result.names)]
        }

    def truth(self, record: Record, size: images.Size) -> np.ndarray:
        return np.isin(np.arange(len(self.codec.names)), list(record.class_ids()))


def target(record: Record, count: int) -> np.ndarray:
    """The teacher's probabilities, or those that a true label stands for."""
    if isinstance(record, pseudo_labels.PseudoLabelled):
        return np.frombuffer(record.answer, "<f2").astype(np.float32)
    return np.isin(np.arange(count), list(record.class_ids())).astype(np.float32)
