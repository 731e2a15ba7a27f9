"""The scores from which a prediction counts."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

LOWEST_SCORE = 0.001
"""A threshold this low keeps every detection, even an object's second class, as AP needs."""


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """The score from which a prediction counts: one for all, and some classes' own."""

    min_score: float
    by_class: Mapping[str, float] = dataclasses.field(default_factory=dict)
    overlapping: Sequence[tuple[str, str]] = ()
    """Pairs of classes whose labelled objects can share a box, so that neither hides the other."""

    def of(self, names: Sequence[str]) -> np.ndarray:
        """Returns the threshold of each of the classes `names`."""
        return np.array([self.by_class.get(name, self.min_score) for name in names], np.float32)

    def as_dict(self) -> dict[str, Any]:
        pairs = {"overlapping": [*map(list, self.overlapping)]} if self.overlapping else {}
        return {"min_score": self.min_score, "by_class": dict(self.by_class), **pairs}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Thresholds":
        by_class = {name: float(score) for name, score in stored["by_class"].items()}
        pairs = tuple((str(first), str(second)) for first, second in stored.get("overlapping", ()))
        return cls(float(stored["min_score"]), by_class, pairs)
