"""What a model found in one image, in the pixels of the upright original."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from hedgerow.inference import drawing

_PRESENT = 0.5
_DRAWN_SCORE = 0.35


@dataclasses.dataclass(frozen=True)
class Classification:
    """One class, or with `is_multilabel` any number."""

    image: Image.Image
    names: Sequence[str]
    probabilities: np.ndarray
    is_multilabel: bool = False

    def as_dict(self) -> dict[str, Any]:
        if not self.is_multilabel:
            return self._scored(int(self.probabilities.argmax()))
        count = (self.probabilities >= _PRESENT).sum()
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return {"labels": [self._scored(number) for number in order.tolist()]}

    def _scored(self, number: int) -> dict[str, Any]:
        return {"label": self.names[number], "score": round(float(self.probabilities[number]), 6)}


@dataclasses.dataclass(frozen=True)
class Segmentation:
    """A class id for each pixel."""

    image: Image.Image
    names: Sequence[str]
    mask: np.ndarray

    def draw(self) -> Image.Image:
        return drawing.with_mask(self.image, self.mask, self.names)


@dataclasses.dataclass(frozen=True)
class Detections:
    """Objects, the best first."""

    image: Image.Image
    names: Sequence[str]
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def as_dict(self) -> dict[str, Any]:
        rows = zip(self.boxes.round(2).tolist(), self.scores.tolist(), self.classes, strict=True)
        return {
            "detections": [
                {"label": self.names[number], "score": round(score, 6), "box": box}
                for box, score, number in rows
            ]
        }

    def draw(self) -> Image.Image:
        drawn = int((self.scores >= _DRAWN_SCORE).sum())
        numbers = self.classes[:drawn].tolist()
        texts = [f"{self.names[n]} {s:.2f}" for n, s in zip(numbers, self.scores, strict=False)]
        return drawing.with_boxes(self.image, self.boxes[:drawn], numbers, texts)


Result = Classification | Segmentation | Detections
