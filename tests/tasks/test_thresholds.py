"""Thresholds, against scikit-learn, pycocotools and a scene that is counted by hand."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

from hedgerow.data.records import Objects, Record
from hedgerow.inference.thresholds import Thresholds
from hedgerow.tasks.detection import thresholds as detection
from hedgerow.tasks.thresholds import CURVE_THRESHOLDS, ScoredPredictions, best_threshold


def _record(boxes, classes, crowd=None, difficult=None):
    flags = [
        np.zeros(len(boxes), bool) if f is None else np.array(f, bool) for f in (crowd, difficult)
    ]
    objects = Objects(np.array(boxes, float), np.array(classes), *flags, np.ones(len(boxes)))
    return Record(name="a", image=None, size=(100, 100), objects=objects)


@hypothesis.given(
    strategies.lists(strategies.tuples(strategies.integers(0, 8), strategies.booleans())),
    strategies.integers(0, 3),
    strategies.sampled_from([1 / 8, 1e-6]),
)
def test_no_threshold_has_a_better_f1(guesses, unseen, step):
    levels, is_right = np.array([(4, True), *guesses]).T
    scores, is_right = (levels * step).astype("f"), is_right.astype(bool)

    def f1(least):
        kept = scores >= np.float32(least)
        return 2 * is_right[kept].sum() / (kept.sum() + is_right.sum() + unseen)

    chosen = best_threshold(scores, is_right, is_right.sum() + unseen)
    assert f1(chosen) == pytest.approx(max(map(f1, scores)))


def test_curves_and_counts_are_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.random((200, 3)) < [0.5, 0.1, 0]
    scores = 0.3 * truth + 0.7 * random.random(truth.shape)
    flat = np.tile(np.arange(3), 200), scores.ravel(), truth.ravel()
    found = ScoredPredictions("abc", *flat, truth.sum(axis=0)).figures()
    assert list(found["thresholds"]["by_class"]) == list(found["by_threshold"]) == ["a", "b"]
    for own, wanted, name in zip(scores.T, truth.T, "ab", strict=False):
        precision, recall, _ = metrics.precision_recall_curve(wanted, own)
        best = np.max(2 * precision * recall / (precision + recall))
        assert found["at_thresholds"]["per_class"][name]["F1"] == pytest.approx(best, abs=1e-4)
        kept, curves = own >= CURVE_THRESHOLDS[13], found["by_threshold"][name]
        assert [curves["precision"][13], curves["recall"][13]] == pytest.approx(
            [metrics.precision_score(wanted, kept), metrics.recall_score(wanted, kept)], abs=1e-4
        )


def test_a_scene_counted_by_hand():
    boxes = [[x, 0, x + 10, 10] for x in (0, 20, 40, 60, 80)] + [[0, 50, 100, 100]]
    record = _record(boxes, [0, 0, 1, 1, 0, 0], [0] * 5 + [1], [0] * 4 + [1, 0])
    rows = [
        [1, 0, 0, 10, 10, 0.9, 1],  # Right.
        [1, 1, 0, 10, 10, 0.8, 1],  # The same object again.
        [1, 40, 0, 10, 10, 0.75, 1],  # A dog taken for a cat.
        [1, 20, 0, 10, 10, 0.7, 1],  # Right.
        [1, 80, 0, 10, 10, 0.95, 1],  # Difficult.
        [1, 5, 60, 10, 10, 0.95, 1],  # In the crowd.
        [1, 60, 0, 10, 10, 0.3, 2],  # Right.
        [1, 60, 30, 10, 10, 0.1, 2],  # Nothing there.
        [2, 0, 0, 10, 10, 0.6, 1],  # Right, and so worth the two false ones above.
        [3, 0, 0, 0, 0, 0, 0],  # An image with no detection.
    ]
    lone = _record(boxes[:1], [0])
    found = detection.figures([record, lone, lone], ["cat", "dog"], np.array(rows))
    assert found["thresholds"] == {"min_score": 0.2, "by_class": {"cat": 0.3, "dog": 0.2}}
    counts = found["at_thresholds"]
    assert counts["confusion_matrix"] == [[3, 0, 1], [1, 1, 0], [1, 0, 0]]
    assert [[c["right"], c["false"], c["missed"]] for c in counts["per_class"].values()] == [
        [3, 2, 1],
        [1, 0, 1],
    ]


@pytest.mark.parametrize(("labelled", "pairs"), [([0], None), ([0, 1], [["cat", "dog"]])])
def test_a_second_class_counts_only_where_the_labels_share_a_box(labelled, pairs):
    record = _record([[0, 0, 10, 10]] * len(labelled), labelled)
    rows = np.array([[1, 0, 0, 10, 10, 0.9, 1], [1, 0, 0, 10, 9, 0.8, 2]])
    found = detection.figures([record], ["cat", "dog"], rows)
    assert found["thresholds"].get("overlapping") == pairs
    dog = found["at_thresholds"]["per_class"]["dog"]
    assert (dog["right"], dog["false"], dog["missed"]) == (len(labelled) - 1, 0, 0)
    assert found["by_threshold"]["cat"]["precision"][0] == 1


def test_detections_are_matched_as_coco_matches_them():
    random, records, rows, truth = np.random.default_rng(0), [], [], COCO()
    truth.dataset = {"info": {}, "categories": [{"id": 1}, {"id": 2}], "annotations": []}
    truth.dataset["images"] = [{"id": number} for number in range(1, 21)]
    for image in range(1, 21):
        boxes = np.hstack([random.uniform(0, 30, (6, 2)), random.uniform(15, 30, (6, 2))])
        classes, crowd = random.integers(2, size=6), random.random(6) < 0.15
        records.append(_record(boxes + np.pad(boxes[:, :2], [(0, 0), (2, 0)]), classes, crowd))
        for box, number, is_crowd in zip(boxes, classes + 1, crowd, strict=True):
            keys = {"bbox": box.tolist(), "area": 1, "iscrowd": int(is_crowd), "id": len(rows) + 1}
            truth.dataset["annotations"].append(keys | {"image_id": image, "category_id": number})
            rows += [
                [image, *(box + random.normal(0, 3, 4)), random.random(), number] for _ in "ab"
            ]
    fixed = Thresholds(0.3, overlapping=[("a", "b")])
    found = detection.figures(records, "ab", np.array(rows), fixed)["at_thresholds"]["overall"]
    truth.createIndex()
    kept = np.array([row for row in rows if row[5] >= found["min_score"]])
    (evaluation := COCOeval(truth, truth.loadRes(kept), "bbox")).evaluate()
    whole = [each for each in evaluation.evalImgs if each and each["aRng"] == [0, 1e10]]
    hits = np.concatenate(
        [each["dtMatches"][0][~each["dtIgnore"][0].astype(bool)] for each in whole]
    )
    assert (found["right"], found["false"]) == ((hits > 0).sum(), (hits == 0).sum())
    assert found["false"] > 0 < found["missed"]
