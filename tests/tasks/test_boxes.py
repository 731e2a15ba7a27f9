import numpy as np
import pytest
import tensorflow as tf
from official.vision.ops import anchor as gardens_anchor
from official.vision.ops import box_ops

from hedgerow.configs.detection import DetectionGenerator, Parser, RetinaNet
from hedgerow.inference.raw_boxes import RawBoxes
from hedgerow.tasks.detection import anchors, suppression
from hedgerow.tasks.detection import boxes as coding

MODEL = RetinaNet(input_size=[96, 160, 3], min_level=3, max_level=6).override(
    {"anchor": {"anchor_size": 3.0, "aspect_ratios": [0.5, 1.0, 2.0]}}
)
ANCHORS = anchors.generate(MODEL)
BOXES = np.array([[10, 12, 50, 40], [61, 5, 150, 90], [101, 43, 104, 48]], np.float32)
YX = [1, 0, 3, 2]


def test_anchors_equal_gardens():
    theirs = gardens_anchor.Anchor(3, 6, 3, [0.5, 1.0, 2.0], 3.0, [96, 160]).multilevel_boxes
    theirs = np.concatenate([np.reshape(level, (-1, 4)) for level in theirs.values()])
    np.testing.assert_allclose(ANCHORS[:, YX], theirs, atol=1e-3)


def test_box_coding_equals_gardens_and_inverts():
    some = ANCHORS[[5, 900, 2800]]
    offsets = coding.encode(BOXES, some)
    np.testing.assert_allclose(offsets, box_ops.encode_boxes(BOXES[:, YX], some[:, YX]), atol=1e-5)
    np.testing.assert_allclose(coding.decode(offsets, some), BOXES, atol=1e-3)


def test_matching_follows_the_thresholds():
    parser = Parser(unmatched_threshold=0.4)
    labels, _ = anchors.Matcher(ANCHORS).targets(BOXES, np.array([4, 5, 6]), BOXES[:0], parser)
    ious = box_ops.bbox_overlap(ANCHORS[None, :, YX], BOXES[None, :, YX])[0].numpy()
    best = ious.max(axis=1)
    expected = np.select([best >= 0.5, best >= 0.4], [4 + ious.argmax(axis=1), -2], -1)
    # The third box is too small for any anchor, and still gets one.
    assert labels[labels != expected].tolist() == [6]


def test_anchors_inside_a_crowd_learn_nothing():
    crowd = np.array([[0, 0, 80, 96]], np.float32)
    labels, _ = anchors.Matcher(ANCHORS).targets(BOXES[:0], np.zeros(0, int), crowd, Parser())
    assert (
        labels[(ANCHORS[:, :2] >= 0).all(axis=1) & (ANCHORS[:, 2:] <= 80).all(axis=1)] == -2
    ).all()
    assert (labels[ANCHORS[:, 0] > 80] == -1).all()


@pytest.mark.parametrize(("sides", "ratio"), [((8, 20), 1), ((30, 300), 1), ((30, 60), 0.25)])
def test_fitted_anchors_match_the_boxes(sides, ratio):
    random = np.random.default_rng(0)
    shapes = random.uniform(*sides, (100, 1)) * [ratio**0.5, ratio**-0.5]
    model = RetinaNet(input_size=[384, 384, 3])
    anchors.fit(model, shapes)
    matcher, starts = anchors.Matcher(anchors.generate(model)), random.uniform(20, 80, (100, 2))
    assert (
        np.mean([matcher.best_iou(box) >= 0.5 for box in np.hstack([starts, starts + shapes])])
        > 0.9
    )


@pytest.mark.parametrize("batch", [1, None])
def test_detections_equal_tensorflows_combined_nms(batch):
    random = np.random.default_rng(0)
    logits = random.normal(-6, 1.2, (1, len(ANCHORS), 3)).astype("f")
    offsets = random.normal(0, 0.2, (1, len(ANCHORS), 4)).astype("f")
    generate = tf.function(
        lambda *heads: suppression.suppress(*heads, ANCHORS, (160, 96), DetectionGenerator()),
        input_signature=[tf.TensorSpec([batch, *head.shape[1:]]) for head in (logits, offsets)],
    )
    ours = generate(logits, offsets)
    boxes = np.clip(coding.decode(offsets[0], ANCHORS), 0, [160, 96, 160, 96]).astype("f")
    theirs = tf.image.combined_non_max_suppression(
        boxes[None, :, None], tf.sigmoid(logits), 100, 100, 0.5, 0.05, clip_boxes=False
    )
    assert 10 < ours["num_detections"][0] < 100
    for name, expected in zip(
        ("boxes", "scores", "classes", "num_detections"), theirs, strict=True
    ):
        np.testing.assert_allclose(ours[name], expected, atol=1e-4)
    count = ours["num_detections"][0]
    np.testing.assert_allclose(
        boxes[ours["indices"][0, :count]], ours["boxes"][0, :count], atol=1e-4
    )


def test_boxes_of_one_class_vote_by_overlap_and_score():
    """The second overlaps the best by 0.8. The rest are too far, of another class or too weak."""
    cells = np.float32(
        [[0, 0, 10, 10], [0, 0, 10, 8], [0, 6, 10, 16], [0, 1, 10, 10], [1, 0, 9, 9]]
    )
    scores = np.float32([[0.9, 1e-6], [0.5, 1e-6], [0.4, 1e-6], [1e-6, 0.3], [0.05, 1e-6]])
    own, other = (1 - 0.5) * (0.9 - 0.1) ** 2, (0.8 - 0.5) * (0.5 - 0.1) ** 2
    expected = [[0, 0, 10, (10 * own + 8 * other) / (own + other)], cells[2], cells[3]]
    keys = DetectionGenerator(pre_nms_score_threshold=0.1, box_voting=True, max_num_detections=4)
    logits, offsets = np.log(scores / (1 - scores)), np.zeros_like(cells)
    in_graph = suppression.suppress(logits[None], offsets[None], cells, (20, 20), keys)["boxes"]
    np.testing.assert_allclose(in_graph[0], [*expected, [0] * 4], atol=1e-5)
    stored = RawBoxes(cells, 10, 0.1, 0.5, 4, box_voting=True).as_dict()
    in_numpy = RawBoxes.from_dict(stored).detect(scores, offsets, (20, 20))["boxes"]
    np.testing.assert_allclose(in_numpy, expected, atol=1e-5)
