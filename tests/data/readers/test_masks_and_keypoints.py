"""Each object's mask and keypoints, as the readers give them."""

import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as reference_mask
from pycocotools.coco import COCO

from hedgerow import Sample, UserError, register_reader
from hedgerow.configs.detection import DetectionData
from hedgerow.data import keypoints, sources
from hedgerow.data.readers import registry
from hedgerow.data.readers.request import Request
from tests.data.reading import BOX, SIZE, YOLO_BOX, Read, coco, cvat, labelme, voc, warned, write

TRIANGLE = [8, 6, 24, 6, 8, 18]
TUBE = {"name": "tube", "keypoints": ["head", "tail"], "skeleton": [[1, 2]]}
POSE = "train: .\nnames: [tube]\nkpt_shape: [2, 3]\n"


def read(root, wants, files=None):
    if files:
        write(root, {"a.png": None} | files)
    request = Request("detection", DetectionData(input_path=str(root)), wants=wants)
    parts = sources.find_labelled(request)[0].parts
    return (parts.get("train") or next(iter(parts.values())))()


def pixels(record):
    return np.array([mask.patch().whole(record.size) for mask in record.objects.masks])


def filled(*boxes):
    found = np.zeros(SIZE[::-1], bool)
    for x0, y0, x1, y1 in boxes:
        found[y0:y1, x0:x1] = True
    return found


def square(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def test_real_polygons_and_crowds_are_the_masks_of_pycocotools(shared):
    truth = COCO(shared / "tiny-coco/annotations/instances_val2017.json")
    records = read(shared / "tiny-coco", "masks").records
    for record, image in zip(records, truth.dataset["images"], strict=True):
        for mask, item in zip(record.objects.masks, truth.imgToAnns[image["id"]], strict=True):
            wanted = truth.annToRLE(item)
            assert (mask.patch().whole(record.size) == reference_mask.decode(wanted)).all()
            assert mask.encoded()["counts"] == wanted["counts"].decode()
    assert sum(len(record.objects.masks) for record in records) == len(truth.anns)


def test_memory_does_not_grow_with_objects_times_pixels(tmp_path):
    Image.new("L", (4000, 4000)).save(tmp_path / "large.png")
    content = coco("large.png")
    content["annotations"] = [
        {"image_id": 0, "category_id": 0, "segmentation": [[n, n, n + 400, n, n, n + 400]]}
        for n in range(0, 3000, 10)
    ]
    write(tmp_path, {"a.json": content})
    tracemalloc.start()
    masks = read(tmp_path, "masks").records[0].objects.masks
    area = sum(mask.patch().inside.sum() for mask in masks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert area == pytest.approx(300 * 400**2 / 2, rel=0.01)
    assert peak < 4000**2 / 2


@pytest.mark.parametrize("turn", [5, 6, 7, 8])
def test_what_was_drawn_on_a_sideways_photo_turns_with_it(tmp_path, turn):
    stored = reference_mask.decode(reference_mask.frPyObjects([TRIANGLE], 24, 32))[..., 0] * 100
    stored[7, 20] = 200
    (exif := Image.Exif())[0x112] = turn
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    seen = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    points = [20.5, 7.5, 2, 3, 4, 0]
    content = coco("a.png", categories=[TUBE], segmentation=[TRIANGLE], keypoints=points)
    content["images"][0] |= {"width": 32, "height": 24}
    write(tmp_path, {"a.json": content})
    np.testing.assert_array_equal(pixels(read(tmp_path, "masks").records[0]), [seen > 0])
    ((y, x),) = np.argwhere(seen == 200) + 0.5
    found = read(tmp_path, "keypoints").records[0].objects.keypoints
    assert found.tolist() == [[[x, y, 2], [0, 0, 0]]]


def test_grouped_pieces_are_one_object_and_bare_boxes_are_ignored(tmp_path, caplog):
    first, second, third = (1, 1, 5, 5), (9, 2, 12, 20), (20, 3, 30, 9)
    shapes = [("cat", "polygon", square(*each), 4) for each in (first, second)]
    tags = "".join(
        '<polygon label="cat" group_id="4" points="{}"/>'.format(
            ";".join(f"{x},{y}" for x, y in square(*each))
        )
        for each in (first, second)
    )
    files = {
        "a.json": labelme("a.png", *shapes, ("cat", "rectangle", [third[:2], third[2:]])),
        "a.xml": cvat(tags + '<box label="cat" xtl="20" ytl="3" xbr="30" ybr="9"/>'),
    }
    for name, content in files.items():
        caplog.clear()
        (record,) = read(tmp_path / name[2:], "masks", {name: content}).records
        np.testing.assert_array_equal(pixels(record), [filled(first, second), filled(third)])
        assert record.objects.boxes.tolist() == [[1, 1, 12, 20], list(third)]
        assert record.objects.crowd.tolist() == [False, True]
        assert "1 object(s) have a box and no outline" in warned(caplog)


@pytest.mark.parametrize("form", ["grey", "16 bits", "palette", "colours"])
def test_a_png_gives_an_object_for_each_value(tmp_path, caplog, form):
    touching = [filled((2, 2, 9, 9)), filled((9, 2, 15, 12))]
    ids = (touching[0] + 2 * touching[1]).astype(np.uint8)
    if form == "palette":
        image = Image.fromarray(np.where(filled((0, 20, 32, 24)), 255, ids).astype(np.uint8))
        image.putpalette(np.repeat(range(256), 3).tolist())
    else:
        values = {
            "grey": np.uint8([0, 7, 255]),
            "16 bits": np.uint16([0, 256, 40000]),
            "colours": np.uint8([(0, 0, 0), (0, 9, 0), (9, 0, 0)]),
        }
        image = Image.fromarray(values[form][ids])
    write(tmp_path, "images/a.png masks/a.png")
    image.save(tmp_path / "masks/a.png")
    dataset = read(tmp_path, "masks")
    np.testing.assert_array_equal(pixels(dataset.records[0]), touching)
    assert dataset.records[0].objects.boxes.tolist() == [[2, 2, 9, 9], [9, 2, 15, 12]]
    assert (dataset.classes, warned(caplog)) == ({0: "object"}, "")


def test_masks_that_do_not_tell_objects_apart_draw_a_warning(tmp_path, caplog):
    blobs = [filled((2, 2, 9, 9)), filled((12, 2, 15, 12))]
    both = np.uint8(255 * sum(blobs))
    (record,) = read(tmp_path / "1", "masks", {"a_mask.png": both}).records
    np.testing.assert_array_equal(pixels(record), blobs)
    assert "each connected region is taken for an object" in warned(caplog)


def test_the_config_names_what_the_data_does_not(tmp_path):
    files = {"photos/a.png": None, "photos/a.txt": f"0 {YOLO_BOX}" + " 0.5 0.5 2" * 2}
    write(tmp_path, files | {"ids/a.png": np.uint8(filled(BOX))})
    keys = f"task.class_names=[cell],task.train_data.mask_path={tmp_path / 'ids'}"
    found = Read("instance_segmentation", tmp_path, "photos", keys).train
    np.testing.assert_equal(found, {"photos/a.png": [("cell", BOX, filled(BOX))]})
    config = Read("keypoints", tmp_path, "photos", "task.keypoint_names=[left,right]").config
    assert config.task.keypoint_flips == [1, 0]


def test_each_task_takes_the_labels_that_it_needs(tmp_path):
    files = {
        "a.xml": voc(file="a.png"),
        "instances_train.json": coco("a.png", segmentation=[TRIANGLE]),
        "person_keypoints_train.json": coco("a.png", categories=[TUBE], keypoints=[9, 9, 2] * 2),
    }
    assert read(tmp_path, "masks", files).classes == {0: "cat"}
    skeleton = read(tmp_path, "keypoints").skeleton
    assert (skeleton.names, skeleton.links) == (("head", "tail"), ((0, 1),))


def test_categories_with_other_points_share_one_list(tmp_path):
    cap = {"name": "cap", "keypoints": ["rim", "head"], "skeleton": [[0, 1]]}
    content = coco("a.png", categories=[TUBE, cap], keypoints=[9, 8, 2, 10, 11, 1], bbox=None)
    dataset = read(tmp_path, "keypoints", {"a.json": content})
    assert dataset.skeleton.names == ("head", "tail", "rim")
    assert dataset.skeleton.links == ((0, 1), (2, 0))
    objects = dataset.records[0].objects
    assert objects.keypoints.tolist() == [[[10, 11, 1], [0, 0, 0], [9, 8, 2]]]
    assert objects.boxes.tolist() == [[8, 7, 11, 12]]
    with pytest.raises(UserError, match="has the keypoints head, tail, rim, but the model's"):
        keypoints.reordered(dataset, ["head", "tail"])


@pytest.mark.parametrize(
    ("description", "numbers"),
    [
        (POSE, "0.5 0.25 2 0.1 0.1 0"),
        (POSE, "0.5 0.25 1 0 0 0"),
        (POSE.replace("3]", "2]"), "0.5 0.25 0 0"),
        (POSE.replace("3]", "2]"), "0.5 0.25 -1 -1"),
        ("train: .\nnames: [tube]", "0.5 0.25 2 0 0 0"),
    ],
)
def test_yolos_ways_to_say_visible_and_unlabelled(tmp_path, description, numbers):
    files = {"data.yaml": description, "a.txt": f"0 {YOLO_BOX} {numbers}"}
    dataset = read(tmp_path, "keypoints", files)
    assert dataset.records[0].objects.keypoints.tolist() == [[[16, 6, 2], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("keys", "flips"),
    [
        ("", None),
        ("flip_idx: [1, 0]", (1, 0)),
        ("flip_idx: [0, 1]", None),
        ("flip_idx: [0, 1]\nkpt_names: {0: [left, right]}", (1, 0)),
        ("flip_idx: [1, 0]\nkpt_names: {0: [port, starboard]}", (1, 0)),
    ],
)
def test_yolos_flips_come_from_flip_idx_or_the_names(tmp_path, keys, flips):
    files = {"data.yaml": POSE + keys, "a.txt": f"0 {YOLO_BOX}" + " 0.5 0.5 2" * 2}
    assert read(tmp_path, "keypoints", files).skeleton.flips == flips


@pytest.mark.parametrize(
    ("names", "flips"),
    [
        ("nose left_eye right_eye", (0, 2, 1)),
        ("LEye REye LHip RHip", (1, 0, 3, 2)),
        ("wrist.R root wrist.L leg", (2, 1, 0, 3)),
        ("lwri rwri", (1, 0)),
        ("topleft topright bottomRight bottomLeft", (1, 0, 3, 2)),
        ("tl tr br bl", (1, 0, 3, 2)),
        ("left right bright cleft upright", (1, 0, 2, 3, 4)),
        ("head tail_tip", (0, 1)),
        ("1 2 3", None),
        ("new-point-0 new-point-1", None),
        ("A B C", None),
        ("nez oeil_gauche oeil_droit", None),
        ("left_eye right_eye ear1 ear2", None),
        ("nose left_eye", None),
        ("left_eye right_ear", None),
    ],
)
def test_names_tell_which_points_swap(names, flips):
    assert keypoints.flips_of(names.split()) == flips


def test_each_yolo_class_keeps_its_own_points(tmp_path):
    keys = "names: [face, pen]\nflip_idx: [1, 0]\nkpt_names: {0: [left, right], pen: [tip, cap]}"
    files = {"data.yaml": POSE.replace("names: [tube]\n", "") + keys}
    dataset = read(tmp_path, "keypoints", files | {"a.txt": f"1 {YOLO_BOX}" + " 0.5 0.5 2" * 2})
    assert dataset.skeleton.names == ("left", "right", "tip", "cap")
    assert dataset.skeleton.flips == (1, 0, 2, 3)
    assert dataset.records[0].objects.keypoints[0, :, 2].tolist() == [0, 0, 2, 2]


def test_placeholder_names_can_be_replaced(tmp_path):
    content = coco(
        "a.png", categories=[{"name": "x", "keypoints": ["1", "2"]}], keypoints=[9, 9, 2] * 2
    )
    write(tmp_path, {"a.png": None, "a.json": content})
    config = Read("keypoints", tmp_path, "", "task.keypoint_names=[left,right]").config
    assert config.task.keypoint_flips == [1, 0]


def test_a_registered_reader_gives_masks_and_keypoints(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_READERS", {"detection": []})
    runs = reference_mask.encode(np.asfortranarray(filled(BOX), np.uint8))
    forms = [square(*BOX), np.array(square(*BOX)), [np.ravel(square(*BOX))], runs, filled(BOX)]
    points = [{"tip": (9, 8)}, {"base": (10, 9, 1), "tip": (12, 7, 2)}, {}, {}, {}]
    sample = Sample("a.png", labels=["cat"] * 5, outlines=forms, keypoints=points)
    register_reader("detection")(lambda path: [sample])
    (record,) = read(write(tmp_path, "a.png"), "masks").records
    np.testing.assert_array_equal(pixels(record), [filled(BOX)] * 5)
    assert record.objects.boxes.tolist() == [BOX] * 5
    dataset = read(tmp_path, "keypoints")
    assert dataset.skeleton.names == ("tip", "base")
    found = dataset.records[0].objects.keypoints[:2].tolist()
    assert found == [[[9, 8, 2], [0, 0, 0]], [[12, 7, 2], [10, 9, 1]]]


def _tube(points, count=1):
    content = coco("a.png", categories=[TUBE], keypoints=points, id=7)
    return {"a.json": json.dumps(content | {"annotations": content["annotations"] * count})}


def _masked(segmentation):
    return {"a.json": coco("a.png", segmentation=segmentation, id=7)}


_OBJECT = r"a.json: annotations.0 \(id 7, in a.png\)"
_LINE = f"0 {YOLO_BOX} 0.5 0.5 2"


@pytest.mark.parametrize(
    ("wants", "files", "message"),
    [
        ("masks", _masked([[1, 2, 3, 4]]), f"{_OBJECT}: a polygon needs three"),
        ("masks", _masked([[0, 0, 1e9, 0, 5, 5]]), f"{_OBJECT}: a polygon lies far outside"),
        ("masks", _masked({"size": [4, 5], "counts": [20]}), f"{_OBJECT}: a mask is 5x4, and"),
        ("masks", _masked({"size": [24, 32], "counts": "é"}), f"{_OBJECT}: the run lengths"),
        ("masks", _masked([]), f"{_OBJECT} has only a box and no outline"),
        ("masks", {"a.txt": f"0 {YOLO_BOX}"}, "a.txt:1 has only a box"),
        ("masks", {"a.xml": voc(file="a.png")}, "a.xml: object 1 has only a box"),
        ("masks", {"a.xml": cvat('<polygon label="x" points="1,1;2,2"/>')}, "a.png, shape 1: a p"),
        ("masks", {"a_mask.png": np.eye(5, dtype=np.uint8)}, "a_mask.png is 5x5, but its image"),
        ("masks", {"a_mask.png": 255 - np.uint8(filled(BOX))}, "no background of 0"),
        ("keypoints", _masked([TRIANGLE]), f"{_OBJECT} has only a box and no keypoints"),
        ("keypoints", _tube([9, 9, 2]), f"{_OBJECT} has 3 numbers .* 2 points need 6"),
        ("keypoints", _tube([9, 9, 0.5] * 2), f"{_OBJECT}: a keypoint's visibility"),
        ("keypoints", _tube([np.nan, 9, 2] * 2), f"{_OBJECT}: a labelled keypoint is not"),
        ("keypoints", _tube([0.4, 0.4, 2] * 2, 3), "6 of 6 keypoints lie far outside"),
        ("keypoints", {"data.yaml": POSE, "a.txt": _LINE}, "a.txt:1 has 3 numbers after its box"),
        ("keypoints", {"data.yaml": POSE, "a.txt": f"{_LINE} 9 9 2"}, "a.txt:1: give keypoints as"),
        ("keypoints", {"data.yaml": POSE + "flip_idx: [1, 1]", "a.txt": _LINE}, "`flip_idx` must"),
        ("keypoints", {"data.yaml": POSE.replace("[2,", "[9999999999,"), "a.txt": _LINE}, "limit"),
        ("keypoints", {"a.txt": f"0 {YOLO_BOX} 0.4 0.4 0.6 0.6"}, "add `kpt_shape`"),
    ],
)
def test_a_fault_is_named_with_its_file_and_object(tmp_path, wants, files, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, wants, files)
