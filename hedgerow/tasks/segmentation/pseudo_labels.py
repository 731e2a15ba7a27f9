"""The pseudo-label of a segmenter: a mask, with the unsure pixels ignored."""

import dataclasses
import io
from collections.abc import Callable, Collection

import numpy as np
from PIL import Image

from hedgerow.data.masks import IGNORED
from hedgerow.data.records import Record
from hedgerow.feed import pseudo_labels
from hedgerow.inference import images
from hedgerow.inference.codecs import Prediction, SegmentationCodec
from hedgerow.inference.geometry import Placement
from hedgerow.inference.results import Result

_USUAL_CONFIDENCE = 0.6


@dataclasses.dataclass
class Masks(pseudo_labels.PseudoLabelFormat):
    codec: SegmentationCodec
    class_ids: Callable[[Record], np.ndarray]
    """Gives a labelled image's mask."""
    scored: Collection[int]
    """The classes that are not ignored."""

    def encode(self, record: Record, result: Result, min_confidence: float | None) -> bytes | None:
        assert isinstance(result, pseudo_labels.GradedSegmentation)
        mask = self._mask(result)
        least = _USUAL_CONFIDENCE if min_confidence is None else min_confidence
        is_kept = (result.confidence >= least) & np.isin(mask, list(self.scored))
        if not is_kept.any():
            return None
        file = io.BytesIO()
        Image.fromarray((np.where(is_kept, mask, IGNORED) - IGNORED).astype("<u2")).save(
            file, "PNG"
        )
        return file.getvalue()

    def decode(self, record: Record, answer: bytes) -> pseudo_labels.PseudoLabelled:
        return pseudo_labels.bare(record, answer=answer)

    def prediction(self, record: Record, result: Result) -> Prediction:
        assert isinstance(result, pseudo_labels.GradedSegmentation)
        return {
            "mask": self.codec.resizing.placement(record.size).place_mask(self._mask(result), 0)
        }

    def truth(self, record: Record, size: images.Size) -> np.ndarray:
        return Placement(record.size, size, size).place_mask(self.class_ids(record), IGNORED)

    def _mask(self, result: pseudo_labels.GradedSegmentation) -> np.ndarray:
        return pseudo_labels.places(result.names, self.codec.names)[result.mask]


def mask_of(record: pseudo_labels.PseudoLabelled) -> np.ndarray:
    with images.open_encoded(io.BytesIO(record.answer)) as stored:
        return np.asarray(stored).astype(np.int32) + IGNORED
