"""Archives, wrapping folders, Create ML, YAML lists, and labels that no reader uses."""

import json
import shutil

import pytest

import hedgerow
from hedgerow import versions
from hedgerow.data import which_task
from hedgerow.errors import UserError
from tests import toy
from tests.data.reading import BOX, YOLO_BOX, Read, coco, voc, write

CAT = [("cat", BOX)]
ROW = f"0 {YOLO_BOX}"
PETS = dict.fromkeys(["cat/a.png", "cat/b.png", "dog/c.png", "dog/d.png"])


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


def _reviewed(task, root, path="", *overrides):
    read = Read(task, root, path, *overrides)
    read.task.data.review()
    return read


def _create_ml(name, image="image", objects="annotations"):
    box = {"label": "cat", "coordinates": {"x": 16, "y": 12, "width": 16, "height": 12}}
    return [{image: name, objects: [box]}]


@pytest.mark.parametrize(
    "labels",
    [
        {
            "annotations.json": _create_ml("a.png", "imagefilename", "annotation")
            + _create_ml("b.png")
        },
        {"a.json": _create_ml("a.png"), "b.json": _create_ml("b.png")},
    ],
)
def test_create_ml_gives_each_boxs_centre(tmp_path, labels):
    write(write(tmp_path, "a.png b.png"), labels)
    assert Read("detection", tmp_path).train == {"a.png": CAT, "b.png": CAT}
    assert which_task.choose([str(tmp_path)], None, {}).task == "detection"


def test_a_yaml_may_list_images(tmp_path):
    files = {f"images/{n}.png": None for n in "abc"} | {f"labels/{n}.txt": ROW for n in "abc"}
    listing = "names: [cat]\ntrain: [images/a.png, images/b.png]\nval: [images/c.png{}]"
    write(tmp_path, files | {"data.yaml": listing.format("")})
    assert Read("detection", tmp_path).files == ["images/a.png images/b.png", "images/c.png", ""]
    write(tmp_path, {"data.yaml": listing.format(", images/gone.png")})
    with pytest.raises(UserError, match=r"images/gone.png, which does not exist"):
        Read("detection", tmp_path)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("task", "files"),
    [
        (
            "detection",
            {"images/a.png": None, "labels/a.txt": ROW, "d.yaml": "{train: images, names: [cat]}"},
        ),
        ("detection", {"train/a.png": None, "train/_annotations.coco.json": coco("a.png")}),
        ("classification", PETS | {"train.csv": "file,label\ncat/a.png,cat\ncat/b.png,dog"}),
        ("classification", {"cat/a.png": None, "dog/b.png": None}),
    ],
)
def test_data_may_lie_in_one_more_folder_and_in_an_archive(tmp_path, task, files, is_packed):
    write(tmp_path / "in/export/data", files)
    if is_packed:
        shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
        shutil.rmtree(tmp_path / "in")
    read = _reviewed(task, tmp_path, "in.zip" if is_packed else "in")
    assert next(iter(read.train.values())) in (CAT, "cat")


def test_archives_may_be_splits(tmp_path):
    for split in ("train", "val"):
        write(tmp_path / split / split, f"cat/{split}.png dog/{split}.png")
        shutil.make_archive(tmp_path / split, "zip", tmp_path / split)
    paths = [str(tmp_path / name) for name in ("train.zip", "val.zip")]
    read = _reviewed(
        "classification", tmp_path, "", json.dumps({"task.train_data.input_path": paths})
    )
    assert [name[-11:] for name in read.validation] == ["cat/val.png", "dog/val.png"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cat/ann/a.png.json": {"objects": [{"classTitle": "x"}]}}, "Supervisely.*Export to COCO"),
        ({"cat/a_gtFine_polygons.json": {"imgHeight": 24, "objects": []}}, "Cityscapes.*tfds_name"),
        ({"dog/0_gtFine_labelIds.png": None}, "Cityscapes"),
        ({"via.json": {"a.png1": {"regions": [{"shape_attributes": {}}]}}}, "VIA.*COCO format"),
        ({"cat/via.csv": "filename,region_shape_attributes\na.png,{}"}, "VIA"),
    ],
)
def test_a_layout_that_is_not_read_is_named_for_any_task(tmp_path, files, message):
    write(tmp_path, PETS | files)
    with pytest.raises(UserError, match=message):
        which_task.choose([str(tmp_path)], None, {})
    for task in ("classification", "detection", "segmentation"):
        with pytest.raises(UserError, match=message):
            Read(task, tmp_path)


def test_an_export_that_is_read_may_lie_beside_one_that_is_not(tmp_path):
    write(tmp_path, {"a.png": None, "coco.json": coco("a.png"), "via.json": {"_via_settings": {}}})
    assert Read("detection", tmp_path).train == {"a.png": CAT}


@pytest.mark.parametrize(("name", "cure"), [("a.tar.gz", "Unpack it"), ("a.zip", "archive's own")])
def test_a_folder_with_only_an_archive_says_so(tmp_path, name, cure):
    with pytest.raises(UserError, match=cure):
        which_task.choose([str(write(tmp_path, {name: b"\0"}))], None, {})


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("classification", PETS | {"cat/a.png.json": {"regions": []}}),
        ("classification", PETS | {"export.ndjson": '{"external_id": "cat/a.png"}'}),
        ("classification", PETS | {"all.xml": "<image file='c.png'><box/></image>"}),
        ("classification", PETS | {"all.csv": "file,label\na.png,x\nb.png,y\nc.png,x\nd.png,y"}),
        ("detection", {"a.png": None, "a.txt": ROW, "b.png": None, "b.json": {"boxes": []}}),
    ],
)
def test_label_files_that_are_not_used_stop_the_run_until_confirmed(tmp_path, task, files):
    write(tmp_path, files)
    with pytest.raises(UserError, match=r"seem to hold labels.*confirm=\[label_files_are_unused\]"):
        _reviewed(task, tmp_path)
    assert _reviewed(task, tmp_path, "", "task.confirm=[label_files_are_unused]").train


@pytest.mark.parametrize(
    "files",
    [
        {"all.csv": "file,label\na.png,0\nb.png,0\nc.png,1\nd.png,1"},
        {"patients.csv": "file,patient\na.png,1\nb.png,2\nc.png,3\nd.png,1"},
        {"labels.txt": "cat\ndog", "files.txt": "cat/a.png\ndog/c.png", "info.json": {"year": 1}},
    ],
)
def test_other_files_beside_class_folders_stop_nothing(tmp_path, files):
    assert _reviewed("classification", write(tmp_path, PETS | files)).names == ["cat", "dog"]


def test_a_stored_run_goes_on_beside_unused_labels(tmp_path):
    stored = {"format_version": 4, "experiment": "", "task": {}, "trainer": {}, "runtime": {}}
    confirmed = versions.CONFIG.upgrade(stored, "params.yaml")["task"]["confirm"]
    write(tmp_path, PETS | {"cat/a.xml": voc(), "dog/c.json": {"classTitle": "x"}})
    assert _reviewed("classification", tmp_path, "", f"task.confirm={confirmed}").train


def test_a_run_on_an_archive_goes_on_when_the_unpacked_copy_is_gone(toy_data, cache, cli, tmp_path):
    archive = shutil.make_archive(tmp_path / "pets", "zip", toy_data["classification"])
    run = tmp_path / "run"
    hedgerow.run_experiment(toy.config("classification", archive, steps=2), run)
    split = (run / "split.json").read_text()
    assert str(cache) not in split + (run / "params.yaml").read_text()
    for command in (
        ["train", f"--model_dir={run}", "--params_override=trainer.train_steps=4"],
        ["evaluate", f"--model={run}"],
    ):
        shutil.rmtree(cache / "hedgerow/archives")
        done = cli(*command)
        assert done.status == 0, done.err
    assert json.loads((run / "results.json").read_text())["step"] == 4
    assert (run / "split.json").read_text() == split


@pytest.mark.parametrize(
    ("case", "task", "expected"),
    [
        ("label-studio-json", "detection", (6, 0)),
        ("label-studio-csv", "detection", (6, 0)),
        ("label-studio-hash", "detection", (6, 0)),
        ("label-studio-unfinished", "detection", "16 of 20 .* no object.*empty_images_are_backg"),
        ("createml-json", "detection", (6, 2)),
        ("supervisely", "detection", "Supervisely.*Export to COCO"),
        ("supervisely", "classification", "Supervisely.*Export to COCO"),
        ("zip-archive/export.zip", "instance_segmentation", (6, 0)),
    ],
)
def test_reported_exports(shared, case, task, expected):
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            _reviewed(task, shared / "reported", case)
        return
    read = _reviewed(task, shared / "reported", case)
    assert (len(read.train), len(read.validation)) == expected
    for number, ((name, box, *masks),) in enumerate(read.train.values()):
        # The table's box moves by a hundredth of the width in each row.
        shift = 0.96 * number if case == "label-studio-csv" else 0
        assert (name, box) == ("washer", pytest.approx([20 + shift, 12, 60 + shift, 52], abs=0.1))
        assert [mask.sum() for mask in masks] == ([1200] if "zip" in case else [])
