"""Decides, class by class, whether a judge is good enough to doubt labels.

The judge is the model, or the fitted classifier, whose answers an audit compares with the labels.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

_LEAST_EXAMPLES = 5
_LEAST_HELD_OUT = 10
_LEAST_PRECISION = 0.7
_LEAST_RECALL = 0.7
_LEAST_OVERALL_RECALL = 0.25
"""Under this, a judge has not learned the task, and a class that it passes may well be luck."""


@dataclasses.dataclass(frozen=True)
class Agreement:
    """How well a judge's answers match the labels of one class, in images, boxes or pixels."""

    examples: int
    """The images or boxes of the class that it was measured on."""
    labelled: float
    predicted: float
    agreed: float
    is_held_out: bool
    """Whether the judge is known not to have learned from those examples."""

    @property
    def precision(self) -> float:
        return float(self.agreed / self.predicted) if self.predicted else 0.0

    @property
    def recall(self) -> float:
        return float(self.agreed / self.labelled) if self.labelled else 0.0


@dataclasses.dataclass(frozen=True)
class Judge:
    """A judge's agreement with each class's labels, and the classes that it may not doubt."""

    name: Literal["model", "fitted classifier"]
    agreements: Mapping[str, Agreement]
    declined: Mapping[str, str]
    """Why each of those classes is declined."""

    @property
    def declines_all(self) -> bool:
        return len(self.declined) == len(self.agreements)

    def may_doubt(self, *names: str) -> bool:
        """Whether it is good enough at each of the classes `names`."""
        return not any(name in self.declined for name in names)

    def as_dict(self) -> dict[str, Any]:
        """Returns the `judge` block of an audit's summary."""
        classes = {
            name: {
                "judged": self.may_doubt(name),
                "reason": self.declined.get(name),
                "examples": each.examples,
                "held_out": each.is_held_out,
                "precision": round(each.precision, 4),
                "recall": round(each.recall, 4),
            }
            for name, each in self.agreements.items()
        }
        text = self._in_words()
        return {"name": self.name, "declined": self.declines_all, "text": text, "classes": classes}

    def _in_words(self) -> str:
        count = len(self.agreements)
        if self.declines_all:
            return (
                f"The audit declined to check the labels: the {self.name} is too weak to judge any "
                "class, or has too few examples to show otherwise."
            )
        if self.declined:
            return (
                f"The {self.name} judged {count - len(self.declined)} of {count} classes. The "
                "audit declined to check the labels of the others."
            )
        return f"The {self.name} judged every class."


def assess(
    name: Literal["model", "fitted classifier"],
    agreements: Mapping[str, Agreement],
    *,
    least_recall: float = _LEAST_RECALL,
    needs_two_classes: bool = False,
) -> Judge:
    """Declines each class on which the judge and the labels agree too little.

    Args:
        name: What the judge is.
        agreements: By class.
        least_recall: The share of a class's labels that the judge must confirm.
        needs_two_classes: Whether every finding sets one class against another.
    """
    reasons = {key: _reason(each, least_recall) for key, each in agreements.items()}
    passed = [key for key, reason in reasons.items() if reason is None]
    agreed = sum(each.agreed for each in agreements.values())
    if agreed < _LEAST_OVERALL_RECALL * sum(each.labelled for each in agreements.values()):
        reason = f"The judge confirms under {_LEAST_OVERALL_RECALL:.0%} of all classes' labels."
        reasons |= dict.fromkeys(passed, reason)
    elif needs_two_classes and len(passed) == 1:
        reasons[passed[0]] = "No other class is judged, so none can be suggested for it."
    return Judge(name, agreements, {key: reason for key, reason in reasons.items() if reason})


def images_to_measure(examples: np.ndarray, held_out: np.ndarray) -> tuple[np.ndarray, bool]:
    """Chooses the images on which a model is measured for a class, and says if they are held out.

    A model agrees with whatever it was trained on. So those images count only where the others
    hold too few examples.

    Args:
        examples: How many of the class each image has.
        held_out: Whether the model is known not to have been trained on each image.
    """
    if examples[held_out].sum() >= _LEAST_HELD_OUT or held_out.all():
        return held_out, True
    return np.ones_like(held_out), False


def _reason(agreement: Agreement, least_recall: float) -> str | None:
    if agreement.examples < _LEAST_EXAMPLES:
        return f"The class has {agreement.examples} example(s), and needs {_LEAST_EXAMPLES}."
    if agreement.recall < least_recall:
        return f"The judge confirms under {least_recall:.0%} of these labels."
    if agreement.precision < _LEAST_PRECISION:
        return f"The labels confirm under {_LEAST_PRECISION:.0%} of the judge's answers."
    return None
