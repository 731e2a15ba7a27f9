"""Splits are found however they are named, and no file is passed over in silence."""

import json
import shutil

import numpy as np
import pytest

from hedgerow import UserError
from hedgerow.data import tfexample_utils
from tests.data.reading import YOLO_BOX, Read, coco, labelme, voc, warned, write

LABEL = f"0 {YOLO_BOX}"
MASK = np.eye(24, 32, dtype=np.uint8)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("data set", "train train valid test"),
        ("Partition", "TRAINING training Dev Testing"),
        ("anything", "train_set train_set val2017 holdout"),
    ],
)
def test_a_column_of_splits_is_obeyed_under_any_heading(tmp_path, caplog, heading, cells):
    rows = (f"{n}.png,{'ab'[n % 2]},{cell}\n" for n, cell in enumerate(cells.split()))
    write(tmp_path, "0.png 1.png 2.png 3.png")
    write(tmp_path, {"all.csv": f"filepaths,labels,{heading}\n{''.join(rows)}"})
    assert Read("classification", tmp_path).files == ["0.png 1.png", "2.png", "3.png"]
    assert not warned(caplog)


@pytest.mark.parametrize(
    ("heading", "no", "yes"), [("is_valid", "False", "True"), ("is_training", "1", "0")]
)
def test_a_column_of_flags_is_obeyed(tmp_path, heading, no, yes):
    write(tmp_path, "0.png 1.png 2.png")
    write(tmp_path, {"a.csv": f"name,kind,{heading}\n0.png,a,{no}\n1.png,b,{no}\n2.png,a,{yes}"})
    assert Read("classification", tmp_path).files == ["0.png 1.png", "2.png", ""]


def test_a_slip_in_a_column_of_splits_is_named(tmp_path):
    write(tmp_path, "0.png 1.png 2.png")
    write(tmp_path, {"a.csv": "file,label,use\n0.png,a,train\n1.png,b,val\n2.png,a,trian"})
    with pytest.raises(UserError, match=r"a.csv:4: the split is 'trian'"):
        Read("classification", tmp_path)


@pytest.mark.parametrize(
    "pattern", ["{s}/{c}", "{c}/{s}", "seg_{s}/seg_{s}/{c}", "pets/{s}_images/{c}", "x/{s}Data/{c}"]
)
def test_class_folders_with_splits_above_or_below(tmp_path, caplog, pattern):
    train, val = (
        [f"{pattern.format(s=s, c=c)}/1.png" for c in ("cat", "dog")] for s in ("train", "val")
    )
    read = Read("classification", write(tmp_path, " ".join(train + val)))
    assert read.train == dict(zip(train, ["cat", "dog"], strict=True))
    assert read.validation == dict(zip(val, ["cat", "dog"], strict=True))
    assert not warned(caplog)


def test_classes_that_only_sound_like_splits_stay_classes(tmp_path, caplog):
    write(tmp_path, "train_station/old/1.png test_tube/old/1.png train/1.png dev/1.png")
    assert Read("classification", tmp_path).names == ["dev", "test_tube", "train", "train_station"]
    assert not warned(caplog)


def test_a_tables_paths_tell_the_splits_unless_the_whole_is_asked_for(tmp_path):
    write(tmp_path, "train/0.png train/1.png val/0.png")
    write(tmp_path, {"all.csv": "train/0.png,a\ntrain/1.png,b\nval/0.png,a"})
    assert Read("classification", tmp_path).files == ["train/0.png train/1.png", "val/0.png", ""]
    assert len(Read("classification", tmp_path, "", "task.train_data.split=whole").train) == 3


def test_a_split_folder_among_others_is_not_trained_on_in_silence(tmp_path):
    with pytest.raises(UserError, match="cat/val are taken for training data"):
        Read("classification", write(tmp_path, "cat/0.png cat/val/1.png dog/0.png"))


@pytest.mark.parametrize(
    ("task", "files", "lines"),
    [
        ("classification", {}, "x/a\ny/b\n|x/c"),
        ("classification", {}, "file,label\nx/a.png,0\ny/b.png,1\n|x/c.png 0"),
        ("detection", {f"{n}.txt": LABEL for n in ("x/a", "y/b", "x/c")}, "d/x/a.png\nb.png|c.png"),
        ("detection", {f"{n}.xml": voc() for n in ("x/a", "y/b", "x/c")}, "a\nb|c"),
        ("detection", {"all.json": coco("x/a.png", "y/b.png", "x/c.png")}, "a.png\nb.png|c.png"),
    ],
)
def test_lists_divide_any_format(tmp_path, caplog, task, files, lines):
    write(tmp_path, "x/a.png y/b.png x/c.png")
    write(tmp_path, files | dict(zip(("train.txt", "valid.txt"), lines.split("|"), strict=True)))
    assert Read(task, tmp_path).files == ["x/a.png y/b.png", "x/c.png", ""]
    assert not warned(caplog)


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("classification", {"meta.csv": "image,part\nx/a,train\ny/b,train\nx/c,val"}),
        (
            "detection",
            {"a.json": coco("a", "b", "c"), "s.csv": "a.png,train\nb.png,train\nc.png,val"},
        ),
        (
            "segmentation",
            {"m.png": MASK, "s.csv": "a.png,m.png,train\nb.png,m.png,train\nc.png,m.png,val"},
        ),
    ],
)
def test_a_column_divides_any_format(tmp_path, caplog, task, files):
    write(write(tmp_path, "x/a.png y/b.png x/c.png"), files)
    read = Read(task, tmp_path, "s.csv" if task == "segmentation" else "")
    assert read.files == ["x/a.png y/b.png", "x/c.png", ""]
    assert not warned(caplog)


def test_a_split_folder_beside_the_classes(tmp_path):
    read = Read("classification", write(tmp_path, "cat/a.png dog/a.png val/dog/a.png"))
    assert read.files == ["cat/a.png dog/a.png", "val/dog/a.png", ""]


def test_an_npz_accounts_for_its_arrays(tmp_path, caplog):
    arrays = {"x_train": np.zeros((2, 8, 8), "B"), "y_train": [0, 1]}
    np.savez(tmp_path / "a.npz", **arrays, x_test=arrays["x_train"])
    Read("classification", tmp_path, "a.npz")
    assert "these arrays are not used: x_test" in warned(caplog)
    np.savez(tmp_path / "a.npz", **arrays, x_val=arrays["x_train"])
    with pytest.raises(UserError, match="has x_val alone"):
        Read("classification", tmp_path, "a.npz")


def test_a_list_of_stems_divides_masks(tmp_path, caplog):
    write(tmp_path, "images/a.png images/b.png")
    write(tmp_path, {"masks/a.png": MASK, "masks/b.png": MASK, "splits/val.txt": "b"})
    assert Read("segmentation", tmp_path).files == ["images/a.png", "images/b.png", ""]
    assert not warned(caplog)


@pytest.mark.parametrize("has_data_file", [True, False])
def test_darknets_lists(tmp_path, caplog, has_data_file):
    names = "obj_train_data/a", "obj_valid_data/b"
    write(tmp_path, {f"{n}.png": None for n in names} | {f"{n}.txt": LABEL for n in names})
    lists = {"train.txt": f"data/{names[0]}.png", "valid.txt": f"data/{names[1]}.png"}
    keys = "classes = 1\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\n"
    write(tmp_path, lists | {"obj.names": "cat\n"} | ({"obj.data": keys} if has_data_file else {}))
    read = Read("detection", tmp_path)
    assert (read.names, read.files) == (["cat"], [f"{names[0]}.png", f"{names[1]}.png", ""])
    assert not warned(caplog)


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("annotations/instances_train.json", "annotations/instances_minival.json"),
        ("train_annotations.json", "val_annotations.json"),
        ("petsTrain.json", "petsValid.json"),
        ("all.json", "validation.json"),
        ("train/labels.json", "val/labels.json"),
        ("annotations/person_keypoints_train.json", "annotations/person_keypoints_val.json"),
    ],
)
def test_coco_files_by_their_names(tmp_path, caplog, train, val):
    write(tmp_path, "train/a.png val/a.png")
    first = "train/a.png" if train == "all.json" else "a.png"
    write(tmp_path, {train: coco(first), val: coco("a.png")})
    assert Read("detection", tmp_path).files == ["train/a.png", "val/a.png", ""]
    assert not warned(caplog)


@pytest.mark.parametrize(
    ("task", "sound", "name", "content"),
    [
        ("detection", {"train.json": coco("a.png")}, "val.json", json.dumps(coco("b.png"))[:40]),
        ("detection", {"train.json": coco("a.png")}, "val.json", ""),
        ("detection", {"val.json": coco("a.png")}, "train.json", "[]"),
        ("detection", {"train/_a.json": coco("../a.png")}, "valid/_a.json", "\0\0"),
        ("detection", {"train.csv": "a.png,1,1,9,9,cat"}, "val.csv", b"\xff\xfe"),
        ("detection", {"a.json": labelme("a.png")}, "b.json", "{"),
        ("detection", {"a.txt": LABEL, "b.txt": LABEL}, "val.txt", "c.png"),
        ("classification", {"train.csv": "a.png,x\nb.png,y"}, "val.csv", "file,label"),
        ("segmentation", {"train.txt": "a.png m.png", "m.png": MASK}, "val.txt", "b.png"),
    ],
)
def test_a_broken_split_is_an_error_and_no_hold_out(tmp_path, task, sound, name, content):
    write(tmp_path, {"a.png": None, "b.png": None, name: content} | sound)
    with pytest.raises(UserError, match=name):
        Read(task, tmp_path, fraction=0.5)


_YAML = "train: images/train\ntest: images/test\nnames: [cat]"


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("detection", {"data.yaml": _YAML, "labels/train/a.txt": LABEL}),
        ("detection", {"labels/train/a.txt": LABEL}),
        ("detection", {"train.json": coco("a.png"), "test.json": {"images": []}}),
        (
            "detection",
            {"train.json": coco("a.png"), "test.json": coco("t.png") | {"annotations": []}},
        ),
        ("detection", {"train.csv": "a.png,1,1,9,9,cat", "test.csv": "image\nt.png"}),
        ("segmentation", {"masks/train/a.png": MASK}),
        ("classification", {"train.csv": "id,y\na,1\nb,2", "test.csv": "id\nt"}),
        ("classification", {"a.csv": "id,y,split\na,1,train\nb,2,train\nt,,test"}),
    ],
)
def test_test_data_with_no_labels_is_left_out_with_a_warning(tmp_path, caplog, task, files):
    write(tmp_path, "images/train/a.png images/test/t.png")
    write(tmp_path, files | ({"images/train/b.png": None} if task == "classification" else {}))
    read = Read(task, tmp_path)
    assert read.train and not read.test
    assert "The test data is not used" in warned(caplog)


def test_unused_files_are_named_in_one_warning(tmp_path, caplog):
    write(tmp_path, "cat/a.png dog/a.png loose.png")
    write(tmp_path, {"cat/raw.NEF": "", "cat/a.xml": "", "README.txt": "", "cat/movie.mp4": ""})
    Read("classification", tmp_path)
    assert warned(caplog).replace(f"{tmp_path}/", "") == (
        "These files lie among the data and are not used: 2 image(s) (loose.png, cat/raw.NEF); "
        "1 annotation, list or class file(s) (cat/a.xml)."
    )


def test_a_file_given_alone_answers_for_its_images_neighbours_only(tmp_path, caplog):
    write(tmp_path, "pics/a.png pics/b.png pics/forgotten.png holiday/c.png")
    write(tmp_path, {"a.csv": "pics/a.png,x\npics/b.png,y", "taxes.csv": ""})
    Read("classification", tmp_path, "a.csv")
    assert warned(caplog).endswith(f"1 image(s) ({tmp_path}/pics/forgotten.png).")


def test_splits_given_apart_account_for_their_files_together(tmp_path, caplog):
    write(
        tmp_path, {"a.png": None, "b.png": None, "1.json": coco("a.png"), "2.json": coco("b.png")}
    )
    Read("detection", tmp_path, "1.json", f"task.validation_data.input_path={tmp_path}/2.json")
    assert not warned(caplog)


def test_the_same_bytes_in_two_splits_are_not_trained_on(tmp_path, caplog):
    write(tmp_path, "train/cat/0.png train/dog/0.png val/cat/0.png test/cat/0.png")
    Read("classification", tmp_path)
    assert not warned(caplog)
    shutil.copy(tmp_path / "train/dog/0.png", tmp_path / "val/cat/renamed.png")
    shutil.copy(tmp_path / "val/cat/0.png", tmp_path / "test/cat/1.png")
    write(tmp_path, "train/dog/1.png")
    assert list(Read("classification", tmp_path).train) == ["train/cat/0.png", "train/dog/1.png"]
    first, second = warned(caplog).splitlines()
    assert first.startswith("1 training image(s) are copies of validation or test images")
    assert "renamed.png" in first and "dog/0.png" in first
    assert second.startswith("1 test image(s) are also in the validation data")


def test_the_same_bytes_are_found_in_arrays_and_tfrecords(tmp_path, caplog):
    pixels = np.arange(3, dtype=np.uint8).repeat(64).reshape(3, 8, 8)
    np.savez(tmp_path / "a.npz", x_train=pixels[:2], y_train=[0, 1], x_val=pixels[1:], y_val=[1, 1])
    Read("classification", tmp_path, "a.npz")
    files = sorted(write(tmp_path, "0.png 1.png 2.png").glob("*.png"))
    examples = [
        tfexample_utils.make_example({"image/encoded": [f.read_bytes()], "image/class/label": [1]})
        for f in files
    ]
    tfexample_utils.dump_to_tfrecord(tmp_path / "train.tfrecord", examples[:2])
    tfexample_utils.dump_to_tfrecord(tmp_path / "val.tfrecord", examples[1:])
    Read("classification", tmp_path)
    assert warned(caplog).count("1 training image(s) are copies") == 2


@pytest.mark.parametrize(
    ("task", "name", "keys", "counts"),
    [
        ("classification", "imagenet-samples", "task.train_data.label_column=name", [100, 0, 0]),
        ("detection", "glue-tubes", "", [89, 22, 23]),
        pytest.param(
            "segmentation",
            "camvid",
            "task.losses.ignore_label=11",
            [367, 101, 233],
            marks=pytest.mark.slow,
        ),
        pytest.param("detection", "nuclei", "", [472, 96, 96], marks=pytest.mark.slow),
    ],
)
def test_public_sets_draw_no_warning(shared, caplog, task, name, keys, counts):
    read = Read(task, shared / name, "", keys)
    assert [len(read.records(split)) for split in ("train", "validation", "test")] == counts
    assert ("share a video" in warned(caplog)) if name == "camvid" else not warned(caplog)


@pytest.mark.parametrize(
    ("headings", "cells", "files"),
    [
        ("is_val,is_test", "0,0 0,0 1,0 0,1", ["0.png 1.png", "2.png", "3.png"]),
        ("train,val,test", "1,0,0 1,0,0 0,1,0 0,0,1", ["0.png 1.png", "2.png", "3.png"]),
        ("test", "False False True True", ["0.png 1.png", "", "2.png 3.png"]),
        ("stage", "   val", ["0.png 1.png 2.png", "3.png", ""]),
        ("valid", "1 1 1 0", ["0.png 1.png 2.png 3.png", "", ""]),
    ],
)
def test_columns_that_mark_only_some_rows_are_obeyed(tmp_path, headings, cells, files):
    rows = (f"{n}.png,{'ab'[n % 2]},{cell}\n" for n, cell in enumerate(cells.split(" ")))
    write(tmp_path, "0.png 1.png 2.png 3.png")
    write(tmp_path, {"a.csv": f"file,label,{headings}\n{''.join(rows)}"})
    assert Read("classification", tmp_path).files == files


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("file,bus,train\n0.png,1,0\n1.png,0,1", ["bus", "train"]),
        ("file,vehicle\n0.png,train\n0.png,train\n1.png,bus", ["train", "bus"]),
        ("file,valid\n0.png,0\n1.png,1", ["0", "1"]),
    ],
)
def test_labels_that_are_named_like_a_split_stay_labels(tmp_path, text, names):
    read = Read("classification", write(tmp_path, {"0.png": None, "1.png": None, "a.csv": text}))
    assert list(read.train.values()) == names


@pytest.mark.parametrize(("trained", "held"), [("train_aug", "valid"), ("trainval", "test")])
def test_a_training_folder_with_a_longer_name_is_no_class(tmp_path, trained, held):
    write(tmp_path, f"{trained}/a/0.png {trained}/b/1.png {held}/a/2.png")
    read = Read("classification", tmp_path)
    assert list(read.train.values()) == ["a", "b"]
    assert read.validation | read.test == {f"{held}/a/2.png": "a"}


@pytest.mark.parametrize("home", ["images", "data"])
def test_tables_of_boxes_are_found_where_tensorflow_tutorials_put_them(tmp_path, home):
    text = "filename,class,xmin,ymin,xmax,ymax\na.png,cat,8,6,24,18"
    write(tmp_path, "images/train/a.png images/test/a.png")
    write(tmp_path, {f"{home}/{split}_labels.csv": text for split in ("train", "test")})
    assert Read("detection", tmp_path).files == ["images/train/a.png", "", "images/test/a.png"]
