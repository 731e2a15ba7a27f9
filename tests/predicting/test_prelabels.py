"""`predict --format`, and training on what it writes."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

import hedgerow
from hedgerow.data.writers.registry import WRITERS
from hedgerow.inference import images
from tests import toy
from tests.data.reading import Read, coco, write

NAMES = "a.png", "b/a.png", "b/images/classes.png", "c.png", "d.png"
BOXES = {name: [2 + 5 * n, 20 - 4 * n, 32 + 5 * n, 44 - n] for n, name in enumerate(NAMES)}
CASES = [(name, t) for name, each in WRITERS.items() for t in each.tasks if t != "classification"]
CORRECTED = {
    "coco": "coco.json",
    "yolo": "labels/c.txt",
    "labelme": "labelme/c.json",
    "csv": "labels.csv",
}


@pytest.fixture
def upright(paint):
    return {name: paint((64, 48), (1, box)) for name, box in BOXES.items()}


@pytest.fixture
def photos(upright, tmp_path):
    """One of them is stored on its side."""
    for name, pixels in upright.items():
        toy.save(tmp_path / "in" / name, pixels)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright["c.png"])).save(tmp_path / "in/c.png", exif=tags)
    return tmp_path / "in"


def _by_original(read, photos):
    return {os.path.relpath(os.path.realpath(r.name), photos): r for r in read.records("train")}


@pytest.mark.parametrize(("label_format", "task"), CASES)
def test_the_output_gives_the_original_pixels_with_the_predicted_labels(
    label_format, task, exact, photos, upright, predict, tmp_path
):
    assert predict(exact(task), photos, f"--format={label_format}").status == 0
    read = Read(task, tmp_path / "out")
    found = _by_original(read, photos)
    assert found.keys() == BOXES.keys()
    for name, record in found.items():
        np.testing.assert_array_equal(images.load(record.image), upright[name])
        inside = (upright[name] == toy.COLORS[1]).all(axis=-1)
        if task == "segmentation":
            ids = read.task.true_mask(record)
            np.testing.assert_array_equal(ids == read.names.index(toy.NAMES[1]), inside)
            continue
        assert [read.names[number] for number in record.class_ids()] == [toy.NAMES[1]]
        np.testing.assert_allclose(record.objects.boxes, [BOXES[name]], atol=1e-3)
        if task == "keypoints":
            np.testing.assert_allclose(
                record.objects.keypoints[..., :2].ravel(), BOXES[name], atol=1e-3
            )
        if task == "instance_segmentation":
            np.testing.assert_array_equal(record.objects.masks[0].patch().whole((64, 48)), inside)


@pytest.mark.parametrize("label_format", ["csv", "labelme"])
def test_a_classifiers_output_has_its_labels(label_format, released, photos, predict, tmp_path):
    done = predict(model := released / "classification_litert", photos, f"--format={label_format}")
    classes = {"task": {"class_names": hedgerow.load(model).names}}
    read = Read("classification", tmp_path / "out", "", json.dumps(classes))
    found = {name: read.names[record.label] for name, record in _by_original(read, photos).items()}
    assert found == {line["file"]: line["label"] for line in done.lines}


def test_the_output_trains(exact, photos, predict, tmp_path):
    predict(exact(), photos, "--format=coco")
    hedgerow.run_experiment(toy.config("detection", tmp_path / "out", steps=2), tmp_path / "run")
    assert toy.results(tmp_path / "run")["step"] == 2
    used = {(tmp_path / "out" / file).resolve() for file in toy.split_of(tmp_path / "run")}
    assert used == {photos / name for name in NAMES}


@pytest.mark.parametrize("inside", ["", "out", "new"])
@pytest.mark.parametrize("label_format", WRITERS)
def test_inside_other_data_it_is_passed_over(label_format, inside, exact, photos, cli, tmp_path):
    data = write(tmp_path / "data", {"x.png": None, "new/y.png": None, "mine.json": coco("x.png")})
    flags = f"--input={photos}", f"--output={data / inside}", f"--format={label_format}"
    assert cli("predict", f"--model={exact()}", *flags).status == 0
    assert list(Read("detection", data).train) == ["x.png"]


@pytest.mark.parametrize("label_format", WRITERS)
def test_beside_its_own_images_it_is_data(label_format, exact, upright, cli, tmp_path):
    photo = toy.save(tmp_path / "in/a.png", upright["a.png"])
    flags = f"--model={exact()}", f"--input={photo.parent}", f"--output={photo.parent}"
    assert [cli("predict", *flags, f"--format={label_format}").status for _ in range(2)] == [0, 0]
    assert list(_by_original(Read("detection", photo.parent), photo.parent)) == ["a.png"]


@pytest.mark.parametrize("label_format", WRITERS)
def test_one_correction_makes_all_the_labels_the_users(
    label_format, exact, photos, predict, tmp_path
):
    predict(model := exact(), photos, f"--format={label_format}")
    with (tmp_path / "out" / CORRECTED[label_format]).open("a") as file:
        file.write("\n")
    done = predict(model, photos, f"--format={label_format}")
    assert (done.status, f"wrote them: {CORRECTED[label_format]}." in done.err) == (2, True)
    assert predict(model, photos).status == 0
    assert _by_original(Read("detection", tmp_path / "out"), photos).keys() == BOXES.keys()


@pytest.mark.parametrize("named", ["", "corrected.json"])
def test_a_tools_export_beside_the_predictions_finds_the_originals(
    named, exact, photos, predict, tmp_path
):
    predict(exact(), photos, "--format=coco")
    out = write(tmp_path / "out", {"corrected.json": coco("c.png", "d.png")})
    (out / "predictions.jsonl").unlink()
    read = Read("detection", out, named)
    assert (read.names, list(_by_original(read, photos))) == (["cat"], ["c.png", "d.png"])


def test_links_that_would_be_replaced_are_no_input(exact, photos, predict, tmp_path):
    predict(model := exact(), photos, "--format=yolo")
    assert "or replaced" in predict(model, tmp_path / "out/images", "--format=csv").err


def test_an_export_writes_labels_without_tensorflow(released, photos, tmp_path):
    flags = [
        "predict",
        f"--model={released / 'detection_raw_onnx'}",
        f"--input={photos}",
        "--output=out",
    ]
    script = "import sys; from hedgerow.cli import main\n"
    script += f"failed = [main.run({flags} + ['--format', name]) for name in {list(WRITERS)}]\n"
    script += "sys.exit(any(failed) or 'tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
