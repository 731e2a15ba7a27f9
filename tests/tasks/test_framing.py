"""What a detector is shown: its input's size, the crops, and how often each class."""

import numpy as np
import pytest
from PIL import Image

from hedgerow import resolve, task_factory
from tests import toy


def _task(folder, size, labels, *keys):
    """`labels` has each image's class and its box's side. The box lies near a corner."""
    (folder / "labels").mkdir()
    (folder / "classes.txt").write_text("common\nrare\n")
    for number, (label, side) in enumerate(labels):
        toy.save(folder / "images" / f"{number}.jpg", Image.new("RGB", size, (number,) * 3))
        box = np.divide([side / 2 + 8] * 2 + [side] * 2, size * 2)
        (folder / "labels" / f"{number}.txt").write_text(" ".join(map(str, [label, *box])))
    keys = "task.model.input_size=null,task.validation_fraction=0", *keys
    return task_factory.get_task(resolve(toy.config("mobile_detection", folder, *keys)).task)


@pytest.mark.parametrize(
    ("side", "canvas", "window"), [(20, (640, 512), (384, 384)), (200, (320, 256), (320, 256))]
)
def test_small_objects_get_a_larger_input(side, canvas, window, tmp_path):
    task = _task(tmp_path, (1280, 1024), [(0, side), (1, side)] * 4)
    assert (task.canvas, task.training_window(task.canvas)) == (canvas, window)


@pytest.mark.parametrize(("share", "rare"), [(0, 0.05), (0.6, 0.4 * 0.05 + 0.6 / 2)])
def test_crops_show_objects_and_a_rare_class_more_often(share, rare, tmp_path):
    parser = f"task.train_data.parser={{rare_class_share: {share}, mosaic: 0, crop_size: [64, 64]}}"
    task = _task(tmp_path, (640, 512), [(0, 20)] * 19 + [(1, 20)], parser)
    feed, head = task.training_feed(task.config.train_data), task.head_for((64, 64))
    shown = [head.taught(e)[1].tolist() for step in range(25) for e in feed.rows(step, range(8))]
    # A window at random would hold the object once in a hundred times.
    assert 0.7 < np.mean([*map(len, shown)]) < 1
    assert shown.count([1]) / sum(map(len, shown)) == pytest.approx(rare, abs=0.08)
