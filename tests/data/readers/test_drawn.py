"""The labelling tools' special labels, flags, points, lines and tags."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from hedgerow import UserError
from hedgerow.data import which_task
from tests.data.reading import BOX, SIZE, Read, coco, cvat, labelme, voc, write

MASKS = "instance_segmentation"
CORNERS = "xtl='8' ytl='6' xbr='24' ybr='18'"
TRIANGLE = [8, 6, 24, 6, 8, 18]
FISH = "fish", "rectangle", [[8, 6], [24, 18]]


def read(task, root, files, *overrides):
    return Read(task, write(root, {"a.png": None} | files), "", *overrides)


def drawn(*shapes):
    return {"a.json": labelme("a.png", *shapes)}


def square(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def point(label, x, y, group=None):
    return label, "point", [[x, y]], group


def test_background_cuts_only_what_lies_below_it(tmp_path):
    files = drawn(
        ("ring", "polygon", square(*BOX), 1),
        ("covered", "polygon", square(11, 9, 13, 11)),
        ("_background_", "rectangle", [[10, 8], [30, 16]]),
        ("_background_", "polygon", square(20, 0, 30, 24)),
        ("ring", "polygon", square(12, 10, 14, 12), 1),
    )
    wanted = np.zeros(SIZE[::-1], bool)
    wanted[6:18, 8:20], wanted[8:16, 10:], wanted[10:12, 12:14] = True, False, True
    found = read(MASKS, tmp_path, files)
    assert found.names == ["covered", "ring"]
    np.testing.assert_equal(found.train["a.png"], [("ring", [8, 6, 20, 18], wanted)])
    assert Read("detection", tmp_path).train["a.png"] == [("ring", [8, 6, 20, 18])]


def test_an_ignored_region_is_no_class_and_is_not_counted(tmp_path):
    alone = labelme("b.png", ("__ignore__", "rectangle", [[1, 1], [5, 5]]))
    found = read("detection", tmp_path, drawn(FISH) | {"b.png": None, "b.json": alone})
    assert [r.objects.crowd.tolist() for r in found.records("train")] == [[False], [True]]
    data = found.task.data
    assert data.statistics(data.get(found.config.task.train_data))["classes"] == {"fish": 1}


def test_labelmes_background_is_no_category_of_its_coco(tmp_path):
    files = {"a.json": coco("a.png", categories=["_background_", "cat"])}
    assert read("detection", tmp_path, files).names == ["cat"]


@pytest.mark.parametrize(("attributes", "is_crowd"), [({"occluded": False}, False), (None, True)])
def test_iscrowd_on_a_mask_from_cvat_marks_no_crowd(tmp_path, attributes, is_crowd):
    content = coco("a.png")
    brushed = {"iscrowd": 1, "segmentation": {"size": [24, 32], "counts": [200, 5, 563]}}
    content["annotations"].append(content["annotations"][0] | brushed | {"attributes": attributes})
    (record,) = read("detection", tmp_path, {"a.json": content}).records("train")
    assert record.objects.crowd.tolist() == [False, is_crowd]


def test_cvats_checkboxes_and_cuboids(tmp_path):
    ticked = "<box label='cat' {}><attribute name='{}'>True</attribute></box>".format
    front, back = "xtl1='8' ytl1='8' xbl1='8' ybl1='18'", "xtr2='24' ytr2='6' xbr2='24' ybr2='16'"
    rest = " ".join(f"x{at}='12' y{at}='12'" for at in ("tr1", "br1", "tl2", "bl2"))
    shapes = ticked(CORNERS, "is_crowd") + ticked(CORNERS, "difficult")
    shapes += f"<cuboid label='cat' {front} {back} {rest}/>"
    objects = read("detection", tmp_path, {"a.xml": cvat(shapes)}).records("train")[0].objects
    assert objects.boxes.tolist() == [BOX] * 3
    assert (objects.crowd.tolist(), objects.difficult.tolist()) == ([1, 0, 0], [0, 1, 0])


@pytest.mark.parametrize(
    "files",
    [
        drawn(("crack", "linestrip", [[2, 3], [18.5, 14], [30, 5]])),
        {"a.xml": cvat("<polyline label='crack' points='2,3;18.5,14;30,5'/>")},
    ],
)
def test_a_line_is_drawn_as_labelme_draws_it(tmp_path, files):
    wanted = Image.new("L", SIZE)
    ImageDraw.Draw(wanted).line([(2, 3), (18.5, 14), (30, 5)], 1, 10, "curve")
    mask = read("segmentation", tmp_path, files).train["a.png"]
    np.testing.assert_array_equal(mask == "crack", wanted)


SKELETON = (
    "<skeleton label='fish' {}><points label='head' points='9,8' outside='0' occluded='0'/>"
    "<points label='tail' points='19,13' occluded='1'/><points label='fin' points='1,1' "
    "outside='1'/></skeleton>"
)
POSE = [[9, 8, 2], [19, 13, 1], [0, 0, 0]]
BOTH = [[9, 8, 2], [19, 13, 2]]
AROUND = [8, 7, 20, 14]


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"a.xml": cvat(SKELETON.format(""))}, [("fish", AROUND, POSE)]),
        (
            {
                "a.xml": cvat(
                    SKELETON.format("group_id='2'") + f"<box label='x' group_id='2' {CORNERS}/>"
                )
            },
            [("x", BOX, POSE)],
        ),
        ({"a.xml": cvat("<points label='fish' points='9,8;19,13'/>")}, [("fish", AROUND, BOTH)]),
        (drawn(point("head", 9, 8), point("tail", 19, 13)), [("object", AROUND, BOTH)]),
        (drawn(point("head", 9, 8), FISH, point("tail", 19, 13, 2)), [("fish", BOX, BOTH)]),
        (
            drawn((*FISH, 0), (*FISH, 1), point("head", 9, 8, 1), point("tail", 19, 13, 0)),
            [("fish", BOX, [[0, 0, 0], BOTH[1]]), ("fish", BOX, [BOTH[0], [0, 0, 0]])],
        ),
    ],
)
def test_points_and_skeletons_are_keypoints(tmp_path, files, wanted):
    assert read("keypoints", tmp_path, files).train["a.png"] == wanted
    assert which_task.choose([str(tmp_path)], None, {}).task == "keypoints"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (drawn(FISH, FISH, point("head", 9, 8)), "shapes.2: the point 'head' lies in 2 objects"),
        (drawn(FISH, point("head", 1, 1)), "lies in no objects"),
        (drawn(point("cell", 9, 8), point("cell", 1, 1)), "the point 'cell' again"),
        (
            {
                "a.xml": cvat(
                    "<points label='x' points='1,1;2,2'/><points label='x' points='1,1;2,2;3,3'/>"
                )
            },
            "differ in their number of points",
        ),
    ],
)
def test_points_of_no_certain_object_are_refused(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read("keypoints", tmp_path, files)


def _flagged(**flags):
    return {
        f"{stem}.json": labelme(f"{stem}.png") | {"flags": {"bird": False, name: True}}
        for stem, name in flags.items()
    }


_TAGS = (
    "<image name='a.png'><tag label='cat'/></image><image name='b.png'><tag label='dog'/></image>"
)


@pytest.mark.parametrize(
    "files",
    [
        _flagged(a="cat", b="dog", c="__ignore__"),
        {"all.xml": f"<annotations>{_TAGS}</annotations>"},
    ],
)
def test_flags_and_tags_are_classes(tmp_path, files):
    found = read("classification", write(tmp_path, "b.png c.png"), files)
    assert found.train == {"a.png": "cat", "b.png": "dog"}
    assert [*which_task.fitting([str(tmp_path)], {})] == ["classification"]


@pytest.mark.parametrize(
    "files",
    [
        drawn(FISH),
        {"a.xml": cvat(f"<box label='cat' {CORNERS}/><tag label='sharp'/>")},
        {"a.json": coco("a.png", segmentation=[np.ravel(square(*BOX)).tolist()])},
    ],
)
def test_plain_rectangles_mean_detection(tmp_path, files):
    path = write(tmp_path, {"a.png": None} | files)
    assert which_task.choose([str(path)], None, {}).task == "detection"


def test_polygons_from_0_to_1_are_scaled_to_boxes_in_pixels(tmp_path):
    shares = np.divide(square(*BOX), SIZE).ravel().tolist()
    found = read(MASKS, tmp_path, {"a.json": coco("a.png", segmentation=[shares])})
    assert found.train["a.png"][0][2].sum() == 16 * 12


@pytest.mark.parametrize("task", ["detection", MASKS])
@pytest.mark.parametrize("bbox", [BOX, [16, 12, 16, 12]], ids=["corners", "centre"])
def test_a_box_that_contradicts_its_polygon_stops_the_run(tmp_path, task, bbox):
    files = {"a.json": coco("a.png", bbox=bbox, segmentation=[TRIANGLE])}
    with pytest.raises(UserError, match=r"annotations\.0.*disagree with their outlines"):
        read(task, tmp_path, files)
    assert read(task, tmp_path, files, "task.confirm=[boxes_are_as_written]").names == ["cat"]


def test_boxes_that_fit_only_as_corners_stop_the_run(tmp_path):
    content = coco("a.png", bbox=[10, 8, 30, 20])
    content["images"][0] |= {"width": 32, "height": 24}
    content["annotations"] *= 4
    with pytest.raises(UserError, match="only as x0, y0, x1, y1"):
        read("detection", tmp_path, {"a.json": content})


@pytest.mark.parametrize(("home", "trained"), [("{}/", 2), ("", 1)])
def test_only_a_cvat_project_has_subsets_beside_its_splits(tmp_path, home, trained):
    for name, stem in (("Train", "a"), ("Validation", "b"), ("batch2", "c")):
        files = {f"annotations/instances_{name}.json": coco(f"{stem}.png")}
        write(tmp_path, files | {f"images/{home.format(name)}{stem}.png": None})
    found = Read("detection", tmp_path)
    assert (len(found.train), len(found.validation)) == (trained, 1)


@pytest.mark.parametrize("ending", ["", "PNG"])
def test_labelmes_voc_needs_no_lists(tmp_path, ending):
    ids = np.zeros(SIZE[::-1], np.uint8)
    ids[2:6, 2:6], ids[2:6, 6:9] = 1, 2
    files = {
        "JPEGImages/a.png": None,
        "SegmentationObject/a.npy": b"",
        f"SegmentationObject{ending}/a.png": ids,
        f"SegmentationClass{ending}/a.png": np.uint8(ids > 0) * 2,
        "class_names.txt": "_background_\nbolt\nnut",
    }
    found = Read(MASKS, write(tmp_path, files)).train["JPEGImages/a.png"]
    assert [each[:2] for each in found] == [("nut", [2, 2, 6, 6]), ("nut", [6, 2, 9, 6])]


def test_an_empty_voc_file_is_an_image_with_no_object(tmp_path):
    found = read("detection", tmp_path, {"a.xml": voc(), "b.png": None, "b.xml": "\n"})
    assert found.train == {"a.png": [("cat", BOX)], "b.png": []}
