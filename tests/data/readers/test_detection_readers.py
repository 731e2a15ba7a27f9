import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import UserError, loader
from hedgerow.data import tfexample_utils
from hedgerow.tasks import resolving
from tests import toy

PHOTO = toy.scene(0)[0]
SIZE = np.array([96, 64, 96, 64])
NAMES = ["cat", "dog"]
TRUTH = [[("dog", [10, 8, 40, 30]), ("cat", [50, 20, 90, 60])], [], [("cat", [1, 2, 33, 44])]]


def read(path, *overrides, split="train"):
    keys = f"task.train_data.input_path={path},task.validation_fraction=0"
    # Every image here is the same photo.
    keys += ",task.group_by=none"
    config, task = resolving.resolve_with_task(loader.load("detection", [], [keys, *overrides]))
    return [
        [
            (task.class_names[number], box.round(3).tolist())
            for number, box in zip(record.objects.classes, record.objects.boxes, strict=True)
        ]
        for record in task.dataset(getattr(config.task, f"{split}_data")).records
    ]


def photos(folder, save):
    return [save(folder / f"{number}.jpg", PHOTO) for number in range(len(TRUTH))]


def coco(root, truth=TRUTH, save=toy.save, size=(96, 64)):
    files = photos(root / "images", save)
    content = {
        "images": [
            {"id": 9 - n, "file_name": file.name, "width": size[0], "height": size[1]}
            for n, file in enumerate(files)
        ],
        "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
        "annotations": [
            {
                "image_id": 9 - n,
                "category_id": {"dog": 90, "cat": 3}[name],
                "bbox": [x, y, u - x, v - y],
            }
            for n, objects in enumerate(truth)
            for name, (x, y, u, v) in objects
        ],
    }
    (root / "boxes.json").write_text(json.dumps(content, indent=1))
    return root / "boxes.json"


def voc(root, truth=TRUTH, save=toy.save):
    photos(root / "JPEGImages", save)
    (root / "Annotations").mkdir()
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    for number, objects in enumerate(truth):
        items = "".join(f"<object><name>{n}</name>{box.format(*b)}</object>\n" for n, b in objects)
        size = "<size><width>96</width><height>64</height></size>"
        (root / "Annotations" / f"{number}.xml").write_text(
            f"<annotation>{size}\n{items}</annotation>"
        )
    return root


def yolo(root, truth=TRUTH, save=toy.save):
    photos(root / "images" / "train", save)
    (root / "labels" / "train").mkdir(parents=True)
    for number, objects in enumerate(truth):
        shares = [(NAMES.index(name), box / SIZE) for name, box in objects]
        lines = [f"{n} {(x + u) / 2} {(y + v) / 2} {u - x} {v - y}\n" for n, (x, y, u, v) in shares]
        (root / "labels" / "train" / f"{number}.txt").write_text("".join(lines))
    (root / "data.yaml").write_text("train: images/train\nnames: [cat, dog]\n")
    return root / "data.yaml"


def tfrecord(root, truth=TRUTH, save=toy.save):
    examples = []
    for number, (file, objects) in enumerate(zip(photos(root, save), truth, strict=True)):
        corners = np.array([box for _, box in objects]).reshape(-1, 4) / SIZE
        keys = [f"image/object/bbox/{key}" for key in ("xmin", "ymin", "xmax", "ymax")]
        features = dict(zip(keys, corners.T, strict=True)) | {
            "image/encoded": [file.read_bytes()],
            "image/source_id": [b"%d" % (9 - number)],
            "image/object/class/label": [{"dog": 90, "cat": 3}[name] for name, _ in objects],
            "image/object/class/text": [name.encode() for name, _ in objects],
        }
        examples.append(tfexample_utils.make_example(features))
    tfexample_utils.dump_to_tfrecord(root / "train.tfrecord", examples)
    return root / "train.tfrecord"


@pytest.mark.parametrize("save", [toy.save, toy.save_sideways])
@pytest.mark.parametrize("write", [coco, voc, yolo, tfrecord])
def test_every_format_gives_the_same_records(tmp_path, write, save):
    assert read(write(tmp_path, save=save)) == TRUTH
    assert read(tmp_path) == TRUTH


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_pixels_are_turned_upright(tmp_path, orientation):
    from PIL import Image

    marked = np.zeros((64, 96, 3), np.uint8)
    marked[8:30, 10:40] = 255
    with Image.open(toy.save_sideways(tmp_path / "marked.png", marked, orientation)) as stored:
        truth = [[("dog", stored.getbbox())], [], []]
    path = coco(tmp_path, truth, lambda f, p: toy.save_sideways(f, p, orientation), (64, 96))
    assert read(path)[0] == [("dog", [10, 8, 40, 30])]


def test_boxes_are_clipped_and_dropped_with_one_warning(tmp_path, caplog):
    truth = [[("cat", [-2, 5, 40, 66]), ("dog", [7, 7, 7, 20])], [], [("dog", [1, 1, 30, 30])]]
    assert read(coco(tmp_path, truth))[0] == [("cat", [0, 5, 40, 64])]
    assert caplog.text.count("clipped 1 box(es) to their image and dropped 1 empty") == 1


def test_a_box_that_no_anchor_matches_draws_a_warning(tmp_path, caplog):
    read(coco(tmp_path), "task.model.anchor.anchor_size=30")
    assert "3 of 3 boxes tried match no anchor" in caplog.text


def test_voc_lists_choose_the_splits(tmp_path):
    lists = voc(tmp_path) / "ImageSets" / "Main"
    lists.mkdir(parents=True)
    (lists / "train.txt").write_bytes(b"\xef\xbb\xbf2\r\n\r\n1 \r\n")
    (lists / "val.txt").write_text("0.jpg")
    assert read(tmp_path) == [TRUTH[2], TRUTH[1]]
    assert read(tmp_path, split="validation") == TRUTH[:1]


def test_validation_that_is_the_training_folder_is_held_out(tmp_path):
    yolo(tmp_path).write_text("train: images/train\nval: images/train\nnames: {0: cat, 1: dog}")
    kept, held = (
        read(tmp_path, "task.validation_fraction=0.3", split=s) for s in ("train", "validation")
    )
    assert sorted(kept + held) == sorted(TRUTH)


def test_an_annotation_file_replaces_the_validation_records_boxes(tmp_path):
    other = [[("cat", [5, 5, 25, 25])], [], []]
    records, annotations = tfrecord(tmp_path / "records"), coco(tmp_path / "coco", other)
    keys = f"task.validation_data.input_path={records},task.annotation_file={annotations}"
    assert read(records, keys) == TRUTH
    assert read(records, keys, split="validation") == other


@pytest.mark.parametrize(
    "line", ["0\t0.5\t0.5\t0.5\t0.5\r\n\r\n", "0,.5,.5,.5,.5", "0.0 .25 .25 .75 .25 .75 .75"]
)
def test_yolo_lines_as_people_write_them(tmp_path, line):
    path = yolo(tmp_path)
    (tmp_path / "labels" / "train" / "1.txt").write_text(line)
    assert read(path)[1] == [("cat", [24, 16, 72, 48])]


@pytest.mark.parametrize(
    ("write", "file", "old", "new", "message"),
    [
        (coco, "boxes.json", '"id": 8,', '"id": 8', "boxes.json:11: Expecting ','"),
        (coco, "boxes.json", '"bbox"', '"box"', "annotations.0 needs a `bbox`"),
        (coco, "boxes.json", '"category_id": 90', '"category_id": 5', "has the category_id 5"),
        (coco, "boxes.json", "1.jpg", "7.jpg", "there is no image '7.jpg'"),
        (coco, "boxes.json", '"width": 96', '"width": 192', "is for an image of 192x64"),
        (voc, "Annotations/0.xml", "</name>", "</nme>", "0.xml:2: mismatched tag"),
        (voc, "Annotations/0.xml", ">10<", ">ten<", "<bndbox/xmin> is 'ten'"),
        (
            voc,
            "Annotations/0.xml",
            "<annotation>",
            '<!DOCTYPE a [<!ENTITY b "c">]><annotation>',
            "entities",
        ),
        (yolo, "labels/train/0.txt", "\n0 ", "\n5 ", "0.txt:2: the class 5 has no name"),
        (yolo, "labels/train/0.txt", "\n0 ", "\ncat ", "0.txt:2: write `class"),
        (yolo, "labels/train/0.txt", "0.", "0,", "0.txt:1: write `class"),
        (yolo, "labels/train/0.txt", " 0.", " 30.", "0.txt:1: give the box as shares"),
        (yolo, "data.yaml", "images/train", "elsewhere", "does not exist"),
    ],
)
def test_a_fault_is_named(tmp_path, write, file, old, new, message):
    path = write(tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(UserError, match=re.escape(message)):
        read(path)


def test_a_stray_json_file_is_not_taken_for_coco(tmp_path):
    yolo(tmp_path).unlink()
    (tmp_path / "classes.txt").write_text("cat\ndog\n")
    (tmp_path / "notes.json").write_text('{"categories": []}')
    assert read(tmp_path) == TRUTH


def test_a_label_folder_with_no_labels_is_refused(tmp_path):
    path = yolo(tmp_path)
    for file in (tmp_path / "labels" / "train").iterdir():
        file.unlink()
    with pytest.raises(UserError, match="holds no labels"):
        read(path)


def test_a_class_missing_from_the_stated_list_is_named(tmp_path):
    with pytest.raises(UserError, match=r"0.jpg has the class 'dog'"):
        read(voc(tmp_path), "task.class_names=[cat,bird]")


@pytest.mark.parametrize(
    ("name", "pictures", "boxes"),
    [("tiny-coco", 50, 382), ("coco128", 128, 929), ("bccd", 205, 2804)],
)
def test_public_sets_load_as_they_are(shared, name, pictures, boxes):
    found = read(shared / name)
    assert (len(found), sum(map(len, found))) == (pictures, boxes)


_CORNERS = st.tuples(
    st.integers(0, 47), st.integers(0, 31), st.integers(48, 96), st.integers(32, 64)
)
_OBJECTS = st.lists(st.tuples(st.sampled_from(NAMES), _CORNERS.map(list)), min_size=1, max_size=4)


@settings(max_examples=10)
@given(st.lists(_OBJECTS, min_size=3, max_size=3))
def test_any_boxes_come_back_as_they_were_written(tmp_path_factory, truth):
    for write in (coco, voc):
        assert read(write(tmp_path_factory.mktemp("boxes"), truth)) == truth


def test_too_many_boxes_and_too_large_a_file_are_refused(tmp_path):
    path = coco(tmp_path, [[("cat", [1, 2, 33, 44])] * 10_001, [], []])
    with pytest.raises(UserError, match="10,000"):
        read(path)
    with path.open("ab") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(UserError, match="over the limit of 2,147,483,648 bytes"):
        read(path)


@pytest.mark.parametrize("given", ["", "Annotations"])
def test_voc_with_split_folders_below_its_own(tmp_path, given):
    for file in list(voc(tmp_path).glob("*/*")):
        home = file.parent / ("val" if file.stem == "2" else "train")
        home.mkdir(exist_ok=True)
        file.rename(home / file.name)
    assert read(tmp_path / given) == TRUTH[:2]
    assert read(tmp_path / given, split="validation") == TRUTH[2:]


def test_yolos_label_folder_keeps_its_splits(tmp_path):
    yolo(tmp_path).unlink()
    (tmp_path / "classes.txt").write_text("cat\ndog")
    for file in list(tmp_path.glob("*/train/2.*")):
        (file.parents[1] / "val").mkdir()
        file.rename(file.parents[1] / "val" / file.name)
    assert read(tmp_path / "labels") == TRUTH[:2]
    assert read(tmp_path / "labels", split="validation") == TRUTH[2:]


def test_yolos_keypoints_are_no_outline(tmp_path):
    described = yolo(tmp_path)
    described.write_text(f"{described.read_text()}kpt_shape: [1, 2]")
    for file in tmp_path.glob("labels/train/*"):
        file.write_text(file.read_text().replace("\n", " 0.5 0.5\n"))
    assert read(described) == TRUTH


@pytest.mark.parametrize("write", [yolo, tfrecord])
def test_an_image_dir_that_would_do_nothing_is_refused(tmp_path, write):
    with pytest.raises(UserError, match="does not use image_dir"):
        read(write(tmp_path), f"task.train_data.image_dir={tmp_path}")
