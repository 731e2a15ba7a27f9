"""Several sources are one data set, and hedgerow's own outputs are none."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from hedgerow import UserError
from hedgerow.data.describe_data import describe_path
from hedgerow.io import outputs
from tests import toy
from tests.data.reading import BOX, YOLO_BOX, Read, coco, warned, write
from tests.data.scenery import divided, held, opened, photos, store

SHAPE = np.tri(24, 32, dtype=np.uint8)


def _yolo_and_coco(root):
    yolo = {"images/a.png": None, "labels/a.txt": f"1 {YOLO_BOX}", "classes.txt": "cat\ndog"}
    write(root / "first", yolo)
    write(root / "second", {"b.png": None, "all.json": coco("b.png", categories=["dog", "owl"])})
    return root


@pytest.mark.parametrize("as_list", [True, False])
def test_formats_mix_and_classes_join_by_name(tmp_path, caplog, as_list):
    paths = [str(_yolo_and_coco(tmp_path) / "first"), str(tmp_path / "second")]
    keys = json.dumps({"task.train_data.input_path": paths} if as_list else {})
    read = Read("detection", tmp_path, "", keys)
    assert read.names == ["cat", "dog", "owl"]
    assert read.train == {"first/images/a.png": [("dog", BOX)], "second/b.png": [("owl", BOX)]}
    stored = read.task.data.split_file().images
    assert [(entry.source, entry.file) for entry in stored] == [(0, "images/a.png"), (1, "b.png")]
    assert not warned(caplog)


def _source(root, kind):
    name = f"{root.name}.png"
    yolo = {
        f"images/{name}": None,
        f"labels/{root.name}.txt": f"0 {YOLO_BOX}",
        "classes.txt": "cat",
    }
    files = {
        "yolo": yolo,
        "coco": {name: None, "all.json": coco(name)},
        "masks": {f"images/{name}": None, f"masks/{name}": SHAPE},
        "classes": {f"cat/{name}": None, f"dog/{name}": None},
    }
    return write(root, files[kind])


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        ("jan/a:yolo jan/b:coco feb:coco", ["a b feb", "", ""]),
        ("all/a:yolo all/b:coco", ["a b", "", ""]),
        ("a:yolo b:coco test:coco", ["a b", "", "test"]),
        ("a:coco b:coco val:coco", ["a b", "val", ""]),
        ("train:yolo valid:coco", ["train", "valid", ""]),
    ],
)
def test_a_parent_gives_every_source_with_its_labels_and_split(tmp_path, caplog, folders, splits):
    for folder, kind in (each.split(":") for each in folders.split()):
        _source(tmp_path / folder, kind)
    read = Read("detection", tmp_path)
    found = read.train, read.validation, read.test
    assert [" ".join(sorted(Path(file).stem for file in each)) for each in found] == splits
    assert all(objects == [("cat", BOX)] for each in found for objects in each.values())
    assert not warned(caplog)


@pytest.mark.parametrize(
    ("kind", "task"), [("masks", None), ("classes", None), ("classes", "classification")]
)
def test_a_parent_of_sources_for_different_tasks_is_refused(tmp_path, kind, task):
    _source(tmp_path / "data/a", "yolo")
    _source(tmp_path / "data/b", kind)
    with pytest.raises(UserError, match=r"b seems to have labels for another|a has boxes"):
        describe_path([str(tmp_path / "data")], task, [], tmp_path / "out")


def test_sources_that_are_named_after_splits_are_those_splits(tmp_path):
    photos(tmp_path, ["train/cat/a.png", "train/dog/b.png", "val/cat/c.png", "val/dog/d.png"])
    paths = [str(tmp_path / "train"), str(tmp_path / "val")]
    assert held(divided(paths)) == ["cat/c.png", "dog/d.png"]
    assert describe_path(paths, None, [], tmp_path / "out")["splits"]["validation"]["examples"] == 2


def test_only_labels_that_are_still_as_predicted_are_passed_over(tmp_path):
    body = json.dumps(coco("a.png")).encode()[:-1]
    write(tmp_path, {"a.png": None, "predictions.jsonl": "", "coco.json": body + b"}"})
    assert list(Read("detection", tmp_path).train) == ["a.png"]
    predicted = body + outputs.prediction_stamp(body)
    write(tmp_path, {"coco.json": predicted.replace(b'cat"', b'owl"')})
    assert Read("detection", tmp_path).names == ["owl"]
    write(tmp_path, {"coco.json": predicted, "mine.json": coco("a.png", categories=["hen"])})
    assert Read("detection", tmp_path).names == ["hen"]
    assert Read("detection", tmp_path, "coco.json").names == ["cat"]


def test_a_run_in_the_data_folder_hides_no_class_that_is_named_like_an_exports_file(tmp_path):
    write(tmp_path, "samples/a.png runs/b.png")
    assert Read("classification", store(opened(tmp_path), tmp_path)).names == ["runs", "samples"]


def test_two_yolo_sets_may_number_their_classes_otherwise(tmp_path):
    for name, classes in (("x", "cat\ndog"), ("y", "dog\ncat")):
        write(tmp_path / name, {f"{name}.png": None, f"{name}.txt": f"0 {YOLO_BOX}"})
        write(tmp_path / name, {"classes.txt": classes})
    assert Read("detection", tmp_path).train == {
        "x/x.png": [("cat", BOX)],
        "y/y.png": [("dog", BOX)],
    }


def test_each_source_has_its_own_mask_values(tmp_path):
    colors = np.array([(0, 0, 0), (200, 0, 0)], np.uint8)
    for name, table in (
        ("x", "background,0,0,0\nmoss,200,0,0"),
        ("y", "background,0,0,0\nrust,200,0,0"),
    ):
        files = {f"images/{name}.png": None, f"masks/{name}.png": colors[SHAPE]}
        write(tmp_path / name, files | {"class_dict.csv": table})
    outline = {"segmentation": [[8, 6, 24, 6, 24, 18, 8, 18]]}
    write(tmp_path / "z", {"z.png": None, "a.json": coco("z.png", categories=["rust"], **outline)})
    for keys in ("", "task.class_names=[rust,background,moss]"):
        x, y, z = Read("segmentation", tmp_path, "", keys).train.values()
        np.testing.assert_array_equal(x, np.where(SHAPE, "moss", "background"))
        np.testing.assert_array_equal(y, np.where(SHAPE, "rust", "background"))
        assert (z == "rust").sum() == 16 * 12 and (z[6:18, 8:24] == "rust").all()


def test_masks_of_0_and_1_join_masks_of_0_and_255(tmp_path):
    for name, value in (("x", 1), ("y", 255)):
        write(tmp_path / name, {f"images/{name}.png": None, f"masks/{name}.png": value * SHAPE})
    for mask in Read("segmentation", tmp_path).train.values():
        np.testing.assert_array_equal(mask == "1", SHAPE)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("batch1/cat/a batch1/dog/b batch_2/owl/c", ["cat", "dog", "owl"]),
        ("x/train/cat/a x/val/cat/b y/dog/c y/cat/d", ["cat", "dog"]),
        ("cat/day1/a cat/day2/b dog/day1/c dog/day2/d", ["cat", "dog"]),
        ("batch1/g1/a batch1/g2/b batch2/g1/c batch2/g2/d", ["g1", "g2"]),
        ("all/batch1/cat/a all/batch1/dog/b all/batch2/owl/c", ["cat", "dog", "owl"]),
        ("batch1/cat/a batch2/dog/b test/cat/c test/dog/d", ["cat", "dog"]),
        ("cat/siamese/a cat/manx/b dog/pug/c", ["cat", "dog"]),
    ],
)
def test_class_folders_below_a_parent(tmp_path, files, names):
    write(tmp_path, files.replace(" ", ".png ") + ".png")
    assert Read("classification", tmp_path).names == names


def test_folders_that_may_be_classes_or_sources_are_asked_about(tmp_path):
    write(tmp_path, "cat/in/a.png cat/out/b.png dog/in/c.png dog/out/d.png")
    with pytest.raises(UserError, match=r"could be cat, dog, or .* in, out"):
        Read("classification", tmp_path)
    for names in (["cat", "dog"], ["in", "out"]):
        labels = Read("classification", tmp_path, "", f"task.class_names={names}").train
        assert all(f"{label}/" in file for file, label in labels.items()) and len(labels) == 4


@pytest.mark.parametrize("files", ["ann/0/a ann/1/b bob/0/c bob/1/d", "old/p1/a new/p2/b"])
def test_numbered_folders_that_may_be_classes_are_asked_about(tmp_path, files):
    write(tmp_path, files.replace(" ", ".png ") + ".png")
    with pytest.raises(UserError, match="the classes could be"):
        Read("classification", tmp_path)


def test_a_new_class_is_held_out_where_validation_lacks_it(tmp_path):
    photos(tmp_path / "x", ["train/cat/a.png", "train/dog/b.png", "val/cat/c.png", "val/dog/d.png"])
    photos(tmp_path / "y", [f"{name}/{n}x.png" for name in ("cat", "owl") for n in range(10)], 9)
    found = held(divided([tmp_path / "x", tmp_path / "y"]))
    assert [file.partition("/")[0] for file in found] == ["owl", "owl", "val", "val"]


def _tube(*points):
    tube = {"name": "tube", "keypoints": points}
    return {
        "a.png": None,
        "a.json": coco("a.png", categories=[tube], keypoints=[9, 9, 2, 20, 9, 2]),
    }


@pytest.mark.parametrize(
    ("first", "second", "flag", "message"),
    [
        ("cat/a.png dog/b.png", _tube("head", "tail"), "--json", "x for classification, "),
        (_tube("head", "tail"), _tube("cap", "end"), "--json", "y/a.json has the keypoints cap"),
        (
            _tube("head", "tail"),
            {"b.png": None, "b.txt": f"0 {YOLO_BOX}"},
            "--json",
            "only numbers",
        ),
        ("cat/a.png dog/b.png", "Cat/c.png owl/d.png", "--json", "'cat' and 'Cat' look like one"),
        (
            "cat/a.png dog/b.png",
            {"images/b.png": None, "labels/b.txt": f"0 {YOLO_BOX}"},
            "--task=classification",
            "y has boxes or masks",
        ),
    ],
)
def test_sources_that_disagree_are_refused_by_name(cli, tmp_path, first, second, flag, message):
    paths = write(tmp_path / "x", first), write(tmp_path / "y", second)
    done = cli("data", *(f"--data={path}" for path in paths), f"--output={tmp_path / 'out'}", flag)
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.parametrize("inside", ["", "out"])
@pytest.mark.parametrize("task", ["classification", "detection"])
def test_predictions_and_runs_inside_the_data_are_not_read(
    cli, trained, toy_data, tmp_path, caplog, task, inside
):
    source = toy_data[task] / "train" if task == "classification" else toy_data[task]
    data = shutil.copytree(source, tmp_path / "data")
    before = opened(data, task).split_file()
    flags = f"--model={trained('detection')}", f"--output={data / inside}", "--format=coco"
    assert cli("predict", f"--input={toy_data['detection'] / 'val'}", *flags).status == 0
    assert cli("data", f"--data={data}", f"--output={data / 'looked'}").status == 0
    shutil.copytree(trained(task), data / "run")
    after = opened(data, task)
    after.review()
    assert after.split_file() == before


def test_data_tells_the_task_and_loads_no_tensorflow(toy_data, tmp_path):
    code = "import sys; from hedgerow.cli import main; main.run(sys.argv[1:])"
    code += "; assert 'tensorflow' not in sys.modules"
    flags = "data", f"--data={toy_data['segmentation']}", f"--output={tmp_path}", "--json"
    done = subprocess.run([sys.executable, "-c", code, *flags], check=True, capture_output=True)
    report = json.loads(done.stdout)
    assert (report["task"], report["splits"]["validation"]["examples"]) == ("segmentation", 13)
    assert toy.split_of(tmp_path)["val/images/100.png"] == "validation"


def test_aquarium_as_yolo_and_coco_is_the_whole(shared, tmp_path):
    whole, (yolo, other) = shared / "aquarium", (tmp_path / "yolo", tmp_path / "coco")
    shutil.copytree(whole, yolo)
    names = yaml.safe_load((whole / "data.yaml").read_text())["names"]
    for split in ("train", "val", "test"):
        categories = [{"id": 70 - n, "name": name} for n, name in enumerate(names)]
        labels = {"images": [], "annotations": [], "categories": categories}
        (other / split).mkdir(parents=True)
        for n, photo in enumerate(sorted((yolo / split / "images").iterdir())[::2]):
            size, text = Image.open(photo).size, yolo / split / "labels" / f"{photo.stem}.txt"
            labels["images"].append({"id": n, "file_name": photo.name})
            for line in dict.fromkeys(text.read_text().splitlines()):
                number, x, y, w, h = map(float, line.split())
                box = (np.array([x - w / 2, y - h / 2, w, h]) * (size * 2)).tolist()
                ids = {"image_id": n, "category_id": 70 - int(number)}
                labels["annotations"].append(ids | {"bbox": box})
            photo.rename(other / split / photo.name)
            text.unlink()
        (other / split / "_annotations.coco.json").write_text(json.dumps(labels))

    def records(path, approximately=False):
        data = opened(path, "detection")
        return {
            (split, record.name.rpartition("/")[2]): [
                (
                    data.class_names[number],
                    pytest.approx(box.tolist()) if approximately else box.tolist(),
                )
                for number, box in zip(record.objects.classes, record.objects.boxes, strict=True)
            ]
            for split, subset in data.every().items()
            for record in subset.records
        }, sorted(entry.digest for entry in data.split_file().images)

    assert records([yolo, other]) == records(tmp_path) == records(whole, approximately=True)
