"""A slip in a class's name is refused, and a run that was stored with one keeps its classes."""

import os
import re

import numpy as np
import pytest

from hedgerow import UserError
from tests.data.reading import BOX, YOLO_BOX, Read, coco, voc, warned, write

SEVERAL = "task.train_data.is_multilabel=true"


def table(root, *labels, header="file,label"):
    rows = [f"{n}.png,{label}" for n, label in enumerate(labels)]
    write(root, {f"{n}.png": None for n in range(len(labels))})
    return write(root, {"a.csv": "\n".join([header, *rows])})


def yolo(root, files, ids=(0, 1)):
    lines = "".join(f"{number} {YOLO_BOX}\n" for number in ids)
    for split in ("train", "val"):
        write(root, {f"{split}/images/a.png": None, f"{split}/labels/a.txt": lines})
    return write(root, files)


def classes_of(split):
    return [name for objects in split.values() for name, _ in objects]


WITH_NAMES = {
    "table": lambda root, *names: ("classification", table(root, *names)),
    "folders": lambda root, *names: (
        "classification",
        write(root, {f"{n}/a.png": None for n in names}),
    ),
    "voc": lambda root, *names: (
        "detection",
        write(
            root, {"0.png": None, "1.png": None} | {f"{n}.xml": voc(x) for n, x in enumerate(names)}
        ),
    ),
    "coco": lambda root, *names: (
        "detection",
        write(root, {"a.png": None, "a.json": coco("a.png", categories=names)}),
    ),
    "yolo": lambda root, *names: ("detection", yolo(root, {"classes.txt": "\n".join(names)})),
}


@pytest.mark.parametrize("kind", WITH_NAMES)
@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["Car", "car"], "look like one class"),
        (["big cat", "bigcat"], "look like one class"),
        (["NULL", "cat"], "marks a missing value"),
    ],
)
def test_doubtful_names_are_refused_unless_they_are_stated(tmp_path, kind, names, message):
    task, root = WITH_NAMES[kind](tmp_path, *names)
    with pytest.raises(UserError, match=message):
        Read(task, root)
    assert Read(task, root, "", f"task.class_names={names}").names == names


@pytest.mark.parametrize("marker", ["NA", "#N/A", "NULL", "nan", "None", "?"])
def test_a_missing_value_among_numbers_is_named_with_its_line(tmp_path, marker):
    with pytest.raises(UserError, match=re.escape(f"a.csv:4: the label '{marker}' marks")):
        Read("classification", table(tmp_path, 1, 10, marker))


@pytest.mark.parametrize(
    "names",
    [
        ["A", "a"],
        ["helmet", "none"],
        ["A+", "A-"],
        ["crane", '"maillot, tank suit"', "maillot"],
        ["blue car", "blue van", "red car", "red van"],
        ["test", "train"],
    ],
)
def test_names_that_only_look_odd_are_classes(tmp_path, names):
    found = Read("classification", table(tmp_path, *names)).train.values()
    assert list(found) == [name.strip('"') for name in names]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('0.png,"cat\n1.png,dog\n2.png,cat', "a.csv:1: a quote opens here"),
        ('file,label,note\n0.png,cat,"5\n1.png,dog,"\n2.png,dog,', "a.csv:2: a quote opens here"),
        ('id,label\n0,"cat\n1,dog"\n2,dog', "a.csv:2: a quote opens here"),
        ("0.png cat 1.png dog\n2.png cat", "a.csv:1: the label 'cat 1.png dog' holds a file"),
    ],
)
def test_a_row_that_swallowed_others_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        Read("classification", write(table(tmp_path, 0, 1, 2), {"a.csv": text}))


def test_a_line_break_in_a_name_becomes_a_space(tmp_path):
    assert Read("classification", table(tmp_path, '"big\ncat"', "dog")).names == ["big cat", "dog"]
    pixels = np.zeros((2, 8, 8), np.uint8)
    np.savez(tmp_path / "a.npz", images=pixels, labels=[0, 1], class_names=["big\r\ncat", "dog"])
    assert Read("classification", tmp_path, "a.npz").names == ["big cat", "dog"]


def test_a_name_that_is_not_unicode_is_refused(tmp_path):
    write(tmp_path, {os.fsdecode(b"K\xe4fer/a.png"): None, "dog/a.png": None})
    with pytest.raises(UserError, match=r"'K\\udce4fer' is not valid Unicode"):
        Read("classification", tmp_path)


def test_roboflows_parent_category_is_left_out_of_new_runs_only(tmp_path):
    tools = [
        {"name": n, "supercategory": s}
        for n, s in [("tools", "none"), ("saw", "tools"), ("awl", "tools")]
    ]
    write(tmp_path, {"a.png": None, "a.json": coco("a.png", categories=tools)})
    new, stored = (
        Read("detection", tmp_path, "", k) for k in ("", "task.class_names=[tools,saw,awl]")
    )
    assert (new.names, stored.names) == (["saw", "awl"], ["tools", "saw", "awl"])
    assert new.train == stored.train == {"a.png": [("awl", BOX)]}


def test_class_lists_that_differ_between_splits_are_matched_by_name(tmp_path, caplog):
    yolo(tmp_path, {"train/labels/classes.txt": "cat\ndog", "val/labels/classes.txt": "dog\ncat"})
    read = Read("detection", tmp_path)
    assert (classes_of(read.train), classes_of(read.validation)) == (["cat", "dog"], ["dog", "cat"])
    assert not warned(caplog)
    stored = Read("detection", tmp_path, "", "task.class_names=['0','1']")
    assert (classes_of(stored.train), classes_of(stored.validation)) == (["0", "1"], ["1", "0"])


def test_one_splits_class_list_serves_a_split_that_has_none(tmp_path):
    read = Read("detection", yolo(tmp_path, {"train/labels/classes.txt": "dog\ncat"}))
    assert classes_of(read.validation) == ["dog", "cat"]


def test_a_class_may_start_with_a_hash(tmp_path):
    yolo(tmp_path, {"classes.txt": "# Recycling\n#1 PET\n#2 HDPE\nglass\npaper"})
    assert classes_of(Read("detection", tmp_path).train) == ["#1 PET", "#2 HDPE"]
    with pytest.raises(UserError, match="'#1 PET', which is not among the model's"):
        classes_of(Read("detection", tmp_path, "", "task.class_names=[glass,paper]").train)


_SPLITS = "train: train/images\nval: val/images\n"


def test_a_yaml_may_count_its_classes_without_naming_them(tmp_path):
    assert Read("detection", yolo(tmp_path, {"a.yaml": f"{_SPLITS}nc: 3"})).names == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.yaml": f"{_SPLITS}nc: 3\nnames: [a, b]"}, "counts 3 classes, but 2 are named"),
        ({"obj.data": "classes = 3", "obj.names": "a\nb"}, "counts 3 classes, but 2 are named"),
        ({"a.yaml": f"{_SPLITS}nc: 1"}, "a.txt:2: the class 1 has no name"),
        ({"a.yaml": f"{_SPLITS}nc: 999999999"}, "over the limit of 100,000"),
        (
            {"a.yaml": f"{_SPLITS}names: [a, b]", "train/labels/classes.txt": "b\na"},
            "other numbers",
        ),
        ({"a.yaml": f"{_SPLITS}names: [a, b]", "val/labels/classes.txt": "b\na"}, "other numbers"),
        ({"classes.txt": "#names\ncat\ndog"}, "may be a class or a comment"),
    ],
)
def test_yolos_classes_must_agree(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        Read("detection", yolo(tmp_path, files))


@pytest.mark.parametrize(
    "cells",
    [
        ["cat", "dog", '"cat,dog"', '"dog, cat"'],
        ["cat", "dog", "cat|dog", "dog;cat"],
        ["cat", "dog", "cat dog", "dog cat"],
        ["['cat']", "['dog']", "\"['cat', 'dog']\"", "\"['dog', 'cat']\""],
    ],
)
def test_several_labels_in_a_cell(tmp_path, cells):
    with pytest.raises(UserError, match=f"a.csv:4: .* set {SEVERAL}"):
        Read("classification", table(tmp_path, *cells))
    read = Read("classification", table(tmp_path, *cells, ""), "", SEVERAL)
    assert list(read.train.values()) == [["cat"], ["dog"], ["cat", "dog"], ["cat", "dog"], []]


def test_several_labels_on_several_rows(tmp_path):
    write(table(tmp_path, 0, 1), {"a.csv": "0.png,big cat\n1.png,dog\n0.png,dog"})
    with pytest.raises(UserError, match=f"a.csv:3: .* set {SEVERAL}"):
        Read("classification", tmp_path)
    read = Read("classification", tmp_path, "", SEVERAL)
    assert read.train == {"0.png": ["big cat", "dog"], "1.png": ["dog"]}


def test_names_of_several_words_are_not_parted_without_a_sign(tmp_path, caplog):
    read = Read("classification", table(tmp_path, "big cat", "small dog"), "", SEVERAL)
    assert read.names == ["big cat", "small dog"]
    assert "No image has several labels" in warned(caplog)


def test_columns_beside_those_of_the_classes_are_named(tmp_path, caplog):
    read = Read("classification", table(tmp_path, "1,0,old", "0,1,", header="file,cat,dog,note"))
    assert read.train == {"0.png": "cat", "1.png": "dog"}
    assert "these are not used: note" in warned(caplog)


def test_a_column_for_each_class(tmp_path):
    header = "filename, train, big cat"
    read = Read("classification", table(tmp_path, "1, 0", "0.0, 1.0", header=header))
    assert read.train == {"0.png": "train", "1.png": "big cat"}
    table(tmp_path, "1,1", "0,0", "0,1", header=header)
    with pytest.raises(UserError, match=f"a.csv:2: .* set {SEVERAL}"):
        Read("classification", tmp_path)
    read = Read("classification", tmp_path, "", SEVERAL)
    assert list(read.train.values()) == [["big cat", "train"], [], ["big cat"]]
    with pytest.raises(UserError, match=r"a.csv:3: train is 'l'. Write 1 or 0"):
        Read("classification", table(tmp_path, "1,0", "l,0", "0,1", header=header))


@pytest.mark.parametrize("labels", ["0 1 -", "0 1 missing", "cat dog ?", "cat dog N/a"])
def test_other_signs_of_a_missing_value_are_refused(tmp_path, labels):
    with pytest.raises(UserError, match=r"a.csv:4: .* marks a missing value"):
        Read("classification", table(tmp_path, *labels.split()))


def test_signs_are_classes_in_a_set_of_characters(tmp_path):
    assert Read("classification", table(tmp_path, *"1+-?")).names == ["+", "-", "1", "?"]
