"""Finds the validation images on which a model goes most wrong, and draws them."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Item
from hedgerow.data.masks import IGNORED
from hedgerow.data.readers.boxes import objects_of
from hedgerow.errors import some
from hedgerow.inference import drawing, images
from hedgerow.inference.model import Model
from hedgerow.inference.results import Classification, Detections, Segmentation
from hedgerow.tasks.detection import thresholds
from hedgerow.tasks.image_task import ImageTask
from hedgerow.tasks.segmentation.task import SemanticSegmentationTask

FALSE, MISSED = "#ff2d2d", "#00d5ff"
_SIDE, _TEXT_SIZE = 900, 11


@dataclasses.dataclass(frozen=True, eq=False)
class Mistake:
    file: str
    weights: dict[str, float]
    """How wrong the model is here, for each class that it is wrong about."""
    texts: dict[str, str]
    draw: Callable[[], list[Image.Image]]


def find(task: ImageTask, model: Model, items: Iterable[Item]) -> list[Mistake]:
    """The model's mistakes among `items`, the worst first."""
    return sorted(_every(task, model, items), key=lambda each: -sum(each.weights.values()))


def _every(task: ImageTask, model: Model, items: Iterable[Item]) -> Iterator[Mistake]:
    for item in items:
        try:
            result = item.seen_by(model)
        except images.UNREADABLE:
            continue
        if isinstance(result, Classification):
            found = _of_labels(item, result)
        elif isinstance(result, Detections):
            found = _of_boxes(item, result.confident())
        elif isinstance(result, Segmentation) and isinstance(task, SemanticSegmentationTask):
            found = _of_mask(item, result, task.true_mask(item.record))
        else:
            return
        if found.weights:
            yield found


def _of_labels(item: Item, result: Classification) -> Mistake:
    """A classifier's mistake, which weighs more the surer the model is of it."""
    given, said = [result.names[n] for n in item.record.class_ids()], result.labels
    chances = result.probabilities
    errors = {name: chances[name] for name in said if name not in given}
    errors |= {name: 1 - chances[name] for name in given if name not in said}
    texts = {
        "Label": ", ".join(given) or "none",
        "Model": ", ".join(f"{name} ({chances[name]:.0%})" for name in said) or "none",
    }
    return Mistake(item.file, errors, texts, lambda: [_shrunk(item, _SIDE // 2)])


def _of_mask(item: Item, result: Segmentation, truth: np.ndarray) -> Mistake:
    counted, names = truth != IGNORED, result.names
    is_wrong = counted & (truth != result.mask)
    shares, texts = np.bincount(truth[is_wrong]) / max(counted.sum(), 1), {}
    if share := shares.sum():
        pairs = np.bincount(truth[is_wrong].astype(int) * len(names) + result.mask[is_wrong])
        true, guessed = divmod(int(pairs.argmax()), len(names))
        texts = {"Wrong": f"{share:.1%} of the pixels, mostly {names[true]} as {names[guessed]}"}
    draw = functools.partial(pictures.with_masks, item, [truth, result.mask], names)
    return Mistake(
        item.file, {names[n]: shares[n] for n in np.flatnonzero(shares).tolist()}, texts, draw
    )


def _of_boxes(item: Item, found: Detections) -> Mistake:
    matching = thresholds.match(objects_of(item.record), found.boxes, found.scores, found.classes)
    objects, is_right, names = matching.objects, matching.matches >= 0, np.array(found.names)
    missed = np.setdiff1d(np.arange(len(objects.boxes)), matching.matches)
    said = names[matching.classes.astype(int)]
    false_names, missed_names = said[~is_right].tolist(), names[objects.classes[missed]].tolist()
    texts = {"False": _counted(false_names), "Missed": _counted(missed_names)}
    answers = zip(matching.boxes, said, matching.scores, is_right, strict=True)
    boxes = [
        (box, f"{name} {score:.2f}", "white" if ok else FALSE) for box, name, score, ok in answers
    ]
    boxes += [
        (objects.boxes[n], name, MISSED) for n, name in zip(missed, missed_names, strict=True)
    ]
    weights = collections.Counter(false_names + missed_names)
    return Mistake(item.file, dict(weights), texts, functools.partial(_outlined, item, boxes))


def _counted(names: Sequence[str]) -> str:
    counts = collections.Counter(names).most_common()
    return some(f"{count} {name}" for name, count in counts) or "none"


def _shrunk(item: Item, side: int) -> Image.Image:
    scale = side / max(item.record.size)
    width, height = (max(1, round(each * scale)) for each in item.record.size)
    return item.load(side).resize((width, height))


def _outlined(item: Item, boxes: list[tuple[np.ndarray, str, str]]) -> list[Image.Image]:
    """Draws each box in its colour, with its text. The mistakes come last, to lie on top."""
    picture = _shrunk(item, _SIDE)
    pen, scale = ImageDraw.Draw(picture), picture.width / item.record.size[0]
    for box, text, color in sorted(boxes, key=lambda each: each[2] != "white"):
        corners = (box * scale).tolist()
        pen.rectangle(corners, outline=color, width=1 if color == "white" else 3)
        drawing.tag(picture, corners[:2], text, ImageColor.getrgb(color)[:3], _TEXT_SIZE)
    return [picture]
