"""A guess about labels stops unless the data settles it or `task.confirm` names it."""

import typing

import numpy as np
import pytest
from PIL import Image

from hedgerow import UserError, loader, versions
from hedgerow.configs import stored
from hedgerow.configs.task import GuessName
from hedgerow.data import describe_data
from tests import toy
from tests.data.reading import YOLO_BOX, Read, coco, voc, warned, write

_BLOBS = np.zeros((24, 32), np.uint8)
_BLOBS[2:6, 2:6] = _BLOBS[2:6, 12:16] = 1
_SIZED = "<annotation><size><width>24</width><height>32</height></size>"


def _photos(count):
    return {f"{n}.png": None for n in range(count)}


def _yolo(count, labelled, rest=None):
    texts = {f"{n}.txt": f"0 {YOLO_BOX}" if n < labelled else rest for n in range(count)}
    return _photos(count) | {name: text for name, text in texts.items() if text is not None}


def _coco(count, labelled):
    content = coco(*_photos(count))
    del content["annotations"][labelled:]
    return _photos(count) | {"a.json": content}


def _table(*rows):
    return {"a.png": None, "a.csv": "\n".join(rows)}


_GUESSES = [
    ("empty_images_are_background", "detection", _yolo(12, 8), "4 of 12 images have no label file"),
    ("empty_images_are_background", "detection", _yolo(8, 4, ""), "4 of 8 images have no object"),
    ("empty_images_are_background", "detection", _coco(20, 4), "a.json: 16 of 20 images"),
    ("xy_is_top_left", "detection", _table("file,x,y,w,h,class", "a.png,8,6,16,12,cat"), "a.csv"),
    (
        "angles_are_radians",
        "detection",
        _table("file,class,cx,cy,w,h,angle", "a.png,cat,16,12,16,4,3"),
        "a.csv: no angle",
    ),
    (
        "columns_are_classes",
        "detection",
        _table("file,xmin,ymin,xmax,ymax,by", "a.png,8,6,24,18,Ann", "a.png,1,1,4,4,Bo"),
        "'by' is taken for it",
    ),
    (
        "rows_are_outlines",
        "detection",
        {"a.png": None, "a.txt": "0 .5 .5 .6 .6 .3 .7 .7 .4 .3 .3"},
        "a.txt:1 and others",
    ),
    (
        "images_match_labels",
        "detection",
        {"a.png": None, "b.jpg": None, "a.json": coco("a.jpg", "b.jpg")},
        "there is no a.jpg",
    ),
    (
        "images_match_labels",
        "detection",
        _photos(2) | {"0.xml": voc(file="1.png"), "1.xml": voc(file="0.png")},
        "<filename> is followed",
    ),
    (
        "splits_may_mix",
        "detection",
        {"x/a.png": None, "test/b.png": None, "a.json": coco("x/a.png", "test/b.png")},
        "test are taken for training data",
    ),
    (
        "mask_values_are_ids",
        "segmentation",
        {"a.png": None, "a_mask.png": _BLOBS * 100 + _BLOBS[::-1] * 255},
        r"task.mask_values=\[0, 100, 255\]",
    ),
    (
        "mask_values_are_objects",
        "instance_segmentation",
        {"a.png": None, "a_mask.png": _BLOBS + _BLOBS[::-1] * 2},
        "several pieces",
    ),
]


@pytest.mark.parametrize(("name", "task", "files", "message"), _GUESSES)
def test_a_guess_stops_until_it_is_confirmed(tmp_path, caplog, name, task, files, message):
    write(tmp_path, files)
    with pytest.raises(UserError, match=rf"{message}.* set task.confirm=\[{name}\]\.$"):
        Read(task, tmp_path)
    assert Read(task, tmp_path, "", f"task.confirm=[{name}]").train
    assert "task.confirm says that this is right" in warned(caplog)


def test_one_message_has_every_guess_and_keeps_what_is_confirmed(tmp_path):
    write(tmp_path, _table("file,class,x,y,w,h,angle", "a.png,cat,8,6,16,4,3"))
    with pytest.raises(UserError, match=r"=\[splits_may_mix,angles_are_radians,xy_is_top_left\]"):
        Read("detection", tmp_path, "", "task.confirm=[splits_may_mix]")


def test_a_stop_does_not_make_the_data_pass_for_another_task(tmp_path):
    files = {f"{folder}/{name}": text for name, text in _yolo(8, 4).items() for folder in "ab"}
    paths = [str(write(tmp_path / "data", files))]
    with pytest.raises(UserError, match="4 of 8 images have no label file"):
        describe_data.describe_path(paths, None, [], tmp_path / "out")
    keys = ["task.confirm=[empty_images_are_background]"]
    assert describe_data.describe_path(paths, None, keys, tmp_path / "out")["task"] == "detection"


@pytest.mark.parametrize("files", [_yolo(6, 3), _yolo(40, 36), _yolo(12, 8, ""), _coco(12, 8)])
def test_some_background_images_are_usual(tmp_path, files):
    assert [] in Read("detection", write(tmp_path, files)).train.values()


def test_only_the_listed_images_count_as_empty(tmp_path):
    files = {f"images/{name}": text for name, text in _yolo(12, 4).items()}
    lists = {"train.txt": "images/0.png\nimages/1.png", "val.txt": "images/2.png\nimages/3.png"}
    assert len(Read("detection", write(tmp_path, files | lists)).train) == 2


def test_boxes_that_fit_only_by_their_corners_need_no_key(tmp_path):
    write(tmp_path, _table("file,x,y,w,h,class", *(f"a.png,{x},1,20,9,cat" for x in range(5))))
    assert Read("detection", tmp_path).train["a.png"][0] == ("cat", [0, 1, 20, 10])


def test_boxes_that_stick_out_either_way_settle_nothing(tmp_path):
    rows = (f"a.png,{x},12,20,9,cat" for x in (*range(3, 9), *range(14, 20)))
    with pytest.raises(UserError, match="xy_is_top_left"):
        Read("detection", write(tmp_path, _table("file,x,y,w,h,class", *rows)))


def test_keypoints_are_told_from_outlines_unless_those_are_confirmed(tmp_path):
    write(tmp_path, {"a.png": None, "a.txt": "0 .75 .75 .25 .25 .7 .7 .8 .7"})
    assert Read("detection", tmp_path).train == {"a.png": [("0", [20, 15, 28, 21])]}
    as_before = Read("detection", tmp_path, "", "task.confirm=[rows_are_outlines]")
    assert as_before.train == {"a.png": [("0", [8, 6, 25.6, 18])]}


def test_an_outline_that_could_be_keypoints_needs_no_key(tmp_path):
    write(tmp_path, {"a.png": None, "a.txt": "0 .25 .25 .5 .3 .75 .25 .75 .55 .25 .55"})
    assert Read("detection", tmp_path).train == {"a.png": [("0", [8, 6, 24, 13.2])]}


def test_flags_beside_a_column_of_words_may_be_no_classes(tmp_path):
    rows = (f"{n}.png,{('Hund', 'Katze')[n % 2]},{n % 2},{n // 2}" for n in range(4))
    write(tmp_path, _photos(4) | {"a.csv": "\n".join(["file,Tier,dark,blurred", *rows])})
    with pytest.raises(UserError, match=r"not used: Tier.*columns_are_classes"):
        Read("classification", tmp_path, "", "task.train_data.is_multilabel=true")


def test_a_folder_named_like_a_split_is_a_class_only_if_it_is_listed(tmp_path):
    write(tmp_path, "cat/a.png dog/b.png test/c.png")
    with pytest.raises(UserError, match="test is named like a split"):
        Read("classification", tmp_path)
    assert len(Read("classification", tmp_path, "", "task.class_names=[cat,dog,test]").train) == 3


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("detection", {"a.xml": voc().replace("<annotation>", _SIZED), "b.xml": voc()}),
        ("segmentation", {"a_mask.png": _BLOBS.T.copy(), "b_mask.png": _BLOBS}),
    ],
)
def test_a_tool_that_ignores_exif_puts_half_turns_in_doubt(tmp_path, task, files):
    toy.save_sideways(write(tmp_path, files | {"b.png": None}) / "a.png", _BLOBS)
    assert len(Read(task, tmp_path).train) == 2
    (exif := Image.Exif())[0x0112] = 3
    toy.save(tmp_path / "b.png", _BLOBS * 9, exif=exif)
    with pytest.raises(UserError, match=r"ignores a photo's EXIF.*b.png.*labels_are_upright"):
        Read(task, tmp_path)


def test_a_config_that_was_stored_before_has_every_guess_confirmed():
    config = loader.load("detection")
    before = config.as_dict() | {versions.KEY: 2}
    del before["task"]["confirm"]
    assert stored.read(before, config, "").task.confirm == list(typing.get_args(GuessName))
