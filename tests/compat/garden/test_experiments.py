"""Every experiment through the documented Python calls, on toy tfrecords."""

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
from hedgerow.configs.exp_factory import experiments
from hedgerow.data import tfexample_utils

EXAMPLES = {
    "classification": lambda u: u.create_classification_example(40, 56),
    "segmentation": lambda u: u.create_segmentation_test_example(40, 56, 3),
    "detection": lambda u: u.create_detection_test_example(40, 56, 3, 4),
}
NEED_MORE_THAN_BOXES = "instance_segmentation", "keypoints"
BUILT_IN = [
    name
    for name, each in experiments().items()
    if "tests" not in each.factory.__module__ and name not in NEED_MORE_THAN_BOXES
]
STARTERS = (
    *("digits", "fashion_mnist", "fashion_mnist_dp", "classification", "segmentation", "detection"),
    *("mobile_classification", "mobile_segmentation", "mobile_detection"),
)
QUICK = (
    *("digits", "fashion_mnist_dp", "detection", "mobilenet_imagenet_pruning"),
    "deeplabv3plus_mobilenet_edgetpuv2_xs_ade20k_32",
)


@pytest.fixture(autouse=True)
def gardens_helpers_work(monkeypatch):
    # They call `reshape` with a keyword that NumPy 2.4 dropped.
    numpy = SimpleNamespace(**vars(np) | {"reshape": lambda a, newshape: a.reshape(newshape)})
    monkeypatch.setattr(fake_feature_generator, "np", numpy)
    # Their instance masks, which detection does not read, no longer encode with today's Pillow.
    builder = gardens_utils.tf_example_builder.TfExampleBuilder
    monkeypatch.setattr(builder, "add_instance_mask_matrices_feature", lambda self, _: self)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in BUILT_IN]
)
def test_it_takes_a_training_and_a_validation_step(name, tmp_path):
    config = exp_factory.get_exp_config(name)
    make = EXAMPLES[config.task.task_kind.name]
    examples = [make(utils) for utils in (tfexample_utils, gardens_utils) for _ in range(10)]
    tfexample_utils.dump_to_tfrecord(tmp_path / "toy.tfrecord", examples)
    config.task.train_data.input_path = str(tmp_path / "toy.tfrecord")
    config.task.train_data.global_batch_size = config.task.validation_data.global_batch_size = 2
    config.task.model.input_size = [128, 128, 3] if "retinanet" in name else [64, 64, 3]
    for technique in config.task.techniques if name.endswith("qat") else ():
        technique.calibration_batches = 1
    if name in STARTERS:
        config.task.init_checkpoint, config.trainer.train_steps = None, 10
        if privacy := config.task.differential_privacy_config:
            privacy.target_epsilon = 0.1
            config.task.validation_data.input_path = str(tmp_path / "public.tfrecord")
            tfexample_utils.dump_to_tfrecord(tmp_path / "public.tfrecord", examples[:2])
        config = hedgerow.resolve(config)

    task = task_factory.get_task(config.task)
    model, metrics = task.build_model(), task.build_metrics(training=True)
    training, validation = (
        orbit.utils.make_distributed_dataset(
            tf.distribute.get_strategy(), task.build_inputs, params
        )
        for params in (config.task.train_data, config.task.validation_data)
    )
    factory = optimization.OptimizerFactory(config.trainer.optimizer_config)
    optimizer = factory.build_optimizer(
        factory.build_learning_rate(), dp_config=config.task.differential_privacy_config
    )
    # A warm-up starts at a rate of zero.
    optimizer.iterations.assign(int(factory.build_learning_rate()(0) == 0))
    before = np.concatenate([np.ravel(weight) for weight in model.trainable_weights])
    batch = next(iter(training))
    assert np.isfinite(task.train_step(batch, model, optimizer, metrics=metrics)["loss"])
    assert (
        before != np.concatenate([np.ravel(weight) for weight in model.trainable_weights])
    ).any()
    assert all(isinstance(metric, tf_keras.metrics.Metric) for metric in metrics)
    for each in (batch, next(iter(validation))):
        assert np.isfinite(task.validation_step(each, model, metrics=metrics)["loss"])
