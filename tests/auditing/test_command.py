"""`hedgerow audit` on toy data with known faults."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import hedgerow
from hedgerow.auditing import reading
from tests import toy
from tests.report import pages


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
    lines = {file: f"labels.csv:{line}" for line, file in enumerate(rows, 2)}
    assert all(f["place"] == lines[f["file"]] for f in done.of("label"))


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
    assert misnamed["place"] == "instances_train.json: annotations.0"
    assert missing["place"] == "instances_train.json: image 0"
    assert "The model judged every class." in done.out


def test_a_detector_that_has_barely_trained_is_declined(audit, copy_of, toy_data, tmp_path):
    data, run = copy_of("detection"), tmp_path / "run"
    hedgerow.run_experiment(toy.config("detection", toy_data["detection"], steps=2), run)
    shutil.copyfile(data / "train/1.png", data / "val/102.png")
    (data / "instances_val.json").write_text(
        (data / "instances_val.json").read_text().replace('"width"', '"w"')
    )
    done = audit(data, "--model", run, "--json")
    summary = done.json()
    assert summary["findings"] == {"duplicate": 1, "lone_class": 0, "unreadable": 0}
    assert summary["judge"]["declined"]
    reason = "The judge confirms under 40% of these labels."
    assert [each["reason"] for each in summary["judge"]["classes"].values()] == [reason] * 3
    assert ("The audit declined" in done.page, done.page.count(reason)) == (True, 3)


def test_random_labels_are_declined_in_the_terminal(audit, tmp_path):
    for number in range(60):
        toy.save(tmp_path / "data" / "ab"[number // 30] / f"{number}.png", toy.scene(number)[0])
    done = audit(tmp_path / "data")
    assert done.of("label") == []
    assert "The audit declined" in done.out
    assert done.out.count("declined. The judge confirms under 70%") == 2


def test_the_images_that_a_run_trained_on_are_not_held_out(toy_data, trained):
    items = reading.read([str(toy_data["detection"])], "detection", [], None, None).items
    held_out = reading.held_out(items, trained("detection"))
    assert held_out.tolist() == [item.file.startswith("val/") for item in items]


@pytest.fixture
def spoiled_yolo(toy_data, tmp_path):
    """The toy boxes as YOLO has them. Image 1 has a misnamed box on line 3, and a stray one."""
    data = tmp_path / "yolo"
    for number in range(48):
        pixels, label, (x0, y0, x1, y1) = toy.scene(number)
        toy.save(data / f"images/{'long_name' * 9}{number}.png", pixels)
        height, width = pixels.shape[:2]
        box = np.array([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]) / ([width, height] * 2)
        line = " ".join(map(str, box))
        text = f"0 0.04 0.06 0.08 0.12\n\n2 {line}" if number == 1 else f"{label} {line}"
        (data / "labels").mkdir(exist_ok=True)
        (data / f"labels/{'long_name' * 9}{number}.txt").write_text(text)
    (data / "classes.txt").write_text("\n".join(toy.NAMES))
    return data


def test_an_images_findings_stand_together_with_their_lines(audit, spoiled_yolo, trained):
    done = audit(spoiled_yolo, "--model", trained("detection"))
    stem = "long_name" * 9 + "1"
    (group,) = (each for each in done.page.split("<article>") if f"<h3>images/{stem}.png" in each)
    for kind, line in (("misnamed_box", 3), ("stray_box", 1)):
        assert done.of(kind)[0]["place"] == f"labels/{stem}.txt:{line}"
        assert f"labels/{stem}.txt:{line}" in group


@pages.needs_chromium
def test_the_page_fits_a_phone_and_its_pictures_open(audit, spoiled_yolo, trained, tmp_path):
    shutil.copyfile(next(spoiled_yolo.glob("images/*e2.png")), spoiled_yolo / "images/copy.png")
    shutil.copyfile(next(spoiled_yolo.glob("labels/*e2.txt")), spoiled_yolo / "labels/copy.txt")
    assert audit(spoiled_yolo, "--model", trained("detection")).of("duplicate")
    script = "return { widths: openFirstPicture() };"
    for seen in pages.inspect(tmp_path / "out" / "audit.html", script).values():
        small, large = seen["widths"]
        assert (seen["overflows"], large > 2 * small) == (0, True)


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
    assert {f["place"] for f in found} == {"train/masks/0.png", "train/masks/1.png"}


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
