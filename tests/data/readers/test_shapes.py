"""Boxes, outlines and masks, as each labelling tool writes them."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image
from pycocotools import coco as reference
from pycocotools import mask as reference_mask

from hedgerow import UserError
from tests import toy
from tests.data.reading import BOX, YOLO_BOX, Read, coco, cvat, labelme, voc, warned, write

CORNERS = "xtl='8' ytl='6' xbr='24' ybr='18'"
# An L, so that a transposed or mirrored reading shows.
SHAPE = np.zeros((24, 32), bool)
SHAPE[6:18, 8:12] = SHAPE[14:18, 8:24] = True
POINTS = [[8, 6], [12, 6], [12, 14], [24, 14], [24, 18], [8, 18]]
PATCH = SHAPE[6:18, 8:24]
_ROWS = f"0, {'4, 12, ' * 8}64"
_CHANGES = np.flatnonzero(np.diff(np.r_[0, SHAPE.T.ravel(), 1]))
_ENCODED = reference_mask.encode(np.asfortranarray(SHAPE, np.uint8))
Image.fromarray(PATCH).save(_png := io.BytesIO(), "PNG")
OUTLINES = {
    "coco polygon": {
        "a.json": coco("a.png", bbox=None, segmentation=[np.ravel(POINTS).tolist(), [1, 1]])
    },
    "coco counts": {
        "a.json": coco(
            "a.png", segmentation={"size": [24, 32], "counts": np.diff(np.r_[0, _CHANGES]).tolist()}
        )
    },
    "coco text": {
        "a.json": coco(
            "a.png", bbox=[], segmentation=_ENCODED | {"counts": _ENCODED["counts"].decode()}
        )
    },
    "yolo": {
        "a.txt": "0 " + " ".join(f"{x / 32} {y / 24}" for x, y in POINTS),
        "classes.txt": "cat",
    },
    "labelme polygon": {"a.json": labelme("a.png", ("cat", "polygon", POINTS))},
    "labelme mask": {
        "a.json": labelme(
            "a.png",
            ("cat", "mask", [[8, 6], [23, 17]], None, base64.b64encode(_png.getvalue()).decode()),
        )
    },
    "labelme pieces": {
        "a.json": labelme(
            "a.png",
            ("cat", "rectangle", [[12, 18], [8, 6]], 0),
            ("cat", "rectangle", [[8, 14], [24, 18]], 0),
        )
    },
    "cvat polygon": {
        "a.xml": cvat(f"<polygon label='cat' points='{';'.join(f'{x},{y}' for x, y in POINTS)}'/>")
    },
    "cvat mask": {
        "a.xml": cvat(f"<mask label='cat' left='8' top='6' width='16' height='12' rle='{_ROWS}'/>")
    },
}


def read(task, root, files, *overrides):
    return Read(task, write(root, {"a.png": None} | files), "", *overrides).train["a.png"]


@pytest.mark.parametrize("kind", OUTLINES)
def test_an_outline_gives_its_box_or_its_mask(tmp_path, kind):
    assert read("detection", tmp_path, OUTLINES[kind]) == [("cat", BOX)]
    mask = read("segmentation", tmp_path, OUTLINES[kind])
    np.testing.assert_array_equal(mask, np.where(SHAPE, "cat", "background"))


def test_real_outlines_give_the_pixels_that_pycocotools_does(shared, caplog):
    read = Read("segmentation", shared / "tiny-coco")
    assert not warned(caplog)
    truth = reference.COCO(shared / "tiny-coco" / "annotations" / "instances_val2017.json")
    for number, record in zip(truth.imgs, read.records("train"), strict=True):
        mask, items = read.task.true_mask(record), truth.imgToAnns[number]
        covering = sum(map(truth.annToMask, items), np.zeros(mask.shape, np.uint8))
        np.testing.assert_array_equal(mask > 0, covering > 0)
        for item in items[:3]:
            alone = (truth.annToMask(item) > 0) & (covering == 1)
            assert (mask[alone] == read.names.index(truth.cats[item["category_id"]]["name"])).all()


def test_an_outline_follows_its_photos_exif_rotation(tmp_path):
    toy.save_sideways(tmp_path / "a.png", SHAPE * np.uint8(255))
    on_stored = [[y, 32 - x] for x, y in POINTS]
    content = labelme("a.png", ("cat", "polygon", on_stored)) | {
        "imageWidth": 24,
        "imageHeight": 32,
    }
    mask = Read("segmentation", write(tmp_path, {"a.json": content})).train["a.png"]
    np.testing.assert_array_equal(mask == "cat", SHAPE)


def test_what_lies_on_top(tmp_path):
    small, large = "xtl='10' ytl='8' xbr='12' ybr='10'", CORNERS
    layers = cvat(f"<box label='top' z_order='2' {large}/><box label='under' z_order='1' {small}/>")
    assert read("segmentation", tmp_path / "cvat", {"a.xml": layers})[9, 11] == "top"
    lines = "0 .3 .3 .4 .3 .4 .4 .3 .4\n1 0 0 .9 0 .9 .9 0 .9 0 .5"
    assert read("segmentation", tmp_path / "yolo", {"a.txt": lines})[8, 11] == "0"


def test_pixels_with_no_known_class_are_ignored(tmp_path, caplog):
    shapes = ("cat", "polygon", POINTS), ("__ignore__", "rectangle", [[0, 0], [4, 4]])
    assert read("segmentation", tmp_path / "1", {"a.json": labelme("a.png", *shapes)})[1, 1] == "-"
    mask = read("segmentation", tmp_path / "2", {"a.txt": f"0 {YOLO_BOX}\n0 0 0 .2 0 0 .2"})
    assert (mask[1, 1], mask[12, 16], mask[23, 31]) == ("0", "-", "background")
    assert "1 object(s) have a box and no outline" in warned(caplog)


def test_circles_ellipses_and_shapes_with_no_area(tmp_path, caplog):
    shapes = ("cat", "circle", [[16, 12], [19, 16]]), ("nose", "point", [[1, 1]])
    assert read("detection", tmp_path / "1", {"a.json": labelme("a.png", *shapes)}) == [
        ("cat", [11, 7, 21, 17])
    ]
    ellipse = cvat("<ellipse label='cat' cx='16' cy='12' rx='8' ry='6'/><polyline label='x'/>")
    assert read("detection", tmp_path / "2", {"a.xml": ellipse}) == [("cat", BOX)]
    assert re.search("(?s)not used: point.*not used: polyline", warned(caplog))


_TURN = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
_ROLABELIMG = "<robndbox><cx>16</cx><cy>12</cy><w>16</w><h>12</h><angle>1.570796</angle></robndbox>"


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco("a.png", attributes={"rotation": 90.0})},
        {"a.xml": cvat(f"<box label='cat' rotation='270' {CORNERS}/>")},
        {"a.xml": voc(more=_TURN)},
        {"a.xml": voc(more=_ROLABELIMG)},
        {
            "a.json": labelme(
                "a.png", ("cat", "oriented_rectangle", [[16, 4], [22, 12], [16, 20], [10, 12]])
            )
        },
        {"a.txt": f"0 .5 {4 / 24} .6875 .5 .5 {20 / 24} .3125 .5", "classes.txt": "cat"},
    ],
)
def test_a_rotated_box_becomes_the_box_around_it(tmp_path, caplog, files):
    assert read("detection", tmp_path, files) == [("cat", [10, 4, 22, 20])]
    assert "rotated box" in warned(caplog)


def test_cvat_turns_clockwise(tmp_path):
    bar = cvat("<box label='cat' rotation='45' xtl='4' ytl='11' xbr='28' ybr='13'/>")
    mask = read("segmentation", tmp_path, {"a.xml": bar})
    assert (mask[18, 22], mask[5, 22]) == ("cat", "background")


def test_a_cvat_projects_subsets_are_its_splits(tmp_path):
    pictures = (
        f"<image name='a.png' subset='{s}'><box label='cat' {CORNERS}/></image>"
        for s in ("default", "Validation")
    )
    write(tmp_path, "images/default/a.png images/Validation/a.png")
    write(tmp_path, {"annotations.xml": f"<annotations>{''.join(pictures)}</annotations>"})
    assert Read("detection", tmp_path).files == [
        "images/default/a.png",
        "images/Validation/a.png",
        "",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,32,24,cat,8,6,24,18",
        "a.png,8,6,24,18,cat",
        "Boxes\n\nLabel;X1;X2;Y1;Y2;Image\ncat;8,0;24;6;18;a.png",
        "image_id,x0,y0,x1,y1,category\na,8,6,24,18,cat",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "cat,8,6,16,12,a.png,32,24",
        "file,x_center,y_center,width,height,class\na.png,16,12,16,12,cat",
    ],
)
def test_tables_of_boxes(tmp_path, caplog, text):
    assert read("detection", tmp_path, {"boxes.csv": text}) == [("cat", BOX)]
    assert not warned(caplog)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("file,xmin,ymin,xmax,ymax,animal\na.png,8,6,24,18,cat", "cat"),
        ("file,xmin,ymin,xmax,ymax\na.png,8,6,24,18", "object"),
    ],
)
def test_a_table_of_one_class_needs_no_heading_for_it(tmp_path, text, name):
    assert read("detection", tmp_path, {"boxes.csv": text}) == [(name, BOX)]


def test_a_row_with_no_box_is_an_empty_image(tmp_path):
    write(tmp_path, {"a.png": None, "b.png": None, "a.csv": "b.png,,,,,\na.png,8,6,24,18,cat"})
    assert Read("detection", tmp_path).train == {"b.png": [], "a.png": [("cat", BOX)]}


def test_a_repeated_yolo_row_is_one_box(tmp_path):
    assert read("detection", tmp_path, {"a.txt": f"0 {YOLO_BOX}\n0 .5 .5 .5 .50"}) == [("0", BOX)]


@pytest.mark.parametrize("points", [".4 .4 2 .6 .6 1", ".4 .4 2"])
def test_undeclared_keypoints_are_not_taken_for_outlines(tmp_path, caplog, points):
    assert read("detection", tmp_path, {"a.txt": f"0 {YOLO_BOX} {points}"}) == [("0", BOX)]
    assert "have keypoints after the box" in warned(caplog)


@pytest.mark.parametrize(
    ("task", "files", "message"),
    [
        ("detection", {"a.json": coco("a.png", bbox=[0.25, 0.25, 0.5, 0.5])}, "look like shares"),
        ("detection", {"a.xml": voc(box=[0.1, 0.1, 0.9, 0.9])}, "look like shares"),
        ("detection", {"a.csv": "a.png,0.1,0.1,0.9,0.9,cat"}, "look like shares"),
        ("detection", {"a.csv": "file,xmin,ymin,xmax,ymax\na.png,1,1,9,"}, "a.csv:2: ymax is ''"),
        ("detection", {"a.xml": voc("Käfer").encode("cp1252")}, "or save it as UTF-8"),
        (
            "detection",
            {"a.xml": f"<?xml version='1.0' encoding='gb2312'?>{voc()}"},
            "a.xml declares an encoding",
        ),
        ("detection", {"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        (
            "detection",
            {"a.json": labelme("a.png", ("cat", "polygon", POINTS[:2]))},
            "shapes.0: a polygon needs",
        ),
        ("segmentation", {"a.json": coco("a.png", segmentation=[])}, "has only boxes"),
        (
            "segmentation",
            {"a.json": coco("a.png", segmentation=[[1, 1, 5]])},
            "annotations.0: a polygon needs",
        ),
        (
            "segmentation",
            {"a.json": coco("a.png", segmentation=[[1, 1, 5, 5, 1, 1e9]])},
            "far outside",
        ),
        (
            "segmentation",
            {"a.json": coco("a.png", segmentation={"size": [2, 2], "counts": [1, 9]})},
            "do not fit",
        ),
        (
            "segmentation",
            {"a.json": coco("a.png", segmentation={"size": [2, 2], "counts": [1, 3]})},
            "a mask is 2x2",
        ),
    ],
)
def test_a_fault_is_named(tmp_path, task, files, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read(task, tmp_path, files)


@pytest.mark.parametrize(
    ("heading", "angle", "keys"),
    [
        ("angle", 90, ""),
        ("angle_degrees", 90, ""),
        ("angle", np.pi / 2, "task.confirm=[angles_are_radians]"),
    ],
)
def test_a_table_may_turn_its_boxes(tmp_path, caplog, heading, angle, keys):
    text = f"file,class,cx,cy,w,h,{heading}\na.png,cat,16,12,16,4,{angle}"
    read = Read("detection", write(tmp_path, {"a.png": None, "a.csv": text}), "", keys)
    assert read.train == {"a.png": [("cat", [14, 4, 18, 20])]}
    assert "1 rotated box" in warned(caplog)


def test_a_row_that_has_lost_its_box_is_refused(tmp_path):
    text = "file,class,xmin,ymin,xmax,ymax\na.png,cat,8,6,24,18\nb.png,none\na.png,cat"
    with pytest.raises(UserError, match=r"a.csv:4: this cat has no box"):
        Read("detection", write(tmp_path, {"a.png": None, "b.png": None, "a.csv": text}))


@pytest.mark.parametrize("as_text", [False, True])
def test_run_lengths_must_fill_their_mask(tmp_path, as_text):
    def read(counts):
        runs = {"size": [24, 32], "counts": counts}
        if as_text:
            runs["counts"] = reference_mask.frPyObjects(runs, 24, 32)["counts"].decode()
        files = {"a.png": None, "a.json": coco("a.png", segmentation=runs)}
        return Read("segmentation", write(tmp_path, files)).train["a.png"]

    assert (read([5, 300, 90, 2, 1, 70, 300]) == "cat").sum() == 372
    with pytest.raises(UserError, match="the run lengths do not fit their `size`"):
        read([5, 300, 90, 2, 1, 70])
