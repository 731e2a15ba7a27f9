"""Each task through the documented Python calls, on toy tfrecords."""

import json
from types import SimpleNamespace

import numpy as np
import orbit
import pytest
import tensorflow as tf
import tf_keras
from official.vision.data import fake_feature_generator
from official.vision.dataloaders import tfexample_utils as gardens_utils

import hedgerow
from hedgerow import exp_factory, optimization, task_factory
from hedgerow.data import tfexample_utils
from tests import toy

EXAMPLES = {
    "classification": lambda utils: utils.create_classification_example(40, 56),
    "segmentation": lambda utils: utils.create_segmentation_test_example(40, 56, 3),
    "detection": lambda utils: utils.create_detection_test_example(40, 56, 3, 4),
}


def _records(path, task, utils=tfexample_utils):
    examples = [EXAMPLES[task](utils) for _ in range(20)]
    tfexample_utils.dump_to_tfrecord(path / "toy.tfrecord", examples)
    return str(path / "toy.tfrecord")


def _take_steps(config):
    task = task_factory.get_task(config.task)
    model, metrics = task.build_model(), task.build_metrics(training=True)
    data = orbit.utils.make_distributed_dataset(
        tf.distribute.get_strategy(), task.build_inputs, config.task.train_data
    )
    factory = optimization.OptimizerFactory(config.trainer.optimizer_config)
    optimizer = factory.build_optimizer(factory.build_learning_rate())
    for _ in range(2):
        before = model.get_weights()[0]
        logs = task.train_step(next(iter(data)), model, optimizer, metrics=metrics)
    assert np.isfinite(logs["loss"])
    assert not np.array_equal(before, model.get_weights()[0])
    assert all(isinstance(metric, tf_keras.metrics.Metric) for metric in metrics)
    assert np.isfinite(task.validation_step(next(iter(data)), model, metrics=metrics)["loss"])


@pytest.mark.parametrize("name", ["resnet_imagenet", "mobilenet_imagenet"])
def test_gardens_experiments_step_without_resolving(name, tmp_path):
    config = exp_factory.get_exp_config(name)
    config.task.train_data.input_path = _records(tmp_path, "classification")
    config.task.train_data.global_batch_size = 2
    config.task.model.input_size = [64, 64, 3]
    _take_steps(config)


@pytest.mark.parametrize("utils", [tfexample_utils, gardens_utils], ids=["ours", "gardens"])
@pytest.mark.parametrize("task", toy.TASKS)
def test_starters_step_once_resolved(task, utils, tmp_path, monkeypatch):
    # Garden's helpers call `reshape` with a keyword that NumPy 2.4 dropped.
    numpy = SimpleNamespace(**vars(np) | {"reshape": lambda a, newshape: a.reshape(newshape)})
    monkeypatch.setattr(fake_feature_generator, "np", numpy)
    # Their instance masks, which detection does not read, no longer encode with today's Pillow.
    builder = gardens_utils.tf_example_builder.TfExampleBuilder
    monkeypatch.setattr(builder, "add_instance_mask_matrices_feature", lambda self, _: self)
    config = toy.config(task, _records(tmp_path, task, utils), "task.model.num_classes=3")
    _take_steps(hedgerow.resolve(config))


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
