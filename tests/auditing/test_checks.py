"""The audit's parts, against brute force and on cases made by hand."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

from hedgerow.auditing import labels, objects
from hedgerow.auditing.findings import Item
from hedgerow.data.readers.outlines import polygons
from hedgerow.data.records import ObjectMask, Objects, Record
from hedgerow.inference import images
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections
from hedgerow.inference.thresholds import Thresholds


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
        ([(0, 0, 10, "")], [(1, 0, 10, 0.3), (0, 0, 10, 0.2)], []),
        ([(0, 0, 10, "")], [(0, 0, 10, 0.9), (1, 0, 10, 0.6)], []),
        ([(0, 0, 10, ""), (1, 0, 10, "")], [(1, 0, 10, 0.9)], ["stray_box"]),
    ],
)
def test_what_speaks_against_a_box(given, found, kinds):
    """Each row has a class, a left and a right side, and then a flag or a score."""

    def columns(rows):
        corners = np.array([[row[1], 0, row[2], 10] for row in rows], float).reshape(-1, 4)
        return corners, np.array([row[0] for row in rows], int), [row[3] for row in rows]

    corners, classes, flags = columns(given)
    marks = (np.array([flag == name for flag in flags], bool) for name in ("crowd", "difficult"))
    labelled = Objects(corners, classes, *marks, np.ones(len(given)))
    corners, classes, scores = columns(found)
    result = Detections(None, ["a", "b"], corners, np.array(scores), classes, Thresholds(0.5))
    item = Item("", "train", Record("", None, objects=labelled))
    assert [finding.kind for finding in objects.box_findings(item, result)] == kinds


@pytest.mark.parametrize(("top", "scores"), [(12, []), (26, [0.9 * (1 - 4 / 20)])])
def test_an_objects_mask_is_compared_with_the_models(top, scores):
    box, one = np.array([[10.0, 10, 30, 30]]), np.zeros(1, int)
    drawn = ObjectMask(polygons([[(10, top), (30, top), (30, 30), (10, 30)]], ""), (40, 40))
    given = Objects(box, one, one > 0, one > 0, np.ones(1), np.array([drawn]))
    masks = np.fromiter([Patch(np.ones((20, 20), bool), 10, 10)], object)
    result = Detections(None, ["a"], box, np.array([0.9]), one, Thresholds(0.5), masks)
    record = Record("", images.Row(np.zeros((1, 40, 40), np.uint8), 0), (40, 40), objects=given)
    found = list(objects.mask_findings(Item("", "train", record), result))
    assert [each.score for each in found] == pytest.approx(scores)
    for each in found:
        reds = [np.mean(np.asarray(picture)[..., 0] > 64) for picture in each.draw()]
        assert reds == pytest.approx([80 / 1600, 400 / 1600], abs=0.005)
