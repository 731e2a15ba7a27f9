"""An image is found however its name is written, and is never mistaken for another."""

import unicodedata

import numpy as np
import pytest
from PIL import Image

from hedgerow import UserError
from tests.data.reading import BOX, YOLO_BOX, Read, coco, cvat, labelme, voc, warned, write

LABEL = f"0 {YOLO_BOX}"
RECTANGLE = "cat", "rectangle", [BOX[:2], BOX[2:]]
ON_DISK = unicodedata.normalize("NFD", "pics/Käfer 1.JPG")
WRITERS = {
    "table": lambda name: (
        "classification",
        {"a.csv": f"id,breed\n{name},pug\nb,collie", "b.png": None},
    ),
    "coco": lambda name: ("detection", {"a.json": coco(name)}),
    "voc": lambda name: ("detection", {"a.xml": voc(file=name)}),
    "labelme": lambda name: ("detection", {"a.json": labelme(name, RECTANGLE)}),
    "cvat": lambda name: (
        "detection",
        {"a.xml": cvat('<box label="a" xtl="1" ytl="1" xbr="9" ybr="9"/>', name)},
    ),
    "boxes": lambda name: ("detection", {"a.csv": f"image,x1,y1,x2,y2,class\n{name},1,1,9,9,a"}),
    "list": lambda name: ("detection", {"train.txt": name, f"{ON_DISK[:-4]}.TXT": LABEL}),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_name_as_other_machines_write_it(tmp_path, caplog, kind):
    names = "pics/käfer 1", "Käfer 1.jpg", r"C:\Users\me\Pics\KÄFER 1.jpg", "/mnt/old/Käfer 1.JPG"
    for name in names:
        task, files = WRITERS[kind](name)
        assert ON_DISK in Read(task, write(tmp_path, files | {ON_DISK: None})).train
    assert not warned(caplog)


@pytest.mark.parametrize("kind", ["table", "coco", "voc", "labelme", "cvat", "boxes"])
@pytest.mark.parametrize(("name", "files"), [("x", "x.jpg x.png"), ("D:/x.png", "p/x.png q/x.png")])
def test_two_matches_are_an_error_that_names_both(tmp_path, kind, name, files):
    task, annotations = WRITERS[kind](name)
    with pytest.raises(UserError, match=r"{}, .*{}".format(*files.split())):
        Read(
            task,
            write(write(tmp_path, files), annotations),
            next(iter(annotations)) * (kind == "table"),
        )


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ("cat/1.png dog/1.png dog/2.png", "cat/1.png,cat\ncat/2.png,cat"),
        ("train/1.png train/2.png val/1.png", "file,label,split\n1.png,a,train\n2.png,b,val"),
        ("1.png", "C:/cat/1.png,cat\nC:/dog/1.png,dog"),
    ],
)
def test_a_namesake_does_not_stand_in_for_a_missing_image(tmp_path, files, rows):
    with pytest.raises(UserError, match=r"a.csv:\d: (there is no image|.*would both be)"):
        Read("classification", write(write(tmp_path, files), {"a.csv": rows}), "a.csv")


def test_the_end_of_a_path_chooses_between_namesakes(tmp_path):
    write(tmp_path, {"x/cat/1.png": None, "x/dog/1.png": None})
    write(tmp_path, {"a.csv": "/old/dog/1.png,d\n/old/cat/1.png,c"})
    assert Read("classification", tmp_path).train == {"x/dog/1.png": "d", "x/cat/1.png": "c"}


def test_a_converted_image_is_used_with_a_warning(tmp_path, caplog):
    read = Read("detection", write(tmp_path, {"a.png": None, "a.json": coco("a.bmp")}))
    assert list(read.train) == ["a.png"]
    assert "there is no a.bmp" in warned(caplog)


def test_a_key_that_is_set_is_not_advised(tmp_path):
    write(tmp_path, {"pics/a.png": None, "a.csv": "a.png,x\nb.png,y"})
    with pytest.raises(UserError, match="give its folder as image_dir"):
        Read("classification", tmp_path)
    with pytest.raises(UserError, match=r"there is no image 'b.png'") as caught:
        Read("classification", tmp_path, "", f"task.train_data.image_dir={tmp_path}/pics")
    assert "image_dir" not in str(caught.value)


def test_kaggles_layout(tmp_path, caplog):
    write(tmp_path, "train/1.jpg train/2.jpg test/1.jpg")
    tables = {"train.csv": "id,breed\n1,pug\n2,collie", "sample_submission.csv": "id,breed\n1,pug"}
    read = Read("classification", write(tmp_path, tables))
    assert read.train == {"train/1.jpg": "pug", "train/2.jpg": "collie"}
    assert "test/1.jpg" in warned(caplog)


@pytest.mark.parametrize(
    "given", ["../train/images", "/content/pets/train/images", r"D:\Train\Images"]
)
def test_what_lies_beside_a_yaml_wins_over_a_neighbour(tmp_path, given):
    for home in ("train", "mine/train"):
        write(tmp_path, {f"{home}/images/a.png": None, f"{home}/labels/a.txt": LABEL})
    write(tmp_path, {"mine/data.yaml": f"train: {given}\nnames: [cat]"})
    assert list(Read("detection", tmp_path, "mine").train) == ["mine/train/images/a.png"]


def test_what_lies_beside_a_json_wins_over_a_neighbour(tmp_path, caplog):
    write(tmp_path, "mine/A.PNG images/a.png images/b.png")
    write(tmp_path, {"mine/a.json": coco("a.png", "b.png")})
    read = Read("detection", tmp_path, "mine", "task.confirm=[images_match_labels]")
    assert list(read.train) == ["mine/A.PNG", "images/b.png"]
    assert "others are taken from elsewhere" in warned(caplog)


@pytest.mark.parametrize(
    "files", [{"0.xml": voc(file="0.jpg")}, {"0.json": labelme("0.jpg", RECTANGLE)}]
)
def test_a_stated_name_wins_over_a_stem(tmp_path, caplog, files):
    assert list(Read("detection", write(write(tmp_path, "0.jpg 0.png"), files)).train) == ["0.jpg"]
    assert "0.png" in warned(caplog)


@pytest.mark.parametrize(("stated", "found"), [("10", "1.png 0.png"), ("00", "0.png 1.png")])
def test_vocs_filename_is_followed_unless_it_was_left_behind(tmp_path, caplog, stated, found):
    write(tmp_path, "0.png 1.png")
    write(tmp_path, {f"{n}.xml": voc(file=f"{name}.png") for n, name in enumerate(stated)})
    assert Read("detection", tmp_path, "", "task.confirm=[images_match_labels]").files[0] == found
    assert "<filename> names one image" in warned(caplog)


@pytest.mark.parametrize(
    ("task", "label"),
    [
        ("detection", {"labels/0.txt": LABEL}),
        ("segmentation", {"masks/0.png": np.eye(24, 32, dtype="B")}),
    ],
)
def test_one_label_for_two_images_is_an_error(tmp_path, task, label):
    with pytest.raises(UserError, match=r"0.jpg.*0.png"):
        Read(task, write(write(tmp_path, "images/0.jpg images/0.png"), label))


def test_images_are_told_by_content_where_the_suffix_says_nothing(tmp_path):
    write(tmp_path, "cat/b.jpe cat/c.jpg_large cat/download cat/e.mpo cat/e.png.bak dog/a.png")
    write(tmp_path, {"cat/notes": "no image"})
    Image.new("RGB", (8, 8)).save(tmp_path / "cat" / "f.jp2")
    found = "cat/b.jpe cat/c.jpg_large cat/download cat/e.mpo cat/f.jp2 dog/a.png"
    assert Read("classification", tmp_path).files[0] == found


def test_urls_and_ids_saved_as_floats_lead_to_their_images(tmp_path):
    text = "image,label\nhttps://example.org/p/a%20b.png?w=1,x\nc%20d.png,y\n7.0,z"
    write(tmp_path, {"a b.png": None, "c%20d.png": None, "c d.png": None, "7.png": None})
    read = Read("classification", write(tmp_path, {"a.csv": text}))
    assert read.train == {"a b.png": "x", "c%20d.png": "y", "7.png": "z"}
