import contextlib
import io

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from official.vision.losses import focal_loss
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import special
from sklearn import metrics

from hedgerow.data.records import Objects, Record
from hedgerow.tasks import resolving
from hedgerow.tasks.classification.label_kinds import ManyLabels
from hedgerow.tasks.classification.scorer import ClassificationScorer
from hedgerow.tasks.detection.boxes import encode
from hedgerow.tasks.detection.scorer import FIGURES, DetectionScorer
from hedgerow.tasks.segmentation.scorer import SegmentationScorer
from tests import toy

NAMES = ["a", "b", "c", "d"]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def _task(name, toy_data, *keys):
    return resolving.resolve_with_task(toy.config(name, toy_data[name], *keys))[1]


def test_the_classification_loss_smooths_and_mixes_labels(toy_data, random):
    logits = random.normal(size=(2, 3)).astype("f")
    batch = {"label": [0, 1], "other_label": [2, 1], "other_share": tf.constant([0.25, 0.5])}
    task = _task("classification", toy_data, "task.train_data.mixup_and_cutmix={}")
    (loss,) = task.build_losses(batch, tf.constant(logits)).values()
    expected = tf_keras.losses.categorical_crossentropy(
        [[0.75, 0, 0.25], [0, 1, 0]], logits, True, 0.1
    )
    np.testing.assert_allclose(loss.values, expected, rtol=1e-5)


@pytest.mark.parametrize("share", [1.0, 0.25])
def test_the_segmentation_loss_weighs_smooths_ignores_and_mines(share, toy_data, random):
    keys = "task.losses={class_weights: [1, 2, 3, 4], label_smoothing: 0.2},"
    keys += f"task.losses.top_k_percent_pixels={share}"
    logits = random.normal(size=(1, 48, 64, 4)).astype("f")
    mask = random.integers(-1, 4, (1, 48, 64), dtype=np.int32)
    (loss,) = (
        _task("segmentation", toy_data, keys)
        .build_losses({"mask": mask}, tf.constant(logits))
        .values()
    )
    labels = mask[mask >= 0]
    each = tf_keras.losses.categorical_crossentropy(np.eye(4)[labels], logits[mask >= 0], True, 0.2)
    hardest = np.sort(each.numpy() * (labels + 1))[::-1][: int(share * 48 * 64)]
    assert float(loss.values[0] / loss.weights[0]) == pytest.approx(hardest.mean(), rel=1e-4)


def test_the_focal_loss_equals_gardens(toy_data, random):
    task = _task("detection", toy_data)
    batch = task.training_feed(task.config.train_data).batch(0)
    shapes = tf.nest.map_structure(lambda t: t.shape, task.build_model()(batch["image"]))
    outputs = tf.nest.map_structure(
        lambda s: tf.constant(random.normal(0, 4, s), tf.float32), shapes
    )
    labels, logits = batch["anchor_classes"], task.raw_outputs(outputs)["class_logits"]
    gardens = focal_loss.FocalLoss(0.25, 1.5, reduction="sum")
    expected = gardens(tf.one_hot(labels, 3), logits, sample_weight=(labels != -2)[..., None] * 1.0)
    loss = task.build_losses(batch, outputs)["cls_loss"]
    assert np.sum(loss.values) == pytest.approx(float(expected), rel=1e-4)
    assert np.sum(loss.weights) == (labels >= 0).sum()


def test_classification_figures_equal_scikit_learns(random):
    labels, scores = random.integers(4, size=200), random.random((200, 4))
    scorer = ClassificationScorer([Record("", None, label=label) for label in labels], NAMES, 2)
    for index, row in enumerate(scores):
        scorer.add(index, {"probabilities": row})
    figures, guesses = scorer.result(scorer.rows()), scores.argmax(axis=1)
    assert figures["accuracy"] == metrics.accuracy_score(labels, guesses)
    assert figures["top_2_accuracy"] == metrics.top_k_accuracy_score(labels, scores, k=2)
    assert figures["confusion_matrix"] == metrics.confusion_matrix(labels, guesses).tolist()
    for key, score in (("precision", metrics.precision_score), ("recall", metrics.recall_score)):
        assert [row[key] for row in figures["per_class"].values()] == list(
            score(labels, guesses, average=None)
        )


def test_segmentation_figures_equal_scikit_learns(random):
    truths, guesses = random.integers(-1, 3, (5, 9, 7)), random.integers(3, size=(5, 9, 7))
    scorer = SegmentationScorer(lambda index, _: (truths[index], guesses[index]), NAMES, range(4))
    for index in range(5):
        scorer.add(index, {})
    figures, pairs = scorer.result(scorer.rows()), (truths[truths >= 0], guesses[truths >= 0])
    assert figures["mean_iou"] == pytest.approx(metrics.jaccard_score(*pairs, average="macro"))
    assert figures["pixel_accuracy"] == metrics.accuracy_score(*pairs)
    assert figures["per_class"]["d"]["iou"] is None


def _record(boxes, classes, crowd=False, difficult=False):
    boxes = np.array(boxes, float)
    flags = (np.broadcast_to(flag, len(boxes)) for flag in (crowd, difficult))
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return Record("", None, (640, 480), objects=Objects(boxes, np.array(classes), *flags, areas))


def _score(records, found):
    scorer = DetectionScorer(records, NAMES, lambda prediction, _: prediction)
    for index, detections in enumerate(found):
        scorer.add(index, tuple(map(np.array, detections)))
    return scorer.result(scorer.rows())


def test_detection_figures_equal_pycocotools(random):
    records, found, annotations, rows = [], [], [], []
    for image in range(12):
        starts, sides = random.uniform(0, 300, (8, 2)), random.uniform(10, 150, (8, 2))
        boxes, classes = np.hstack([starts, starts + sides]), random.integers(3, size=8)
        records.append(_record(boxes, classes, crowd=np.arange(8) == 0))
        guesses, scores = (
            boxes + np.tile(sides, 2) * random.normal(0, 0.08, (8, 4)),
            random.random(8),
        )
        found.append((guesses, scores, classes))
        for n, (x, y, u, v) in enumerate(guesses):
            rows.append([image, x, y, u - x, v - y, scores[n], classes[n]])
            ids = {
                "id": len(rows),
                "image_id": image,
                "category_id": classes[n],
                "iscrowd": int(n == 0),
            }
            annotations.append(ids | {"bbox": [*starts[n], *sides[n]], "area": sides[n].prod()})
    truth = COCO()
    truth.dataset = {"info": {}, "annotations": annotations}
    truth.dataset |= {
        "images": [{"id": n} for n in range(12)],
        "categories": [{"id": n} for n in range(4)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(np.array(rows)), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    figures = _score(records, found)
    np.testing.assert_allclose([figures[name] for name in FIGURES], evaluation.stats)
    assert figures["per_class"]["b"]["AP"] == pytest.approx(
        evaluation.eval["precision"][:, :, 1, 0, 2].mean()
    )
    assert figures["per_class"]["d"]["AP"] is None


@pytest.mark.parametrize("detected", [1, 2])
def test_a_difficult_object_is_neither_a_miss_nor_a_false_alarm(detected):
    boxes = [[0, 0, 50, 50], [100, 100, 150, 150]]
    record = _record(boxes, [0, 0], difficult=[False, True])
    figures = _score([record], [(boxes[:detected], [0.5, 0.9][:detected], [0, 0][:detected])])
    assert figures["AP"] == pytest.approx(1)


def test_every_hit_on_a_difficult_object_is_ignored():
    boxes = [[0, 0, 50, 50], [100, 100, 150, 150]]
    record = _record(boxes, [0, 0], difficult=[False, True])
    hits = [boxes[0], boxes[1], [101, 100, 150, 150], [100, 101, 150, 150]]
    assert _score([record], [(hits, [0.5, 0.9, 0.8, 0.7], [0] * 4)])["AP"] == pytest.approx(1)


@pytest.mark.parametrize(("count", "limit"), [(100, 100), (225, 225)])
def test_a_perfect_detector_scores_one_however_full_the_image(count, limit):
    corners = 20.0 * np.stack(np.divmod(np.arange(count), 15), axis=1)
    boxes, classes = np.hstack([corners, corners + 15]), [0] * count
    figures = _score([_record(boxes, classes)], [(boxes, np.linspace(1, 0.5, count), classes)])
    assert (figures["AP"], figures["max_detections"]) == (pytest.approx(1), limit)


def test_no_detection_scores_zero():
    assert _score([_record([[0, 0, 9, 9]], [0])], [(np.zeros((0, 4)), [], [])])["AP"] == 0


def test_a_detector_is_pseudo_labelled_the_box_and_not_its_offsets(toy_data):
    student = _task("detection", toy_data)
    teacher = _task("detection", toy_data, "task.model.input_size=[64,80,3]")

    def finding(task, shares):
        """Outputs in which every anchor finds the box at `shares` of the image."""
        own = task.raw_anchors()
        box = np.tile(np.multiply(shares, task.canvas * 2), (len(own), 1))
        offsets, boxes = encode(box, own).astype("f").ravel(), {}
        shapes = task.build_model()(tf.zeros([1, *task.canvas[::-1], 3]))
        for level, head in sorted(shapes["boxes"].items()):
            part, offsets = np.split(offsets, [head.shape.num_elements()])
            boxes[level] = tf.reshape(part, head.shape)
        return {"scores": tf.nest.map_structure(tf.zeros_like, shapes["scores"]), "boxes": boxes}

    divergence, taught = student.divergence_from(teacher), finding(teacher, [0.1, 0.2, 0.6, 0.5])
    same, other = (
        divergence(finding(student, [0.1, 0.2, right, 0.5]), taught, 1.0) for right in (0.6, 0.7)
    )
    assert float(same.values[0]) == pytest.approx(0, abs=1e-6)
    assert float(other.values[0]) > 1


def test_several_labels_diverge_as_coins_do():
    ours, theirs = np.float32([[0.2, 0.9]]), np.float32([[0.5, 0.6]])
    loss = ManyLabels.divergence(special.logit(ours), special.logit(theirs), 1.0)
    coins = special.rel_entr(theirs, ours) + special.rel_entr(1 - theirs, 1 - ours)
    np.testing.assert_allclose(loss.values, (abs(ours - theirs) * coins).sum(1), rtol=1e-5)
