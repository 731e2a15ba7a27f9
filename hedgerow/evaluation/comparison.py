"""Compares two models on the same images, with a paired interval for their difference."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.task import DataConfig
from hedgerow.data.dataset import DataSet
from hedgerow.errors import UserError
from hedgerow.evaluation import intervals, verdict
from hedgerow.evaluation.predictors import Predictor
from hedgerow.inference.runtimes.runtime import Outputs
from hedgerow.tasks import resolving, thresholds
from hedgerow.tasks.image_task import ImageTask

# Two runs of one config differ by about this much, which no number of images would show.
_BETWEEN_SEEDS = 0.01


class _WithMoreClasses(Predictor):
    """A model whose task has further classes after its own, which it never gives."""

    def run(self, pixels: np.ndarray) -> Outputs:
        outputs = dict(super().run(pixels))
        if (own := outputs.get("probabilities")) is not None and own.ndim == 2:
            more = len(self.task.class_names) - own.shape[1]
            outputs["probabilities"] = np.pad(own, [(0, 0), (0, more)])
        return outputs


@dataclasses.dataclass(frozen=True)
class Contender:
    """A model, with a task that reads the data with all of its classes."""

    name: str
    predictor: Predictor
    lacks: Sequence[str] = ()
    """The data's classes that the model does not have."""

    @classmethod
    def on_new_data(cls, name: str, config: ExperimentConfig, predictor: Predictor) -> "Contender":
        """Sets a model to score all the images of its config's data that it was not trained on."""
        if reads_new_data(predictor.task):
            return cls(name, predictor)
        known, config = predictor.task.class_names, config.replace()
        config.task.override({"class_names": None, "model": {"num_classes": None}})
        (data := DataSet(config.task.replace())).settle()
        # A bare number may be the id of a class that the model has a name for.
        unknown = (each for each in data.class_names if each not in known)
        lacks = [each for each in unknown if not each.isdecimal() or int(each) >= len(known)]
        config.task.class_names = [*known, *lacks]
        config.task.model.num_classes = len(known) + len(lacks)
        task = resolving.as_image_task(resolving.task_of(config))
        task.data.score_all_new()
        codec = predictor.codec or predictor.task.codec
        return cls(name, _WithMoreClasses(task, predictor.runtime, codec), lacks)

    def params(self, split: str) -> DataConfig:
        return self.predictor.task.data.given.params(split)

    def images(self, split: str) -> list[str]:
        """The names of the split's images that the model was not trained on."""
        found = self.predictor.task.data.get(self.params(split))
        return [record.name for record in found.records] if found else []

    def count(self, split: str, names: Sequence[str]) -> collections.Counter[str]:
        """How often the images `names` are labelled with each class. Masks are not counted."""
        task, wanted = self.predictor.task, set(names)
        records = (each for each in task.dataset(self.params(split)).records if each.name in wanted)
        return collections.Counter(task.class_names[n] for r in records for n in r.class_ids())


def reads_new_data(task: ImageTask) -> bool:
    """Sets `task` to score every image that is new to it. False if its classes do not suffice."""
    try:
        task.data.score_all_new()
        task.data.every()
    except UserError:  # Any other fault shows again when the data is read with more classes.
        return False
    return True


def compare(old: Contender, new: Contender) -> dict[str, Any]:
    """Scores both on each split, and says which is `better` over all: `old`, `new` or `level`."""
    metric, splits = new.predictor.task.main_metric, {}
    for split in ("validation", "test"):
        shared = set(old.images(split)) & set(new.images(split))
        # By the file's own name first, so that a fold has neighbouring frames, but many classes.
        if names := sorted(shared, key=lambda name: (PurePath(name).name, name)):
            splits[split] = _compare_on(split, names, old, new)
    if not splits:
        raise UserError(
            f"there is no image that neither {old.name} nor {new.name} was trained on. Give new "
            "labelled images as --data."
        )
    # The splits share no image, so their errors are independent.
    weights = np.array([each["examples"] for each in splits.values()], float)
    weights /= weights.sum()
    gain = weights @ [each["gain"] for each in splits.values()]
    reach = np.linalg.norm(weights * [(each["high"] - each["low"]) / 2 for each in splits.values()])
    heading = {"old": old.name, "new": new.name, "main_metric": metric}
    return heading | _judged(gain, float(reach)) | splits


def _compare_on(split: str, names: list[str], old: Contender, new: Contender) -> dict[str, Any]:
    metric, both = new.predictor.task.main_metric, (old, new)
    # For each model: the figures of all the images, and then of all but each fold.
    scored = [intervals.by_fold(c.predictor, c.params(split), names) for c in both]
    scores = [[each[metric] for each in own] for own in scored]
    overall, counts = _difference(scores[0], scores[1], 1 / len(names)), new.count(split, names)
    by_class = [[verdict.class_scores(each) for each in own] for own in scored]
    per_class: dict[str, Any] = {}
    for name in by_class[1][0] | by_class[0][0]:
        scores = [[each.get(name, np.nan) for each in own] for own in by_class]
        # The rule of three, for a class whose few images all agree.
        per_class[name] = _difference(scores[0], scores[1], 3 / (counts[name] or len(names)))
        for side, each in zip(("old", "new"), both, strict=True):
            if name in each.lacks:
                per_class[name] |= {side: None, "lacking": side}
    old_figures, new_figures = (thresholds.without_chosen(own[0]) for own in scored)
    figures: Mapping[str, Any] = {"old": old_figures, "new": new_figures}
    return {"examples": len(names), **overall, "per_class": per_class, "figures": figures}


def _difference(old: Sequence[float], new: Sequence[float], least_reach: float) -> dict[str, Any]:
    """The new score less the old, with its 95% interval. Each is a score and then its folds'."""
    gain, *left_out = np.subtract(new, old)
    known = np.array(left_out)[np.isfinite(left_out)]
    reach = max(intervals.margin(known, intervals.TAIL) if len(known) > 1 else 1.0, least_reach)
    return {"old": _number(old[0]), "new": _number(new[0])} | _judged(gain, reach)


def _judged(gain: float, reach: float) -> dict[str, Any]:
    """A model is better only if all of the interval lies beyond what another seed would change."""
    low, high = np.clip([gain - reach, gain + reach], -1, 1)
    better = "new" if low > _BETWEEN_SEEDS else "old" if high < -_BETWEEN_SEEDS else "level"
    return {"gain": _number(gain), "low": _number(low), "high": _number(high), "better": better}


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
