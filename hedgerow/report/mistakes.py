"""Finds the validation images on which a model goes most wrong, and draws them."""

import collections
import dataclasses
import functools
import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Item
from hedgerow.data.masks import IGNORED
from hedgerow.data.readers.boxes import objects_of
from hedgerow.errors import some
from hedgerow.inference import images
from hedgerow.inference.model import Model
from hedgerow.inference.results import Classification, Detections, Segmentation
from hedgerow.tasks.detection import thresholds
from hedgerow.tasks.image_task import ImageTask
from hedgerow.tasks.segmentation.task import SemanticSegmentationTask

FALSE, MISSED = "#ff2d2d", "#00d5ff"
_SIDE = 560


@dataclasses.dataclass(frozen=True)
class Mistake:
    file: str
    weight: float
    """Orders the mistakes."""
    texts: dict[str, str]
    draw: Callable[[], list[Image.Image]]


def worst(task: ImageTask, model: Model, items: Iterable[Item], count: int) -> list[Mistake]:
    """The model's `count` worst mistakes among `items`, the worst first."""
    return heapq.nlargest(count, _every(task, model, items), lambda each: each.weight)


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
        if found.weight > 0:
            yield found


def _of_labels(item: Item, result: Classification) -> Mistake:
    """A classifier's mistake, which weighs more the surer the model is of it."""
    given, said = [result.names[n] for n in item.record.class_ids()], result.labels
    chances = result.probabilities
    errors = [chances[name] for name in said if name not in given]
    if result.thresholds:
        errors += [1 - chances[name] for name in given if name not in said]
    texts = {
        "Label": ", ".join(given) or "none",
        "Model": ", ".join(f"{name} ({chances[name]:.0%})" for name in said) or "none",
    }
    return Mistake(item.file, sum(errors), texts, functools.partial(pictures.whole, item))


def _of_mask(item: Item, result: Segmentation, truth: np.ndarray) -> Mistake:
    counted, names = truth != IGNORED, result.names
    is_wrong = counted & (truth != result.mask)
    share, texts = is_wrong.sum() / max(counted.sum(), 1), {}
    if share:
        pairs = np.bincount(truth[is_wrong].astype(int) * len(names) + result.mask[is_wrong])
        true, guessed = divmod(int(pairs.argmax()), len(names))
        texts = {"Wrong": f"{share:.1%} of the pixels, mostly {names[true]} as {names[guessed]}"}
    draw = functools.partial(pictures.with_masks, item, [truth, result.mask], names)
    return Mistake(item.file, float(share), texts, draw)


def _of_boxes(item: Item, found: Detections) -> Mistake:
    matching = thresholds.match(objects_of(item.record), found.boxes, found.scores, found.classes)
    objects, is_right = matching.objects, matching.matches >= 0
    missed = np.setdiff1d(np.arange(len(objects.boxes)), matching.matches)
    texts = {
        "False": _counted(matching.classes[~is_right], found.names),
        "Missed": _counted(objects.classes[missed], found.names),
    }
    boxes = {
        "white": matching.boxes[is_right],
        FALSE: matching.boxes[~is_right],
        MISSED: objects.boxes[missed],
    }
    count = len(boxes[FALSE]) + len(missed)
    return Mistake(item.file, count, texts, functools.partial(_outlined, item, boxes))


def _counted(classes: np.ndarray, names: Sequence[str]) -> str:
    counts = collections.Counter(classes.astype(int).tolist()).most_common()
    return some(f"{count} {names[number]}" for number, count in counts) or "none"


def _outlined(item: Item, boxes: dict[str, np.ndarray]) -> list[Image.Image]:
    scale = _SIDE / max(item.record.size)
    width, height = (max(1, round(side * scale)) for side in item.record.size)
    picture = item.load(_SIDE).resize((width, height))
    pen = ImageDraw.Draw(picture)
    for color, own in boxes.items():
        for box in (own * scale).tolist():
            pen.rectangle(box, outline=color, width=1 if color == "white" else 3)
    return [picture]
