"""The heads for masks and for keypoints: their losses, their scores and what the data decides."""

import json

import numpy as np
import pytest
import tensorflow as tf
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params
from scipy import ndimage, special

from hedgerow import UserError, resolve
from hedgerow.configs.instances import InstanceSegmentationConfig, KeypointConfig
from hedgerow.inference import instance_masks
from hedgerow.inference.geometry import Placement
from hedgerow.tasks import resolving
from hedgerow.tasks.detection import keypoint_keys, scenes
from hedgerow.tasks.detection.head import Scene
from hedgerow.tasks.detection.keypoints import KeypointHead
from hedgerow.tasks.detection.masks import MaskHead
from hedgerow.tasks.detection.scenes import MASK_SAMPLES
from tests import toy

MODEL = {"input_size": [64, 96, 3], "num_classes": 1, "min_level": 3, "max_level": 3}
BOX, CELLS = np.array([[20.0, 8, 68, 56]]), (8, 12)
NO_BOXES = np.zeros((0, 4))


def _losses(head, scene, **maps):
    """Of a network whose every cell scores 0.5, predicts its own reference, and gives `maps`."""
    maps = {"scores": np.zeros((*CELLS, 1)), "boxes": np.zeros((*CELLS, 4)), **maps}
    outputs = {
        name: {"2" if name == "prototypes" else "3": tf.constant(values[None], "float32")}
        for name, values in maps.items()
    }
    batch = {name: tf.constant(value[None]) for name, value in head.targets(scene, None).items()}
    return {name: float(loss.values[0]) for name, loss in head.all_losses(batch, outputs).items()}


def _interpolated(values, rows, columns):
    return ndimage.map_coordinates(
        values, np.meshgrid(rows, columns, indexing="ij"), order=1, mode="nearest"
    )


def test_the_mask_loss_is_the_cross_entropy_of_interpolated_logits():
    head, random = (
        MaskHead(InstanceSegmentationConfig.parse({"model": MODEL})),
        np.random.default_rng(0),
    )
    prototypes, mix = random.normal(size=(16, 24, 16)), random.normal(size=16)
    wanted = random.random((1, 28, 28)) < 0.5
    scene = Scene(BOX, np.zeros(1, int), NO_BOXES, masks=wanted)
    maps = {"coefficients": np.tile(mix, (*CELLS, 1)), "shapes": np.full((*CELLS, 25), 0.7)}
    x, y = (start + 48 * MASK_SAMPLES for start in BOX[0, :2])
    logits = _interpolated(prototypes @ mix, y / 4 - 0.5, x / 4 - 0.5) + 0.7
    expected = 10 * np.logaddexp(0, np.where(wanted[0], -logits, logits)).mean()
    found = _losses(head, scene, prototypes=prototypes, **maps)["mask_loss"]
    assert found == pytest.approx(expected, rel=1e-4)


def test_training_and_prediction_make_the_same_mask():
    head, random = (
        MaskHead(InstanceSegmentationConfig.parse({"model": MODEL})),
        np.random.default_rng(1),
    )
    sizes = {"prototypes": (16, 24, 16), "cell_coefficients": (96, 16), "cell_shapes": (96, 25)}
    raw = {name: random.normal(size=(1, *size)).astype("f") for name, size in sizes.items()}
    raw = {name: tf.constant(v) for name, v in raw.items()} | {"box_offsets": tf.zeros((1, 96, 4))}
    raw["cell_shapes"] *= 5
    cell = tf.constant([[40]])
    box, own = head.references[40], head.instance_outputs(raw, cell)
    # At three quarters of the input's size the box has 24 pixels, whose centres are the samples.
    placement = Placement.fit((72, 48), (96, 64))
    arrays = raw["prototypes"][0], own["mask_coefficients"][0, 0], own["mask_shapes"][0, 0]
    patch = instance_masks.assemble(*map(np.asarray, arrays), box, placement)
    logits = head._logits(raw, cell, tf.constant([[box / (96, 64, 96, 64)]], "float32"))
    assert 0.2 < patch.inside.mean() < 0.8
    np.testing.assert_array_equal(patch.inside, logits[0, 0, 2:-2, 2:-2] > 0)


@pytest.mark.parametrize(("weight", "distance"), [(0, 5 / 0.05), (1, (5 / 0.05 + 50 / 0.1) / 2)])
def test_only_labelled_points_have_a_position_loss(weight, distance):
    keys = {"model": MODEL, "keypoint_names": ["a", "b", "c"], "keypoint_sigmas": [0.05, 0.1, 0.1]}
    head = KeypointHead(KeypointConfig.parse(keys | {"losses": {"hidden_point_weight": weight}}))
    centres = (head.references[:, :2] + head.references[:, 2:]) / 2
    points = np.tile(((30, 20) - centres) / 32, 3).reshape(*CELLS, 6)

    def losses(*keypoints):
        scene = Scene(BOX, np.zeros(1, int), NO_BOXES, keypoints=np.array([keypoints], float))
        found = _losses(head, scene, points=points, point_scores=np.ones((*CELLS, 3)))
        return found["point_loss"], found["point_score_loss"]

    entropy = -np.log(special.expit([1, -1, -1])).mean()
    expected = pytest.approx((2 * distance / (2 * 48), entropy), rel=1e-4)
    assert losses((33, 24, 2), (60, 60, 1), (0, 0, 0)) == expected
    assert losses((33, 24, 2), (60, 60, 1), (-9, 0, scenes.UNPLACED)) == expected
    assert losses((0, 0, 0), (0, 0, 0), (0, 0, 0)) == (0, 0)


def _crowded(root, count, names=("a", "b", "c"), spread=np.pi):
    """Images of `count` triangles, with points at their corners. Some are crowds or unlabelled."""
    random, categories = np.random.default_rng(0), [{"id": 1, "name": "x"}, {"id": 2, "name": "y"}]
    coco = {"info": {}, "images": [], "annotations": []}
    coco["categories"] = [each | {"keypoints": list(names)} for each in categories]
    for number in range(1, 5):
        toy.save(root / f"{number}.png", np.zeros((256, 320, 3), np.uint8))
        coco["images"].append(
            {"id": number, "file_name": f"{number}.png", "width": 320, "height": 256}
        )
        for _ in range(count if number > 1 else 0):
            angles = random.uniform(-spread, spread) + np.array([0, 2, 4])
            reach = random.uniform(6, 70) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
            corners = random.uniform(70, (250, 186)) + reach
            outline, own = [corners.ravel().tolist()], len(coco["annotations"]) + 1
            seen = random.integers(3, size=(3, 1)) * (own % 7 > 0)
            coco["annotations"].append(
                {
                    "id": own,
                    "image_id": number,
                    "category_id": own % 2 + 1,
                    "iscrowd": int(own % 11 == 0),
                    "bbox": [*corners.min(axis=0), *np.ptp(corners, axis=0)],
                    "segmentation": outline,
                    "area": float(coco_mask.area(coco_mask.frPyObjects(outline, 256, 320))[0]),
                    "keypoints": np.hstack([corners * (seen > 0), seen]).ravel().tolist(),
                    "num_keypoints": int((seen > 0).sum()),
                }
            )
    (root / "instances.json").write_text(json.dumps(coco))
    return root / "instances.json"


def _noisy_prediction(labels, random):
    """Two guesses at each object, with a prototype for each object."""
    count = 2 * len(labels)
    masks = [coco_mask.decode(coco_mask.frPyObjects(x["segmentation"], 256, 320)) for x in labels]
    boxes = np.reshape([x["bbox"] for x in labels] * 2, (-1, 2, 2)).cumsum(axis=1).reshape(-1, 4)
    points = np.reshape([x["segmentation"] for x in labels] * 2, (-1, 3, 2))
    return {
        "boxes": boxes + random.normal(0, 1, boxes.shape),
        "scores": np.sort(random.random(count))[::-1],
        "classes": np.array([x["category_id"] - 1 for x in labels] * 2, int),
        "num_detections": np.array(count),
        "prototypes": np.dstack([np.zeros((256, 320, 0)), *masks])[1::2, 1::2] - 0.5,
        "mask_coefficients": np.tile(np.eye(len(labels)), (2, 1)),
        "mask_shapes": random.normal(0, 0.3, (count, 5, 5)),
        "keypoints": np.dstack([points + random.normal(0, 3, points.shape), np.ones((count, 3))]),
    }


@pytest.mark.parametrize(
    ("name", "count", "limit"),
    [
        ("instance_segmentation", 15, 100),
        pytest.param("instance_segmentation", 120, 200, marks=pytest.mark.slow),
        ("keypoints", 20, 20),
        ("keypoints", 30, 100),
    ],
)
def test_the_scores_equal_pycocotools(name, count, limit, tmp_path):
    path, sigmas = _crowded(tmp_path, count), [0.05, 0.1, 0.2]
    keys = ["task.model.input_size=[256,320,3],task.validation_fraction=0"]
    keys += [f"task.keypoint_sigmas={sigmas}"] * (name == "keypoints")
    _, task = resolving.resolve_with_task(toy.config(name, path, *keys))
    truth, random, results = COCO(path), np.random.default_rng(1), []
    workers = [task.build_scorer(task.config.train_data) for _ in range(2)]
    for index, record in enumerate(task.dataset(task.config.train_data).records):
        prediction = _noisy_prediction(truth.imgToAnns[index + 1], random)
        workers[index % 2].add(index, prediction)
        found = task.codec.decode(prediction, task.resizing.load(record.image))
        for row, (x0, y0, x1, y1) in enumerate(found.boxes):
            entry = {"image_id": index + 1, "category_id": found.classes[row] + 1}
            entry |= {"score": found.scores[row], "bbox": [x0, y0, x1 - x0, y1 - y0]}
            if name == "keypoints":
                entry["keypoints"] = found.keypoints[row].ravel().tolist()
            else:
                whole = np.asfortranarray(found.masks[row].whole(record.size), np.uint8)
                entry["segmentation"] = coco_mask.encode(whole)
            results.append(entry)
    ours = workers[0].result(np.concatenate([each.rows() for each in workers]))

    def precision(kind, most):
        # With a box, pycocotools would take a detection's area from that.
        kept = [{k: v for k, v in x.items() if (k == "bbox") <= (kind == "bbox")} for x in results]
        labels = COCO(path)
        evaluation = COCOeval(labels, labels.loadRes(kept), kind)
        evaluation.params.maxDets, evaluation.params.kpt_oks_sigmas = [most], np.array(sigmas)
        evaluation.evaluate(), evaluation.accumulate()
        return np.ma.masked_less(evaluation.eval["precision"][..., 0], 0)

    own = precision("keypoints" if name == "keypoints" else "segm", limit)
    expected = {"AP": own[..., 0], "AP50": own[0, ..., 0], "APm": own[..., -2]}
    expected["box_AP"] = precision("bbox", max(limit, 100))[..., 0]
    assert (ours["max_detections"], 0.1 < ours["AP"] < 0.9) == (limit, True)
    for figure, table in expected.items():
        assert ours[figure] == pytest.approx(table.mean(), abs=1e-6), figure


def test_cocos_points_get_cocos_sigmas_and_others_the_default():
    parts = "eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
    names = ["nose", *(f"{side}_{part}" for part in parts for side in ("left", "right"))]
    theirs, numbers = Params("keypoints").kpt_oks_sigmas, [str(n) for n in range(17)]
    np.testing.assert_allclose(keypoint_keys.usual_sigmas(names[::-1]), theirs[::-1])
    assert keypoint_keys.usual_sigmas(numbers) == [0.1] * 17


@pytest.mark.parametrize(("spread", "turns"), [(np.pi, True), (0.5, False)])
def test_images_are_turned_only_if_objects_lie_every_way(spread, turns, tmp_path):
    config = resolve(toy.config("keypoints", _crowded(tmp_path, 60, spread=spread)))
    assert config.task.train_data.parser.aug_rand_turn is turns


def test_a_side_with_no_pair_is_never_mirrored(tmp_path):
    path = _crowded(tmp_path, 5, names=("left_eye", "nose", "tail"))
    assert resolve(toy.config("keypoints", path)).task.train_data.parser.aug_rand_hflip is False
    with pytest.raises(UserError, match=r"Set task\.keypoint_flips"):
        resolve(toy.config("keypoints", path, "task.train_data.parser.aug_rand_vflip=true"))
    stated = resolve(toy.config("keypoints", path, "task.keypoint_flips=[0,1,2]"))
    assert stated.task.train_data.parser.aug_rand_hflip is True


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("task.keypoint_sigmas=[0.1,0.2]", "has 2 values, and there are 3 keypoints"),
        ("task.keypoint_flips=[1,0]", "has 2 values, and there are 3 keypoints"),
        ("task.keypoint_flips=[1,2,0]", "must swap points in pairs"),
        ("task.skeleton=[[1,3]]", "Count from 0"),
        ("task.keypoint_names=[a,b,c]", "but the model's are a, b"),
    ],
)
def test_keys_that_do_not_fit_the_points_are_refused(keys, message, toy_data):
    with pytest.raises(UserError, match=message):
        resolve(toy.config("keypoints", toy_data["keypoints"], keys))
