import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from official.vision.ops import box_ops
from scipy import special

from hedgerow import UserError, resolve, task_factory
from hedgerow.configs.detection import AnchorFreeConfig
from hedgerow.tasks.detection import boxes
from hedgerow.tasks.detection.anchor_free import AnchorFreeHead
from hedgerow.tasks.detection.head import BACKGROUND, IGNORED, Candidates, Scene
from tests import toy

MODEL = {"input_size": [96, 160, 3], "num_classes": 2, "min_level": 3, "max_level": 5}
HEAD = AnchorFreeHead(AnchorFreeConfig.parse({"model": MODEL}))
CENTRES = (HEAD.references[:, :2] + HEAD.references[:, 2:]) / 2
NONE = np.zeros((0, 4))


def _targets(found, classes, ignored=NONE):
    scene = Scene(np.reshape(found, (-1, 4)).astype(float), np.array(classes, int), ignored)
    return HEAD.targets(scene, None)


def _losses(targets, logits, offsets):
    batch = {name: tf.constant(value[None]) for name, value in targets.items()}
    losses = HEAD.losses(
        batch, Candidates(*(tf.constant([x], "float32") for x in (logits, offsets)))
    )
    return {name: (float(loss.values[0]), float(loss.weights[0])) for name, loss in losses.items()}


def test_overlaps_equal_gardens():
    random = np.random.default_rng(0)
    starts = random.uniform(0, 30, (2, 50, 2))
    first, second = np.concatenate([starts, starts + random.uniform(1, 30, (2, 50, 2))], -1).astype(
        "f"
    )
    theirs = box_ops.bbox_overlap, box_ops.bbox_generalized_overlap
    for ours, function in zip(boxes.overlaps(first, second), theirs, strict=True):
        np.testing.assert_allclose(
            ours,
            np.diag(function(tf.constant(first[None]), tf.constant(second[None]))[0]),
            atol=1e-5,
        )


@given(st.floats(0, 0.95), st.floats(0, 0.95), st.floats(0.5, 160), st.floats(0.5, 96))
def test_a_box_of_any_size_gets_cells_near_its_centre(x, y, width, height):
    box = [160 * x, 96 * y, min(160, 160 * x + width), min(96, 96 * y + height)]
    targets = _targets(box, [1])
    chosen = targets["cell_classes"] == 1
    assert 1 <= chosen.sum() <= 27
    assert (
        (CENTRES[chosen] > np.subtract(box[:2], 4.01)) & (CENTRES[chosen] < np.add(box[2:], 4.01))
    ).all()
    np.testing.assert_allclose(HEAD.taught(targets)[0], [box], atol=1e-4)


def test_a_small_box_inside_a_large_one_keeps_cells_of_its_own():
    found, classes = HEAD.taught(_targets([[10, 0, 150, 96], [72, 40, 88, 56]], [0, 1]))
    assert sorted(classes) == [0, 1]
    np.testing.assert_allclose(found[classes == 1], [[72, 40, 88, 56]])


def test_cells_in_a_crowd_learn_nothing():
    labels = _targets([], [], np.array([[0.0, 0, 64, 96]]))["cell_classes"]
    np.testing.assert_array_equal(labels, np.where(CENTRES[:, 0] < 64, IGNORED, BACKGROUND))


def test_the_losses_follow_the_papers_formulas():
    truth = np.float32([[10, 12, 50, 40], [61, 5, 150, 90]])
    targets, random = _targets(truth, [1, 0]), np.random.default_rng(0)
    logits, offsets = (
        random.normal(-2, 1, (len(CENTRES), 2)),
        random.normal(0, 0.3, (len(CENTRES), 4)),
    )
    found = boxes.decode(offsets.astype("f"), HEAD.references)[None]
    ious = box_ops.bbox_overlap(truth[None], found)[0].numpy()
    gious = box_ops.bbox_generalized_overlap(tf.constant(truth[None]), found)[0].numpy()
    scores, wanted, box_loss = special.expit(logits), np.zeros_like(logits), 0
    for number, label in enumerate([1, 0]):
        own = targets["cell_classes"] == label
        alignment = scores[own, label] * ious[number, own] ** 6
        wanted[own, label] = alignment / alignment.max() * ious[number, own].max()
        box_loss += 10 * np.average(1 - gious[number, own], weights=alignment)
    cross_entropy = -wanted * np.log(scores) - (1 - wanted) * np.log(1 - scores)
    assert _losses(targets, logits, offsets) == {
        "cls_loss": (pytest.approx(((wanted - scores) ** 2 * cross_entropy).sum(), rel=1e-4), 2),
        "box_loss": (pytest.approx(box_loss, rel=1e-4), 2),
    }


def test_an_image_with_no_object_has_a_finite_loss():
    losses = _losses(_targets([], []), np.zeros((len(CENTRES), 2)), np.zeros((len(CENTRES), 4)))
    assert losses["box_loss"] == (0, 0)
    assert losses["cls_loss"][0] == pytest.approx(2 * len(CENTRES) * np.log(2) / 4, rel=1e-4)


@pytest.mark.parametrize(
    ("parser", "shape", "most"),
    [("mosaic: 1, crop_size: null", (96, 128), 3), ("mosaic: 0, crop_size: [32, 64]", (32, 64), 1)],
)
def test_the_boxes_of_mosaics_and_crops_lie_on_their_objects(parser, shape, most, toy_data):
    keys = f"task.train_data.parser={{{parser}, color_jitter: 0}},task.model.input_size=[96,128,3]"
    task = task_factory.get_task(
        resolve(toy.config("mobile_detection", toy_data["detection"], keys)).task
    )
    feed, counts = task.training_feed(task.config.train_data), []
    examples = feed.rows(0, range(8))
    for example, again in zip(examples, feed.rows(0, range(8)), strict=True):
        np.testing.assert_array_equal(example["image"], again["image"])
        assert example["image"].shape[:2] == shape
        found, classes = task.head_for(shape[::-1]).taught(example)
        counts.append(len(found))
        for (x0, y0, x1, y1), number in zip(found.round().astype(int), classes, strict=True):
            inside = example["image"][y0 + 2 : y1 - 2, x0 + 2 : x1 - 2].astype(int)
            assert np.abs(inside - toy.COLORS[number]).max() < 10
    assert max(counts) >= most


@pytest.mark.parametrize("key", ["mosaic", "rare_class_share"])
def test_a_private_run_refuses_an_example_in_anothers_place(key, toy_data):
    with pytest.raises(UserError, match=f"{key} to 0"):
        toy.config(
            "mobile_detection",
            toy_data["detection"],
            "task.train_data.parser.mosaic=0",
            f"task.differential_privacy_config.noise_multiplier=1,task.train_data.parser.{key}=0.5",
        )
