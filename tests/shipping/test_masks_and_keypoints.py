"""Masks and keypoints in exported files, and in what `predict` makes of them."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import hedgerow
from hedgerow.errors import RunError, UserError
from hedgerow.export.targets import agreement
from tests import toy

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("task", toy.DETAILED)]


def test_predictions_score_in_pycocotools_as_the_export_did(
    task, exported, toy_data, cli, tmp_path
):
    folder, report = exported(task, "litert", "int8")
    flags = "--input", toy_data[task] / "val", "--output", tmp_path, "--min_score=0.001"
    done = cli("predict", "--model", folder, *flags)
    assert done.status == 0, done.err
    results = []
    for line in map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()):
        for found in line["detections"]:
            entry = {"image_id": int(line["file"][:-4]), "score": found["score"]}
            entry["category_id"] = 10 * toy.NAMES.index(found["label"]) + 7
            if task == "keypoints":
                entry["keypoints"] = [v for name in toy.POINTS for v in found["keypoints"][name]]
            else:
                entry["segmentation"] = found["mask"]
            results.append(entry)
    truth = COCO(toy_data[task] / "instances_val.json")
    truth.dataset["info"] = {}
    kind = "keypoints" if task == "keypoints" else "segm"
    evaluation = COCOeval(truth, truth.loadRes(results), kind)
    evaluation.params.kpt_oks_sigmas = np.full(3, 0.1)
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    expected = [report["validation"][name] for name in ("AP", "AP50")]
    np.testing.assert_allclose(evaluation.stats[:2], expected, atol=0.005)


def test_a_raw_file_with_a_fixed_batch_is_decoded_as_the_model_decodes(task, exported):
    report = exported(task, "litert", raw_outputs=True, batch_size=2)[1]
    assert "boxes" not in report["outputs"]
    assert report["drop"] == pytest.approx(0, abs=0.01)


def test_the_npus_file_has_integer_outputs_and_keeps_its_score(task, exported, with_no_runtimes):
    report = exported(task, "", "int8", target="npu")[1]
    assert {output["dtype"] for output in report["outputs"].values()} == {"int8"}
    assert report["drop"] < 5


def test_mediapipe_is_refused_by_name(task, trained, tmp_path):
    with pytest.raises(UserError, match=f"mediapipe cannot take {task} models"):
        hedgerow.export_model(trained(task), tmp_path / "out", target="mediapipe")
    assert not (tmp_path / "out").exists()


def test_a_runtime_with_the_same_boxes_and_other_details_fails_the_export(task, exported):
    folder = exported(task, "litert", "int8")[0]
    codec, expected = hedgerow.load(folder).codec, dict(np.load(folder / "samples" / "0.npz"))
    assert agreement.judge("X", "1", expected, codec, expected)["agreement"] == 1
    name = "keypoints" if task == "keypoints" else "mask_shapes"
    with pytest.raises(RunError, match=r"agrees on 0\.0%"):
        agreement.judge("X", "1", expected | {name: -expected[name]}, codec, expected)


def test_compress_gives_a_file_that_keeps_the_details(task, trained, tmp_path):
    report = hedgerow.compress(trained(task), tmp_path / "out", max_drop=10, budget_minutes=1)
    assert report["validation"]["AP"] > toy.results(trained(task))["validation"]["AP"] - 0.1
    found = hedgerow.load(tmp_path / "out").predict(toy.shield(100)[0]).as_dict()["detections"]
    assert ("keypoints" if task == "keypoints" else "mask") in found[0]


def test_a_teacher_of_boxes_alone_is_refused(task, trained, toy_data, tmp_path):
    keys = f"task.techniques=[{{type: distillation, teacher: {trained('mobile_detection')}}}]"
    with pytest.raises(UserError, match=r"predicts no (masks|keypoints)"):
        hedgerow.run_experiment(toy.config(task, toy_data[task], keys), tmp_path, "train")
