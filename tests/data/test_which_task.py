import random

import pytest

from hedgerow import UserError
from hedgerow.data import tfexample_utils, which_task
from tests import toy
from tests.data import formats
from tests.data.reading import coco, write


def _tasks(path, **keys):
    given = {f"task.train_data.{key}": value for key, value in keys.items()}
    return [*which_task.fitting([str(path)], given)]


def _write(writer, root):
    splits = ["train"] * 3 + ["validation", "test"]
    objects = [
        [(toy.NAMES[(n + k) % 3], [10 * k, 2, 10 * k + 8, 20]) for k in (0, 1)] for n in range(5)
    ]
    items = [formats.Item(split, f"i{n}", objects[n]) for n, split in enumerate(splits)]
    writer(formats.Writer(root, items, toy.NAMES, random.Random(0)))
    return root


@pytest.mark.parametrize("writer", dict.fromkeys(w for ws in formats.WRITERS.values() for w in ws))
def test_a_format_fits_the_tasks_that_read_it(writer, tmp_path, caplog):
    found = set(_tasks(_write(writer, tmp_path)))
    wanted = {task for task, writers in formats.WRITERS.items() if writer in writers}
    if writer is formats.voc_objects:
        assert found == {"segmentation"}
    elif wanted <= set(toy.DETAILED):
        assert found >= wanted | {"detection"}
    else:
        assert found == wanted
    assert not caplog.records


def test_outlines_leave_the_choice_to_the_user(tmp_path):
    with pytest.raises(UserError, match="--task=detection or --task=segmentation or --task=inst"):
        which_task.only(_tasks(_write(formats.coco, tmp_path)), tmp_path)


def test_damaged_boxes_are_not_read_as_class_folders(tmp_path):
    for name in "ab":
        toy.save(tmp_path / name / f"{name}.png", toy.scene(0)[0])
    (tmp_path / "instances.json").write_text('{"images": [{"file_name": "a.png", "annotations"')
    with pytest.raises(UserError, match=r"instances\.json"):
        _tasks(tmp_path)


def test_tfrecords_go_by_their_features(tmp_path):
    example = tfexample_utils.create_classification_example(8, 8)
    tfexample_utils.dump_to_tfrecord(tmp_path / "a.tfrecord", [example])
    assert _tasks(tmp_path / "a.tfrecord") == ["classification"]


def test_a_file_with_no_objects_is_refused_as_such(tmp_path):
    write(tmp_path, {"a.png": None, "coco.json": coco("a.png") | {"annotations": []}})
    with pytest.raises(UserError, match="lists images, and no object in any of them"):
        _tasks(tmp_path / "coco.json")


def test_images_alone_are_refused(tmp_path):
    toy.save(tmp_path / "a.png", toy.scene(0)[0])
    with pytest.raises(UserError, match="holds no labels"):
        _tasks(tmp_path)


@pytest.mark.parametrize(
    ("folder", "task"),
    [
        *(("flowers", "classification"), ("camvid", "segmentation"), ("bccd", "detection")),
        *(("nuclei", "instance_segmentation"), ("glue-tubes", "keypoints")),
    ],
)
def test_the_richest_labels_are_the_ones_meant(folder, task, shared):
    assert which_task.meant(which_task.fitting([str(shared / folder)], {})) == [task]


def test_outlines_of_single_objects_may_be_meant_either_way(tmp_path):
    write(tmp_path, {"a.png": None, "a.json": coco("a.png", segmentation=[[8, 6, 24, 6, 8, 18]])})
    assert len(which_task.meant(which_task.fitting([str(tmp_path)], {}))) > 1
