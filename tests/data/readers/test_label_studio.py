"""Label Studio's exports, written as its converter writes them."""

import csv
import io
import json

import numpy as np
import pytest

from hedgerow.data import which_task
from hedgerow.errors import UserError
from tests.data.reading import BOX, YOLO_BOX, Read, coco, warned, write

RECTANGLE = {"x": 25, "y": 25, "width": 50, "height": 50, "rotation": 0}
CAT = RECTANGLE | {"rectanglelabels": ["cat"]}
FORMS = ["json", "min", "csv", "tsv"]


def _export(form, tasks):
    """`tasks` has an image's address with its values, or with None if it is not annotated."""
    size = {"original_width": 32, "original_height": 24}
    full, flat = [], []
    for number, (address, values) in enumerate(tasks):
        row = {"id": number, "image": address, "annotation_id": None if values is None else number}
        row |= {"annotator": 1, "lead_time": 2.5, "updated_at": f"2025-01-0{number + 1}"}
        results = []
        for value in values or ():
            is_choice = list(value) == ["choices"]
            own = {key: value[key] for key in ("id", "parentID") if key in value}
            plain = {key: each for key, each in value.items() if key not in own}
            results.append({"from_name": "kind" if is_choice else "label", "value": plain, **own})
            if is_choice:
                row["kind"] = value["choices"][0] if len(value["choices"]) == 1 else value
            else:
                results[-1] |= size
                row.setdefault("label", []).append(plain | size)
        done = [] if values is None else [{"result": results, "updated_at": row["updated_at"]}]
        full.append({"id": number, "data": {"image": address}, "annotations": done})
        flat.append(row)
    if form in ("json", "min"):
        return {"project.json": full if form == "json" else flat}
    out = io.StringIO()
    writer = csv.DictWriter(
        out, sorted({key for row in flat for key in row}), delimiter="," if form == "csv" else "\t"
    )
    writer.writeheader()
    for row in flat:
        writer.writerow(
            {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()}
        )
    return {f"project.{form}": out.getvalue()}


def _one(root, task, *values, form="json"):
    write(root, {"a.png": None} | _export(form, [("/data/upload/1/ab12cd34-a.png", values)]))
    return Read(task, root)


@pytest.mark.parametrize("form", FORMS)
def test_only_annotated_tasks_are_read_each_by_its_latest_annotation(tmp_path, caplog, form):
    tasks = [
        ("/data/upload/1/ab12cd34-a.png", [CAT | {"x": 0}]),
        ("/data/upload/1/ab12cd34-a.png", [CAT]),
        ("http://host:8080/data/local-files/?d=b%20c.png", []),
        ("https://bucket/d.png?signature=1", [CAT]),
        ("/data/upload/1/12345678-e_1.png", [CAT]),
        ("/data/upload/1/ab12cd35-todo.png", None),
    ]
    photos = dict.fromkeys(f"images/{name}.png" for name in ("a", "b c", "d", "e (1)", "todo"))
    write(tmp_path, photos | _export(form, tasks))
    cat = [("cat", BOX)]
    expected = dict(zip(photos, [cat, [], cat, cat], strict=False))
    assert Read("detection", tmp_path).train == expected
    assert "1 task(s) with no annotation, and 1 older" in warned(caplog)
    assert which_task.choose([str(tmp_path)], None, {}).task == "detection"


def test_a_skipped_task_and_a_prediction_are_no_labels_and_ground_truth_wins(tmp_path):
    (task,) = _export("json", [("a.png", [CAT])])["project.json"]
    done = task["annotations"][0]
    task["annotations"] = [done | {"ground_truth": True}, {"result": [], "updated_at": "2030"}]
    skipped = {"data": {"image": "b.png"}, "annotations": [{"result": [], "was_cancelled": True}]}
    predicted = {"data": {"image": "c.png"}, "annotations": [], "predictions": [done]}
    write(write(tmp_path, "a.png b.png c.png"), {"p.json": [task, skipped, predicted]})
    assert Read("detection", tmp_path).train == {"a.png": [("cat", BOX)]}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([CAT | {"x": 50, "rotation": 90}], ("cat", [4, 6, 16, 22])),
        (
            [{"x": 50, "y": 50, "radiusX": 25, "radiusY": 25, "ellipselabels": ["cat"]}],
            ("cat", BOX),
        ),
        ([RECTANGLE, RECTANGLE | {"labels": ["cat"]}], ("cat", BOX)),
        ([RECTANGLE, RECTANGLE | {"choices": ["cat"]}], ("cat", BOX)),
        ([CAT, RECTANGLE | {"choices": ["blurred"]}], ("cat", BOX)),
        ([RECTANGLE], ("object", BOX)),
    ],
)
@pytest.mark.parametrize("form", ["json", "csv"])
def test_each_region_is_one_object(tmp_path, values, expected, form):
    assert _one(tmp_path, "detection", *values, form=form).train["a.png"] == [expected]


@pytest.mark.parametrize("form", FORMS)
def test_polygons_are_outlines_however_long(tmp_path, form):
    top = [[x, 25] for x in np.linspace(25, 75, 6000)]
    value = {"points": [*top, [75, 75], [25, 75]], "polygonlabels": ["cat"]}
    ((name, box, mask),) = _one(tmp_path, "instance_segmentation", value, form=form).train["a.png"]
    assert (name, box, mask.sum()) == ("cat", BOX, 16 * 12)
    assert (Read("segmentation", tmp_path).train["a.png"] == "cat").sum() == 16 * 12


def _point(name, x, y, **keys):
    return {"x": x, "y": y, "width": 0.5, "keypointlabels": [name], **keys}


def test_a_keypoint_belongs_to_its_parent_or_to_the_only_box_around_it(tmp_path):
    boxes = CAT | {"id": "inner"}, CAT | {"x": 0, "width": 100}
    points = _point("nose", 50, 50, parentID="inner"), _point("tail", 12.5, 50)
    found = _one(tmp_path, "keypoints", *boxes, *points).train["a.png"]
    assert [each[2] for each in found] == [[[16, 12, 2], [0, 0, 0]], [[0, 0, 0], [4, 12, 2]]]
    with pytest.raises(UserError, match="task 0: it is not clear whose keypoint 'nose' is"):
        _one(tmp_path, "keypoints", *boxes, _point("nose", 50, 50))


def test_keypoints_with_no_box_are_one_object(tmp_path):
    read = _one(tmp_path, "keypoints", _point("tail", 75, 75), _point("nose", 25, 25), form="min")
    assert [each[::2] for each in read.train["a.png"]] == [("object", [[8, 6, 2], [24, 18, 2]])]
    assert which_task.choose([str(tmp_path)], None, {}).task == "keypoints"


@pytest.mark.parametrize("form", FORMS)
def test_choices_are_classes(tmp_path, form):
    tasks = [("a.png", [{"choices": ["cat"]}]), ("b.png", [{"choices": ["dog"]}]), ("c.png", None)]
    write(write(tmp_path, "a.png b.png c.png"), _export(form, tasks))
    assert Read("classification", tmp_path).train == {"a.png": "cat", "b.png": "dog"}
    assert which_task.choose([str(tmp_path)], None, {}).task == "classification"
    write(tmp_path, _export(form, [*tasks, ("c.png", [{"choices": ["cat", "dog"]}])]))
    read = Read("classification", tmp_path, "", "task.train_data.is_multilabel=true")
    assert read.train["c.png"] == ["cat", "dog"]


@pytest.mark.parametrize(
    ("task", "form", "values", "message"),
    [
        ("classification", "csv", [CAT], "project.csv has no choices"),
        ("classification", "json", [CAT, {"choices": ["sharp"]}], "one of kind in label_column"),
        ("detection", "json", [{"rle": [0], "brushlabels": ["cat"]}], "Brush labels to COCO"),
        ("detection", "min", [CAT | {"x": "left"}], "task 0: a region's place"),
        ("detection", "json", [CAT, RECTANGLE | {"x": 0}], "task 0: a class has no name"),
        ("instance_segmentation", "json", [CAT], "has only a box"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, task, form, values, message):
    with pytest.raises(UserError, match=message):
        _one(tmp_path, task, *values, form=form)


@pytest.mark.parametrize("prefix", ["ab12cd34-", "12345678-", "ab12cd34__"])
@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_hashed_names_in_other_exports_find_the_original_images(tmp_path, prefix, form):
    labels = {"classes.txt": "cat", f"labels/{prefix}a_1.txt": f"0 {YOLO_BOX}"}
    if form == "coco":
        labels = {"result.json": coco(f"images/1/{prefix}a_1.png")}
    write(tmp_path, {"images/a (1).png": None} | labels)
    assert Read("detection", tmp_path).train == {"images/a (1).png": [("cat", BOX)]}


def test_a_date_is_no_hash_and_two_uploads_of_one_name_are_refused(tmp_path):
    row = f"0 {YOLO_BOX}"
    write(tmp_path, {"a.png": None, "20240131-a.png": None, "20240131-a.txt": row})
    assert Read("detection", tmp_path).train["a.png"] == []
    write(tmp_path, {"ab12cd34-a.txt": row, "ab12cd35-a.txt": row})
    with pytest.raises(UserError, match="could label"):
        Read("detection", tmp_path)


def test_a_damaged_export_is_reported_and_never_passed_over(tmp_path):
    (content,) = _export("min", [("x/a.png", [CAT])]).values()
    write(write(tmp_path, "x/a.png y/b.png"), {"p.json": f"// labels\n{json.dumps(content)}"})
    with pytest.raises(UserError, match=r"p.json:1: .* Mend the JSON"):
        which_task.choose([str(tmp_path)], None, {})


@pytest.mark.parametrize("key", ["x", "y", "width", "height"])
def test_a_rectangle_that_lacks_a_number_is_refused(tmp_path, key):
    with pytest.raises(UserError, match=f"a region has no {key}"):
        _one(tmp_path, "detection", {k: v for k, v in CAT.items() if k != key})
