"""`hedgerow audit` on toy data with known faults."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests import toy


@pytest.fixture
def copy_of(toy_data, tmp_path):
    return lambda task: shutil.copytree(toy_data[task], tmp_path / "data")


def _contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_each_fault_in_class_folders_is_found_and_nothing_changes(audit, copy_of):
    data = copy_of("classification")
    (data / "train/red/2.png").rename(data / "train/blue/2.png")
    ImageOps.mirror(Image.open(data / "train/green/1.png")).save(
        data / "val/green/c.jpg", quality=95
    )
    yellow, _, (x0, y0, x1, y1) = toy.scene(300)
    yellow[y0:y1, x0:x1] = 230, 230, 20
    toy.save(data / "val/<b>one/y.png", yellow)
    (data / "train/red/cut.png").write_bytes((data / "train/red/5.png").read_bytes()[:900])
    before = _contents(data)
    done = audit(data)
    assert _contents(data) == before
    assert [(f["file"], f["label"], f["suggested"]) for f in done.of("label")] == [
        ("train/blue/2.png", "blue", "red")
    ]
    assert [(f["file"], f["other"], f["splits"]) for f in done.of("duplicate")] == [
        ("train/green/1.png", "val/green/c.jpg", ["train", "validation"])
    ]
    assert done.of("outlier")[0]["file"] == "val/<b>one/y.png"
    assert [f["label"] for f in done.of("lone_class")] == ["<b>one"]
    assert [f["file"] for f in done.of("unreadable")] == ["train/red/cut.png"]
    assert ("&lt;b&gt;one" in done.page, "<b>" in done.page) == (True, False)
    assert done.page.count("<img") == 1 + 2 + len(done.of("outlier")) + 1


def test_a_classifiers_answer_stands_beside_the_finding(audit, copy_of, trained):
    data = copy_of("classification")
    (data / "train/red/2.png").rename(data / "train/blue/2.png")
    assert audit(data, "--model", trained("classification")).of("label")[0]["model"] == "red"


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_handful_of_images_is_no_crash(count, audit, tmp_path):
    for number in range(count):
        pixels, label, _ = toy.scene(number)
        toy.save(tmp_path / "data" / toy.NAMES[label] / f"{number}.png", pixels)
    assert len(audit(tmp_path / "data").of("lone_class")) == min(count, 2)


def test_one_of_several_labels_is_added_or_removed(audit, copy_of):
    data = copy_of("classification")
    rows = {f.relative_to(data).as_posix(): f.parent.name for f in data.glob("train/*/*")}
    rows |= {"train/red/2.png": "blue", "train/green/1.png": "green;red"}
    (data / "labels.csv").write_text(
        "file,label\n" + "".join(f"{k},{v}\n" for k, v in rows.items())
    )
    done = audit(data / "labels.csv", "--params_override=task.train_data.is_multilabel=true")
    assert {(f["file"], f["label"], f["suggested"]) for f in done.of("label")} == {
        ("train/red/2.png", "blue", None),
        ("train/red/2.png", None, "red"),
        ("train/green/1.png", "red", None),
    }


def test_a_detector_finds_missing_misnamed_and_stray_boxes(audit, copy_of, trained):
    file = copy_of("detection") / "instances_train.json"
    content = json.loads(file.read_text())
    boxes = content["annotations"]
    boxes[1]["category_id"] = 27
    boxes.append(boxes[2] | {"id": 999, "bbox": [0, 0, 8, 8]})
    del boxes[0]  # Of a photo that lies on its side.
    file.write_text(json.dumps(content))
    done = audit(file.parent, "--model", trained("detection"))
    missing, misnamed, stray = (done.of(f"{k}_box")[0] for k in ("missing", "misnamed", "stray"))
    assert (missing["file"], missing["suggested"]) == ("train/0.png", "blue")
    np.testing.assert_allclose(missing["box"], toy.scene(0)[2], atol=6)
    assert [misnamed[k] for k in ("file", "label", "suggested")] == ["train/1.png", "red", "green"]
    assert (stray["file"], stray["box"]) == ("train/2.png", [0, 0, 8, 8])


def test_a_segmenter_finds_a_renamed_and_a_forgotten_region(audit, copy_of, trained):
    data = copy_of("segmentation")
    for name, value in (("0.png", 3), ("1.png", 0)):
        mask = np.array(Image.open(file := data / "train/masks" / name))
        toy.save(file, np.where((mask > 0) & (mask < 255), value, mask).astype(np.uint8))
    found = audit(data, "--model", trained("segmentation")).of("mask")
    assert {(f["file"], f["label"], f["suggested"]) for f in found} == {
        ("train/images/0.png", "3", "1"),
        ("train/images/1.png", "0", "2"),
    }


def test_without_a_model_the_page_says_that_boxes_are_unchecked(audit, toy_data):
    done = audit(toy_data["detection"], "--json")
    assert done.json()["findings"] == {"duplicate": 0, "lone_class": 0, "unreadable": 0}
    assert "were not checked" in done.page


def test_bad_input_gets_a_message_and_nothing_is_replaced(audit, copy_of, trained, cli, tmp_path):
    data, model = copy_of("classification"), f"--model={trained('classification')}"
    (data / "val/red").rename(data / "val/pink")
    refusals = {
        "stays unchanged": cli("audit", "--data", data, "--output", data / "audit"),
        "does not exist": audit(tmp_path / "nothing"),
        "Did you mean detection": audit(data, "--task=detect"),
        "the model is for classification": audit(data, model, "--task=detection"),
        "no use for trainer.train_steps": audit(data, "--params_override=trainer.train_steps=1"),
        "has pink, and": audit(data, model),
    }
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "findings.jsonl").write_text("mine")
    refusals["is not an audit's"] = audit(data)
    for message, done in refusals.items():
        assert (done.status, message in done.err) == (2, True), done.err
    assert _contents(tmp_path / "out") == {tmp_path / "out" / "findings.jsonl": b"mine"}
