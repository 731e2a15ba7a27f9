from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ImageColor

from hedgerow.auditing.findings import Item
from hedgerow.evaluation import intervals
from hedgerow.inference.results import Classification, Detections, Segmentation
from hedgerow.inference.thresholds import Thresholds
from hedgerow.report import mistakes
from hedgerow.tasks import resolving
from tests import toy


def worst(name, toy_data, answer, count=2):
    """The mistakes of a model that gives `answer(task, record)` for each validation image."""
    _, task = resolving.resolve_with_task(toy.config(name, toy_data[name]))
    records = task.dataset(task.config.validation_data).records
    answers = (answer(task, number, record) for number, record in enumerate(records))
    model = SimpleNamespace(predict=lambda _: next(answers), codec=task.codec)
    model.unfiltered = model.predict
    items = [Item(str(number), "validation", each) for number, each in enumerate(records)]
    return mistakes.find(task, model, items)[:count], records


def test_the_surest_wrong_answers_come_first(toy_data):
    def answer(_, number, record):
        sureness = {3: 0.6, 5: 0.9, 7: 0.5}.get(number)
        scores = np.zeros(3)
        scores[(record.label + bool(sureness)) % 3] = sureness or 1
        return Classification(None, toy.NAMES, scores)

    found, records = worst("classification", toy_data, answer)
    assert [each.file for each in found] == ["5", "3"]
    label = records[5].label
    assert found[0].texts == {"Label": toy.NAMES[label], "Model": f"{toy.NAMES[label + 1]} (90%)"}


def test_false_and_missed_boxes_are_told_apart(toy_data):
    def answer(_, number, record):
        boxes, classes = record.objects.boxes, record.objects.classes
        if number == 1:
            boxes, classes = np.array([[0.0, 0, 3, 3]]), (classes + 1) % 3
        # The second box is below the threshold, and so no mistake.
        twice = np.tile(boxes, (2, 1)), np.array([0.9, 0.1]), np.tile(classes, 2)
        return Detections(None, toy.NAMES, *twice, Thresholds(0.5))

    (found,), records = worst("detection", toy_data, answer)
    objects = records[1].objects
    label = objects.classes[0]
    names = toy.NAMES[(label + 1) % 3], toy.NAMES[label]
    assert found.texts == {"False": f"1 {names[0]}", "Missed": f"1 {names[1]}"}
    (picture,) = found.draw()
    corner = objects.boxes[0, :2] * picture.width / records[1].size[0] + 1
    assert picture.getpixel((1, 1)) == ImageColor.getrgb(mistakes.FALSE)
    assert picture.getpixel(tuple(corner.astype(int))) == ImageColor.getrgb(mistakes.MISSED)


def test_a_masks_mistake_counts_only_labelled_pixels(toy_data):
    def answer(task, number, record):
        mask = np.maximum(task.true_mask(record), 0)
        return Segmentation(None, task.class_names, mask * (number != 2))

    (found,), records = worst("segmentation", toy_data, answer)
    _, _, (x0, y0, x1, y1) = toy.scene(102)
    width, height = records[2].size
    assert sum(found.weights.values()) == pytest.approx(
        (x1 - x0) * (y1 - y0) / (width * (height - 2))
    )


def test_an_accuracys_interval_is_wilsons():
    # Newcombe (1998), table I.
    assert intervals.of_accuracy(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_the_jackknife_of_a_mean_gives_students_interval():
    values = np.random.default_rng(0).normal(size=20)
    left_out = (values.sum() - values) / 19
    assert intervals.margin(left_out, 0.025) == pytest.approx(
        2.093 * values.std(ddof=1) / 20**0.5, rel=1e-4
    )
