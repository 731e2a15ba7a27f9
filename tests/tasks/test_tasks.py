"""What each task learns, and how a starter suits itself to the data."""

import json

import pytest


@pytest.mark.parametrize(
    ("task", "metric", "least"),
    [
        ("mobile_classification", "accuracy", 1.0),
        ("mobile_segmentation", "mean_iou", 0.85),
        ("mobile_detection", "AP50", 0.8),
        ("instance_segmentation", "AP50", 0.8),
        ("keypoints", "AP50", 0.7),
        pytest.param("classification", "accuracy", 1.0, marks=pytest.mark.slow),
        pytest.param("segmentation", "mean_iou", 0.85, marks=pytest.mark.slow),
        pytest.param("detection", "AP50", 0.9, marks=pytest.mark.slow),
    ],
)
def test_each_task_learns_a_few_images(task, metric, least, trained):
    validation = json.loads((trained(task) / "results.json").read_text())["validation"]
    assert validation[metric] >= least
    assert validation["examples"] == 13
