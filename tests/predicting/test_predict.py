"""`predictions.jsonl`, scored apart from hedgerow, must agree with `results.json`."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

import hedgerow
from tests import toy


@pytest.fixture
def predict(cli, trained, tmp_path):
    def run(task, source, *flags):
        output = tmp_path / "out"
        places = "--model", trained(task), "--input", source, "--output", output
        done = cli("predict", *places, *flags)
        assert done.status == 0, done.err
        lines = [
            json.loads(line) for line in (output / "predictions.jsonl").read_text().splitlines()
        ]
        return lines, json.loads((trained(task) / "results.json").read_text())["validation"]

    return run


def test_labels(predict, toy_data):
    lines, validation = predict("classification", toy_data["classification"] / "val")
    assert (
        np.mean([line["file"].startswith(line["label"]) for line in lines])
        == validation["accuracy"]
    )


def test_masks(predict, toy_data, tmp_path):
    home = toy_data["segmentation"] / "val"
    lines, validation = predict("segmentation", home / "images")
    truth = np.concatenate([np.ravel(Image.open(home / "masks" / line["file"])) for line in lines])
    guess = np.concatenate(
        [np.ravel(Image.open(tmp_path / "out" / line["mask"])) for line in lines]
    )
    iou = metrics.jaccard_score(truth[truth != 255], guess[truth != 255], average="macro")
    assert iou == pytest.approx(validation["mean_iou"], abs=1e-4)
    assert len(list((tmp_path / "out" / "overlays").iterdir())) == 13


def test_boxes(predict, toy_data):
    lines, validation = predict("detection", toy_data["detection"] / "val", "--min_score=0.001")
    truth = COCO(toy_data["detection"] / "instances_val.json")
    truth.dataset["info"] = {}
    rows = [
        [
            int(line["file"][:-4]),
            x,
            y,
            u - x,
            v - y,
            item["score"],
            10 * toy.NAMES.index(item["label"]) + 7,
        ]
        for line in lines
        for item in line["detections"]
        for x, y, u, v in [item["box"]]
    ]
    evaluation = COCOeval(truth, truth.loadRes(np.array(rows)), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    np.testing.assert_allclose(
        evaluation.stats[:2], [validation["AP"], validation["AP50"]], atol=0.002
    )


def test_coco_json_has_the_category_ids_of_the_training_data(cli, trained, toy_data, tmp_path):
    flags = "--input", toy_data["detection"] / "val", "--output", tmp_path, "--format=coco"
    assert cli("predict", "--model", trained("detection"), *flags).status == 0
    truth = COCO(toy_data["detection"] / "instances_val.json")
    assert COCO(tmp_path / "coco.json").cats == truth.cats


def test_namesakes_and_unreadable_files(predict, tmp_path):
    for name in ("a.png", "a.JPG", "é b/c.webp"):
        toy.save(tmp_path / "in" / name, toy.scene(0)[0])
    (tmp_path / "in" / "broken.jpg").touch()
    lines, _ = predict("segmentation", tmp_path / "in")
    assert [line["mask"] for line in lines] == [
        "masks/a.JPG.png",
        "masks/a.png.png",
        "masks/é b/c.png",
    ]


def test_a_users_own_masks_are_never_overwritten(cli, trained, toy_data, tmp_path):
    home = shutil.copytree(toy_data["segmentation"] / "val", tmp_path / "val")
    done = cli(
        "predict", "--model", trained("segmentation"), "--input", home / "images", "--output", home
    )
    assert (done.status, "holds other files" in done.err) == (2, True)


def test_a_run_and_its_export_keep_the_thresholds_and_ids(trained, toy_data, cli, tmp_path):
    run, photo = trained("detection"), toy_data["detection"] / "val" / "100.png"
    chosen = toy.results(run)["validation"]["thresholds"]
    model = hedgerow.load(run)
    assert (model.min_score, model.min_scores) == (chosen["min_score"], chosen["by_class"])
    report = hedgerow.export_model(run, tmp_path, format="onnx")
    assert report == json.loads((tmp_path / "report.json").read_text())
    assert report["category_ids"] == {"blue": 7, "green": 17, "red": 27}
    for path in (tmp_path, tmp_path / "model.onnx"):
        exported = hedgerow.load(path)
        assert exported.min_scores == pytest.approx(model.min_scores, abs=1e-3)
        found, expected = (each.predict(photo) for each in (exported, model))
        assert found.labels == expected.labels == [toy.NAMES[toy.scene(100)[1]]]
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
    bare = shutil.move(tmp_path / "model.onnx", tmp_path / "bare.onnx")
    cli("predict", "--model", bare, "--input", photo, "--output", tmp_path / "out", "--format=coco")
    assert list(COCO(tmp_path / "out/coco.json").cats) == [7, 17, 27]


def test_a_checkpoint_never_gets_anothers_thresholds(trained, tmp_path, caplog):
    run = shutil.copytree(trained("detection"), tmp_path / "run")
    results = toy.results(run)
    own, step = results["validation"]["thresholds"], results["step"]
    results["validation"]["thresholds"] = {"min_score": 0.999, "by_class": {}}
    (run / "results.json").write_text(json.dumps(results | {"step": step + 1}))
    found = hedgerow.load(run, checkpoint=step).min_scores
    assert found == pytest.approx(own["by_class"], abs=1e-3)
    params = (run / "params.yaml").read_text()
    (run / "params.yaml").write_text(re.sub(r"(input_path: )[./]\S+", r"\1/gone", params))
    assert hedgerow.load(run, checkpoint=step).min_score == 0.35
    assert "gets default thresholds" in caplog.text


def test_an_exports_counts_are_those_of_predict(trained, toy_data, tmp_path):
    report = hedgerow.export_model(
        trained("detection"), tmp_path / "int8", format="litert", precision="int8", max_drop=100
    )
    assert report["validation"]["thresholds"] == report["description"]["thresholds"]
    other = {"task.test_data.input_path": toy_data["detection"] / "instances_train.json"}
    test = hedgerow.evaluate(tmp_path / "int8", params_override=other)["test"]
    model = hedgerow.load(tmp_path / "int8")
    for figures, split in ((report["validation"], "val"), (test, "train")):
        results = model.predict(list((toy_data["detection"] / split).iterdir()))
        labels = [label for result in results for label in result.labels]
        for name, counts in figures["at_thresholds"]["per_class"].items():
            assert counts["right"] + counts["false"] == labels.count(name)


def test_no_threshold_is_chosen_on_test_data(trained, toy_data):
    other = {"task.test_data.input_path": toy_data["detection"] / "instances_train.json"}
    results = hedgerow.evaluate(trained("detection"), params_override=other)
    assert ("thresholds" in results["validation"], "thresholds" in results["test"]) == (True, False)
    assert results["test"]["examples"] == 48


@pytest.mark.parametrize(
    ("function", "flags", "message"),
    [
        ("export_model", {"format": "onnx", "precison": "int8"}, "Did you mean precision"),
        ("compress", {}, "max_drop is missing"),
        ("compress", {"max_drop": 1, "format": "weights"}, "has no int8 form"),
    ],
)
def test_the_functions_check_their_flags(function, flags, message, tmp_path):
    with pytest.raises(hedgerow.UserError, match=message):
        getattr(hedgerow, function)("run", tmp_path, **flags)
