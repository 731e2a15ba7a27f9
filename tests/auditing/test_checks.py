"""The audit's parts, against brute force and on cases made by hand."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

from hedgerow.auditing import labels, masks, objects
from hedgerow.auditing.findings import Item
from hedgerow.data.readers.outlines import polygons
from hedgerow.data.records import ObjectMask, Objects, Record
from hedgerow.inference import images
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections
from hedgerow.inference.thresholds import Thresholds


def _scene(given, found):
    """Each row has a class, a left and a right side, and then a flag or a score."""

    def columns(rows):
        corners = np.array([[row[1], 0, row[2], 10] for row in rows], float).reshape(-1, 4)
        return corners, np.array([row[0] for row in rows], int), [row[3] for row in rows]

    corners, classes, flags = columns(given)
    marks = (np.array([flag == name for flag in flags], bool) for name in ("crowd", "difficult"))
    labelled = Objects(corners, classes, *marks, np.ones(len(given)))
    corners, classes, scores = columns(found)
    result = Detections(None, ["a", "b"], corners, np.array(scores), classes, Thresholds(0.5))
    return Item("", "train", Record("", None, objects=labelled)), result


def _disputes(item, result):
    return list(objects.disputes([objects.compare(item, result)], np.full(2, 0.5), result.names))


def test_scores_are_those_of_a_fit_without_the_image_and_its_copies():
    vectors = np.random.default_rng(0).normal(size=(30, 50))
    given, originals = np.arange(30) ** 2 % 3, np.array([*range(27), 0, 0, 5])
    ((_, scores),) = labels.left_out_scores(vectors, given, originals)
    inputs, weights = np.c_[vectors, np.ones(30)], compute_sample_weight("balanced", given[:27])
    for row, original in enumerate(originals):
        rest = np.delete(np.arange(27), original)
        fit = Ridge(5, fit_intercept=False).fit(inputs[rest], np.eye(2)[given[rest]], weights[rest])
        np.testing.assert_allclose(scores[row], fit.predict(inputs[[row]])[0], atol=1e-9)


@pytest.mark.parametrize(
    ("given", "found", "kinds"),
    [
        ([(0, 0, 10, "")], [(0, 0, 10, 0.1)], []),
        ([(0, 0, 10, "")], [(0, 0, 25, 0.9)], []),
        ([(0, 0, 99, "crowd")], [(0, 5, 10, 0.9)], []),
        ([(0, 0, 10, "difficult")], [], []),
        ([], [(0, 0, 10, 0.2)], []),
        ([], [(0, 0, 10, 0.9), (1, 0, 10, 0.8)], ["missing_box"]),
        ([(0, 0, 10, "")], [(1, 0, 10, 0.9), (0, 0, 10, 0.2)], ["misnamed_box"]),
        ([(0, 0, 10, "")], [(1, 0, 10, 0.3)], ["misnamed_box"]),
        ([(0, 0, 10, "")], [(1, 0, 10, 0.1)], []),
        ([(0, 0, 10, "")], [(1, 0, 10, 0.3), (0, 0, 10, 0.2)], []),
        ([(0, 0, 10, "")], [(0, 0, 10, 0.9), (1, 0, 10, 0.6)], []),
        ([(0, 0, 10, ""), (1, 0, 10, "")], [(1, 0, 10, 0.9)], []),
        ([(0, 0, 10, ""), (0, 20, 30, "")], [(0, 0, 10, 0.9)], ["stray_box"]),
        ([(0, 0, 10, ""), (0, 20, 30, "")], [(0, 0, 10, 0.1)], []),
    ],
)
def test_what_speaks_against_a_box(given, found, kinds):
    assert [finding.kind for finding in _disputes(*_scene(given, found))] == kinds


def test_a_box_is_not_stray_at_a_size_that_the_model_does_not_see():
    large = [(0, 200 * n, 200 * n + 100, "") for n in range(60)]
    small = [(0, 200 * n + 150, 200 * n + 155, "") for n in range(20)]
    found = [(*row[:3], 0.9) for row in large[:-1]]
    (stray,) = _disputes(*_scene(small + large, found))
    assert stray.details["box"] == [11800, 0, 11900, 10]


@pytest.mark.parametrize(
    ("scores", "is_right", "least"),
    [
        ([0.9, 0.8, 0.4, 0.2], [1, 1, 0, 1], 0.6),
        ([0.9, 0.5, 0.5, 0.5], [1, 1, 0, 0], 0.7),
        ([0.9, 0.8], [1, 1], 0.4),
        ([0.9, 0.8], [0, 1], np.inf),
        ([], [], np.inf),
    ],
)
def test_detections_are_confident_while_two_in_three_are_right(scores, is_right, least):
    assert objects.confident_score(np.array(scores), np.array(is_right)) == pytest.approx(least)


def test_a_detector_doubts_only_the_classes_that_it_finds():
    """It is good at `a`, and calls most of `b` an `a`. One `a` has no box."""
    good = [_scene([(0, 0, 10, "")], [(0, 0, 10, 0.9)])] * 30
    confused = [_scene([(1, 0, 10, "")], [(0, 0, 10, 0.8)])] * 6
    lucky = [_scene([(1, 0, 10, "")], [(1, 0, 10, 0.8)])] * 2
    scenes = [*good, *confused, *lucky, _scene([], [(0, 0, 10, 0.9)])]
    model, found = objects.findings(scenes, ["a", "b"], np.ones(len(scenes), bool))
    assert [finding.kind for finding in found] == ["missing_box"]
    assert list(model.declined) == ["b"]
    assert (model.agreements["a"].precision, model.agreements["b"].recall) == (30 / 31, 2 / 8)


def test_a_detector_that_only_knows_its_training_images_is_declined():
    learned = [_scene([(0, 0, 10, "")], [(0, 0, 10, 0.9)])] * 90
    new = [_scene([(0, 0, 10, "")], [(0, 20, 30, 0.9)])] * 10
    model, found = objects.findings(learned + new, ["a", "b"], np.arange(100) >= 90)
    assert (model.declines_all, found) == (True, [])


def test_a_detector_that_misses_most_objects_is_declined_even_in_its_best_class():
    found_one = _scene([(0, 0, 10, ""), *[(1, 20, 30, "")] * 4], [(0, 0, 10, 0.9)])
    model, _ = objects.findings([found_one] * 20, ["a", "b"], np.ones(20, bool))
    assert (model.agreements["a"].recall, model.declines_all) == (1, True)


def test_a_segmenter_doubts_only_the_classes_that_it_finds():
    """It calls most of `c` a `b`. In the first image, `b` is labelled `a`."""
    truth = np.repeat([0, 1, 2], [20, 20, 5])[:, None].repeat(30, axis=1)
    items = [Item(str(number), "train", Record("", None)) for number in range(12)]

    def masks_of(item):
        predicted = np.where((truth == 2) & (int(item.file) > 3), 1, truth)
        return np.where((truth == 1) & (item.file == "0"), 0, truth), predicted

    model, found = masks.findings(items, masks_of, "abc", np.ones(12, bool))
    assert list(model.declined) == ["c"]
    assert [(each.file, each.classes) for each in found] == [("0", ["a", "b"])]


@pytest.mark.parametrize("has_several", [False, True])
def test_the_fitted_classifier_declines_classes_that_look_alike(has_several):
    """`c` and `d` look the same, and `e` has three images. The first `a` is labelled `b`."""
    truth = np.repeat(range(5), [40, 40, 40, 40, 3])
    noise = np.random.default_rng(0).normal(0, 0.05, (len(truth), 8))
    vectors = np.eye(8)[np.where(truth == 3, 2, truth)] + noise
    items = []
    for row, label in enumerate([1, *truth[1:].tolist()]):
        record = Record("", None, labels=(label,)) if has_several else Record("", None, label=label)
        items.append(Item(str(row), "train", record))
    check = labels.of_several_each if has_several else labels.of_one_each
    head, found = check(items, vectors, np.arange(len(items)), "abcde")
    assert list(head.declined) == ["c", "d", "e"]
    assert {each.file for each in found} == {"0"}


@pytest.mark.parametrize(("top", "scores"), [(12, []), (26, [0.9 * (1 - 4 / 20)])])
def test_an_objects_mask_is_compared_with_the_models(top, scores):
    box, one = np.array([[10.0, 10, 30, 30]]), np.zeros(1, int)
    drawn = ObjectMask(polygons([[(10, top), (30, top), (30, 30), (10, 30)]], ""), (40, 40))
    given = Objects(box, one, one > 0, one > 0, np.ones(1), np.array([drawn]))
    patches = np.fromiter([Patch(np.ones((20, 20), bool), 10, 10)], object)
    result = Detections(None, ["a"], box, np.array([0.9]), one, Thresholds(0.5), patches)
    record = Record("", images.Row(np.zeros((1, 40, 40), np.uint8), 0), (40, 40), objects=given)
    found = _disputes(Item("", "train", record), result)
    assert [each.score for each in found] == pytest.approx(scores)
    for each in found:
        reds = [np.mean(np.asarray(picture)[..., 0] > 64) for picture in each.draw()]
        assert reds == pytest.approx([80 / 1600, 400 / 1600], abs=0.005)
