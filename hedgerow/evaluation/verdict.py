"""Says in plain words whether a model is fit for use, and what would make it better."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from hedgerow.data.split_file import SplitFile
from hedgerow.evaluation import chance

Figures = Mapping[str, Any]

# With fewer independent images, no score says anything, not even a bad one.
_LEAST_TO_JUDGE, _LEAST_TO_TRUST = 8, 30
_FRAMES_FOR_AN_IMAGE = 10
_ABOUT_HALF = 0.55
_LEAST_SCORES = {"accuracy": 0.6, "mean_iou": 0.35}
_LEAST_TRAINING_SCORES = {"accuracy": 0.75, "mean_iou": 0.4, "AP50": 0.5, "meanPR-AUC": 0.6}
_LEAST_AP50_OF_SHAPES = 0.45
_LEAST_RISE = 0.01
# The finest level of the small detectors has a stride of 8.
_SMALL_SIDE = 12


@dataclasses.dataclass(frozen=True)
class Verdict:
    verdict: Literal["usable", "weak", "unproven"]
    reasons: list[str]
    next_steps: list[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known of a trained model. Whatever is missing is left out of the verdict."""

    metric: str
    validation: Figures
    test: Figures | None = None
    training: Figures | None = None
    """The figures on a sample of the training images."""
    split: SplitFile | None = None
    class_counts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """Each class's labelled images or objects in the training data."""
    curve: Sequence[float] = ()
    """The validation scores during training, in order."""
    losses: Sequence[float] = ()
    """The training losses, which stand in for a `curve` that was not measured."""
    longer_run: str | None = None
    """How to train for longer, if that can be done."""
    small_side: float | None = None
    """The side, on the model's input, of the box that only 5% of the boxes are smaller than."""
    larger_input: Sequence[int] | None = None
    """A larger `input_size`, if the images have the detail for it."""


def judge(facts: Facts) -> Verdict:
    """Gives `weak` for a model that is shown to be poor, and `unproven` if too little is shown."""
    count = independent_images(facts)
    faults = list(_faults(facts, count)) if count >= _LEAST_TO_JUDGE else []
    reasons, steps = [in_words(facts), *faults], list(_next_steps(facts, count))
    if count < _LEAST_TO_TRUST:
        reasons.append(
            f"The score rests on {count} independent image(s), which is too few to rely on."
        )
    is_proven = count >= _LEAST_TO_TRUST
    return Verdict("weak" if faults else "usable" if is_proven else "unproven", reasons, steps)


def independent_images(facts: Facts) -> int:
    """Counts the scored images whose groups training never saw.

    Copies of an image count once, and a video counts for every tenth frame.
    """
    if not facts.split or not facts.split.images:
        return sum(each["examples"] for each in (facts.validation, facts.test) if each)
    trained = {entry.group for entry in facts.split.of("train")}
    scored = facts.split.of("validation") + (facts.split.of("test") if facts.test else [])
    sizes = collections.Counter(entry.group for entry in scored if entry.group not in trained)
    return sum(math.ceil(size / _FRAMES_FOR_AN_IMAGE) for size in sizes.values())


def in_words(facts: Facts) -> str:
    """Says what the model gets right, in one sentence."""
    split, figures = ("test", facts.test) if facts.test else ("validation", facts.validation)
    if facts.metric == "accuracy":
        return f"It names {figures['accuracy']:.0%} of the {split} images rightly."
    if facts.metric == "mean_iou":
        return (
            f"It gets {figures['pixel_accuracy']:.0%} of the {split} pixels right. Its mask of a "
            f"typical class overlaps the true one by {figures['mean_iou']:.0%}."
        )
    if rates := _found_and_false(facts.validation):
        things, answers = ("objects", "boxes") if "AP" in figures else ("labels", "answers")
        return (
            f"It finds {rates[0]:.0%} of the {things} in the validation images, and "
            f"{rates[1]:.0%} of its {answers} are false."
        )
    return f"Its {split} {facts.metric} is {figures[facts.metric]:.3f}."


def class_scores(figures: Figures) -> dict[str, float]:
    """Each scored class's main figure, the weakest class first."""
    rows = figures.get("per_class", {}).items()
    scores = {name: own.get("recall", next(iter(own.values()))) for name, own in rows}
    known = {name: score for name, score in scores.items() if score is not None}
    return dict(sorted(known.items(), key=lambda item: item[1]))


def _found_and_false(figures: Figures) -> tuple[float, float] | None:
    """The share of true objects that the thresholds find, and of their answers that are false."""
    if "by_threshold" not in figures or "accuracy" in figures:
        return None
    # A model that never gets one right has no thresholds.
    rows = figures.get("at_thresholds", {}).get("per_class", {}).values()
    right, false, missed = (sum(row[key] for row in rows) for key in ("right", "false", "missed"))
    return (right / (right + missed), false / (right + false)) if right else (0.0, 1.0)


def _faults(facts: Facts, count: int) -> Iterator[str]:
    metric, figures = facts.metric, facts.test or facts.validation
    rates = _found_and_false(facts.validation)
    if chance.is_near(figures, count):
        yield "That cannot be told from guessing."
    elif figures[metric] < _LEAST_SCORES.get(metric, 0):
        yield "That is wrong too often for most uses."
    elif rates and min(rates[0], 1 - rates[1]) < _ABOUT_HALF:
        yield "So about half of them, or more, are missed or false."
    elif "box_AP" in figures and (figures["AP50"] or 0) < _LEAST_AP50_OF_SHAPES:
        yield f"But its masks or points are mostly wrong: their AP50 is {figures['AP50'] or 0:.2f}."
    if unfit := _unfit(facts):
        yield f"It has not learnt even its own training images: its {unfit} there."
    if _falls_on_test_data(facts):
        yield (
            f"Its test {metric} of {figures[metric]:.2f} is far below the "
            f"{facts.validation[metric]:.2f} of the validation images."
        )


def _unfit(facts: Facts) -> str | None:
    for name, least in _LEAST_TRAINING_SCORES.items():
        if facts.training and (score := facts.training.get(name)) is not None and score < least:
            return f"{name} is {score:.2f}"
    return None


def _falls_on_test_data(facts: Facts) -> bool:
    if not facts.test:
        return False
    ours, theirs = facts.validation[facts.metric], facts.test[facts.metric]
    # As for a share of images, which is about right for the other metrics too.
    luck = 2 * math.sqrt(max(theirs * (1 - theirs), 0.05) / facts.test["examples"])
    return ours - theirs > max(0.15, ours / 4, luck)


def _next_steps(facts: Facts, count: int) -> Iterator[str]:
    if count < _LEAST_TO_TRUST:
        yield f"Label more images, until at least {_LEAST_TO_TRUST} unrelated ones are held out."
    if count < _LEAST_TO_JUDGE:
        return
    is_guessing = chance.is_near(facts.validation, count)
    if is_guessing and not _unfit(facts):
        yield "Check that the labels belong to their images, for example with `hedgerow audit`."
        return
    if _falls_on_test_data(facts):
        yield "Add training images that are like the test images, and set task.group_by."
    if facts.longer_run and (sign := _still_learning(facts)):
        yield f"Train for longer: {sign}. {facts.longer_run}"
    yield from _rare_classes(facts)
    small, whole = facts.validation.get("APs"), facts.validation.get("AP")
    is_small = facts.small_side is not None and facts.small_side < _SMALL_SIDE
    if facts.larger_input and is_small and small is not None and small < 0.7 * (whole or 0):
        size = ",".join(map(str, facts.larger_input))
        yield (
            f"Small objects have an AP of {small:.2f}, against {whole:.2f} for all. Try a larger "
            f"input, which is slower: --params_override=task.model.input_size=[{size}]"
        )


def _still_learning(facts: Facts) -> str | None:
    """The evidence that more steps would help, if there is any."""
    if len(facts.curve) > 1:
        before, after = _last_part(facts.curve)
        if after - before >= _LEAST_RISE:
            return f"the validation {facts.metric} still rose from {before:.3f} to {after:.3f}"
    elif len(facts.losses) > 1:
        before, after = _last_part(facts.losses)
        if after < 0.9 * before:
            return f"the training loss still fell from {before:.3g} to {after:.3g}"
    return "it does not yet fit its training images" if _unfit(facts) else None


def _last_part(values: Sequence[float]) -> tuple[float, float]:
    """The means of a curve's third and last fifths."""
    fifths = np.array_split(np.repeat(values, 5), 5)
    return fifths[2].mean(), fifths[4].mean()


def _rare_classes(facts: Facts) -> Iterator[str]:
    """Names the weak classes that also have few examples."""
    scores, counts = class_scores(facts.validation), facts.class_counts
    if len(scores) < 2 or not counts:
        return
    usual_score, usual_count = statistics.mean(scores.values()), statistics.mean(counts.values())
    weak = (name for name, score in scores.items() if score < 0.8 * usual_score)
    for name in [name for name in weak if counts.get(name, math.inf) < usual_count][:3]:
        yield (
            f"Add examples of {name}: it has {counts[name]:,} in the training data, and scores "
            f"{scores[name]:.2f}, against {usual_score:.2f} for a typical class."
        )
