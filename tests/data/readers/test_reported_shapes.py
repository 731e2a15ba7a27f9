"""Small exports of CVAT, LabelMe, COCO, VOC and YOLO that were once misread."""

import pytest

from hedgerow import UserError
from tests.data.reading import Read

WASHER, SMALL = [20, 12, 60, 52], [70, 10, 90, 30]


def _first(read):
    """The first image's objects: class, box, and any area or points. A crowd has no class."""
    crowd = read.records("train")[0].objects.crowd
    objects = next(iter(read.train.values()))
    return [
        (None if is_crowd else name, box, *(m.sum() if hasattr(m, "sum") else m for m in more))
        for is_crowd, (name, box, *more) in zip(crowd, objects, strict=True)
    ]


def _objects(read):
    return read.names, _first(read)


def _counts(read):
    return len(read.train), len(read.validation), sum(not each for each in read.train.values())


def _labels(read):
    return sorted(read.train.values())


def _on_the_line(read):
    mask = next(iter(read.train.values()))
    return [mask[y, 25] for y in (12, 16, 20, 24, 28)]


def _mirroring(read):
    task = read.config.task
    return task.keypoint_names, task.keypoint_flips, task.train_data.parser.aug_rand_hflip


def _hidden(read):
    return _first(read)[0][2][-1], read.config.task.losses.hidden_point_weight


MASKS = "instance_segmentation"
NUTS = [("nut", [4, 10, 24, 30], 400), ("nut", [40, 10, 60, 30], 400)]
CASES = [
    (
        "cvat-brush-iscrowd/mixed",
        MASKS,
        _first,
        [("washer", WASHER, 1200), ("washer", SMALL, 400)],
    ),
    ("cvat-brush-iscrowd/all", MASKS, _first, [("washer", WASHER, 1200)]),
    ("cvat-brush-iscrowd/all", "detection", _first, [("washer", WASHER)]),
    ("cvat-grouped-pieces", "detection", _first, [("car", [5, 5, 80, 40])]),
    ("cvat-default-subset", "detection", _counts, (24, 12, 0)),
    ("labelme-background-hole", MASKS, _objects, (["washer"], [("washer", WASHER, 1200)])),
    ("labelme-ignore", "detection", _objects, (["washer"], [("washer", WASHER), (None, SMALL)])),
    ("labelme-voc-instances", MASKS, _first, [*NUTS, ("bolt", [70, 30, 90, 60], 600)]),
    ("labelme-pose-points", "keypoints", _first, [("fish", WASHER, [[25, 30, 2], [55, 34, 2]])]),
    ("labelme-flags", "classification", _labels, ["cat"] * 6 + ["dog"] * 6),
    ("labelme-lines", "segmentation", _on_the_line, ["background", *["crack"] * 3, "background"]),
    ("keypoints-numbered-from-1", "keypoints", _mirroring, (["1", "2", "3"], None, False)),
    ("keypoint-always-hidden", "keypoints", _hidden, ([38, 43.9, 1], 1)),
    (
        "yolo-pose-two-classes",
        "keypoints",
        _mirroring,
        (["left_eye", "right_eye", "mouth", "tip", "cap", "unused"], [1, 0, 2, 3, 4, 5], True),
    ),
    ("voc-bg-emptyxml", "detection", _counts, (8, 0, 2)),
]


@pytest.mark.parametrize(("case", "task", "look", "wanted"), CASES, ids=[c[0] for c in CASES])
def test_a_reported_case_is_read_rightly(shared, case, task, look, wanted):
    assert look(Read(task, shared / "reported" / case, "", "task.group_by=none")) == wanted


@pytest.mark.parametrize("task", ["detection", MASKS])
def test_corners_as_bbox_stop_the_run(shared, task):
    with pytest.raises(UserError, match="6 of 6 boxes like this disagree with their outlines"):
        Read(task, shared / "reported" / "coco-corners-as-bbox")
