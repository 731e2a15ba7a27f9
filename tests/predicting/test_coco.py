"""`predict --format=coco`, read back by pycocotools and by supervision."""

import json
from pathlib import Path

import numpy as np
import pytest
import supervision
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hedgerow.inference.codecs import KeypointCodec
from hedgerow.inference.model import Model
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections
from hedgerow.inference.thresholds import Thresholds
from hedgerow.io import outputs
from hedgerow.io.output_folder import OutputFolder
from hedgerow.predicting import coco_ids, prelabels
from tests import toy
from tests.inference.fixtures import Colours

# The red box scores 0.5, which is under that class's threshold.
OBJECTS = {"a.png": [(1, (2, 2, 32, 20)), (2, (40, 4, 60, 30))], "b/a.png": [(0, (5, 9, 45, 40))]}
IDS = {"red": 3, "blue": 90, "green": 0}


@pytest.fixture
def photos(paint, tmp_path):
    for name, objects in OBJECTS.items():
        toy.save(tmp_path / "in" / name, paint((64, 48), *objects))
    return tmp_path / "in"


@pytest.fixture
def truth(tmp_path):
    def write(names=("C:\\in\\a.png", "b/a.png"), ids=IDS):
        images = [{"id": 50 - n, "file_name": name} for n, name in enumerate(names)]
        objects = [
            {"image_id": 50 - n, "category_id": ids[toy.NAMES[label]], "bbox": [x, y, u - x, v - y]}
            for n, each in enumerate(list(OBJECTS.values())[: len(names)])
            for label, (x, y, u, v) in each
            if toy.NAMES[label] in ids
        ]
        content = {
            "info": {},
            "images": images,
            "annotations": [
                o | {"id": n, "iscrowd": 0, "area": 9} for n, o in enumerate(objects, 1)
            ],
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
        }
        (path := tmp_path / "truth.json").write_text(json.dumps(content))
        return path

    return write


def test_a_perfect_model_scores_one_by_the_annotations_ids(exact, photos, truth, predict, tmp_path):
    assert predict(exact(), photos, "--annotations", truth()).status == 0
    labelled = COCO(tmp_path / "truth.json")
    found = labelled.loadRes(str(tmp_path / "out" / "coco_results.json"))
    evaluation = COCOeval(labelled, found, "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_a_labelling_tool_gets_the_confident_boxes(exact, photos, predict, tmp_path):
    done = predict(exact(), photos, "--format=coco")
    assert "counted from 1" in done.err
    assert not (tmp_path / "out" / "coco_results.json").exists()
    opened = supervision.DetectionDataset.from_coco(str(photos), str(tmp_path / "out/coco.json"))
    for name, ((label, box), *_) in OBJECTS.items():
        found = opened.annotations[str(photos / name)]
        assert (found.xyxy.tolist(), opened.classes[found.class_id[0]]) == (
            [[*box]],
            toy.NAMES[label],
        )


def test_a_segmenters_classes_become_masks(exact, photos, truth, predict, tmp_path):
    done = predict(exact("segmentation"), photos, "--annotations", truth())
    assert "and not none. They get new ids" in done.err
    written = COCO(tmp_path / "out" / "coco.json")
    (blue,) = written.loadAnns(written.getAnnIds(catIds=IDS["blue"]))
    expected = np.zeros((48, 64))
    expected[9:40, 5:45] = 1
    np.testing.assert_array_equal(written.annToMask(blue), expected)
    assert (blue["image_id"], blue["bbox"], blue["area"]) == (49, [5, 9, 40, 31], 40 * 31)
    assert written.cats[91]["name"] == "none"


def test_masks_and_keypoints_ride_along(tmp_path):
    codec = KeypointCodec(None, ["tube"], keypoint_names=["head", "tail"], skeleton=[(0, 1)])
    rows = np.array([[2.0, 3, 9, 8]]), np.array([0.9]), np.array([0])
    masks = np.fromiter([Patch(np.tri(5, 7, dtype=bool), 2, 3)], object)
    points = np.array([[[2, 3, 0.9], [8, 7, 0.1]]])
    details = Thresholds(0.5), masks, points, codec.keypoint_names
    ids = coco_ids.CocoIds({"tube": 4}, {Path("a.jpg"): 6}, {Path("a.jpg")})
    photo = toy.save(tmp_path / "a.jpg", np.zeros((10, 12), np.uint8))
    pairs = [(photo, Detections(Image.new("L", (12, 10)), ["tube"], *rows, *details))]
    folder = OutputFolder(
        tmp_path, "predict", outputs.PREDICTED, ["coco.json", "coco_results.json"]
    )
    with folder.filling():
        prelabels.add(
            folder, "coco", Model(codec, Colours("", 1)), pairs, {photo: Path("a.jpg")}, ids
        )
    written = COCO(tmp_path / "coco.json")
    found, expected = written.anns[1], np.pad(np.tri(5, 7), [(3, 2), (2, 3)])
    np.testing.assert_array_equal(written.annToMask(found), expected)
    assert (found["area"], found["keypoints"]) == (15, [2, 3, 2, 8, 7, 1])
    assert (written.cats[4]["keypoints"], written.cats[4]["skeleton"]) == (
        ["head", "tail"],
        [[1, 2]],
    )
    for kind in ("segm", "keypoints"):
        evaluation = COCOeval(written, written.loadRes(str(tmp_path / "coco_results.json")), kind)
        evaluation.params.kpt_oks_sigmas = np.full(2, 0.1)
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        assert evaluation.stats[0] == pytest.approx(1)


def test_an_unlisted_image_gets_a_new_id_and_no_results(exact, photos, truth, predict, tmp_path):
    done = predict(exact(), photos, "--annotations", truth(["in/a.png"]))
    assert "lists 1 of the 2 images" in done.err
    results = json.loads((tmp_path / "out" / "coco_results.json").read_text())
    assert {each["image_id"] for each in results} == {50}
    assert sorted(COCO(tmp_path / "out" / "coco.json").imgs) == [50, 51]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"names": ["a.png"]}, "could be any of"), ({"ids": {"cat": 1}}, "the model's classes")],
)
def test_annotations_that_do_not_fit_are_refused(keys, message, exact, photos, truth, predict):
    done = predict(exact(), photos, "--annotations", truth(**keys))
    assert (done.status, message in done.err, done.lines) == (2, True, None)


def test_corrected_labels_are_never_replaced(exact, photos, predict, tmp_path):
    model, file = exact(), tmp_path / "out" / "coco.json"
    assert [predict(model, photos, "--format=coco").status for _ in range(2)] == [0, 0]
    file.write_text(corrected := file.read_text().replace("[2.0, 2.0,", "[3.0, 2.0,"))
    done = predict(model, photos, "--format=coco")
    assert (done.status, "not as `predict` wrote them: coco.json" in done.err) == (2, True)
    assert file.read_text() == corrected
    assert predict(model, photos).status == 0
    assert file.read_text() == corrected


def test_a_classifier_is_refused(released, photos, predict):
    done = predict(released / "classification_litert", photos, "--format=coco")
    assert (done.status, "can: labelme, csv." in done.err) == (2, True)
