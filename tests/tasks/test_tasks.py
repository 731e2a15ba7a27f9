"""What each task learns, and how a starter suits itself to the data."""

import json

import numpy as np
import pytest

import hedgerow
from hedgerow import exp_factory
from tests import toy


@pytest.mark.parametrize(
    ("task", "metric", "least"),
    [
        ("classification", "accuracy", 1.0),
        ("segmentation", "mean_iou", 0.85),
        ("detection", "AP50", 0.9),
    ],
)
def test_each_task_learns_a_few_images(task, metric, least, trained):
    validation = json.loads((trained(task) / "results.json").read_text())["validation"]
    assert validation[metric] >= least
    assert validation["examples"] == 13


@pytest.mark.parametrize(
    ("side", "size", "mirrors"), [(28, 96, False), (150, 192, True), (900, 224, True)]
)
def test_the_classification_starter_suits_itself_to_the_images(side, size, mirrors, tmp_path):
    for name in "ab":
        toy.save(tmp_path / name / "1.png", np.zeros((side, side), np.uint8))
    config = exp_factory.get_exp_config("classification")
    config.task.train_data.input_path = tmp_path
    task = hedgerow.resolve(config).task
    assert (task.model.input_size[0], task.train_data.aug_rand_hflip) == (size, mirrors)
    assert config.task.model.input_size is None
