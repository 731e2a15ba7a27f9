"""Model Garden's ways to give and to augment data."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from official.vision.ops import augment as gardens_augment
from PIL import Image
from sklearn.metrics import average_precision_score

from hedgerow import UserError, loader, run_experiment
from hedgerow.configs.classification import AutoAugment, RandomErasing
from hedgerow.data import tfexample_utils
from hedgerow.evaluation import predictors
from hedgerow.feed import augment
from hedgerow.optimizers.factory import OptimizerFactory
from hedgerow.tasks import resolving
from tests import toy

PIXELS = toy.scene(0)[0]


def _prepared(home, name, features, example):
    """Lays out a data set as `tfds build` does, with TensorFlow Datasets' own encoding."""
    folder = home / name / "1.10.0"
    for version in (home / name / "1.9.0", folder):
        version.mkdir(parents=True)
        (version / "dataset_info.json").write_text("{}")
    record = tfds.features.FeaturesDict(features).serialize_example(example)
    for split, count in (("train", 3), ("validation", 2)):
        tfexample_utils.dump_to_tfrecord(
            folder / f"x-{split}.tfrecord-00000-of-00001", [record] * count
        )
    return [
        f"task.{key}_data={{tfds_name: {name}, tfds_split: {key}, tfds_data_dir: {home}}}"
        for key in ("train", "validation")
    ]


def _validation(experiment, keys):
    config, task = resolving.resolve_with_task(loader.load(experiment, [], keys))
    assert task.count_training_examples() == 3
    return task, config.task.validation_data


def test_tfds_labels(tmp_path):
    features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(num_classes=9)}
    keys = _prepared(tmp_path, "imagenet2012", features, {"image": PIXELS, "label": 7})
    task, params = _validation("resnet_imagenet", keys)
    assert [(r.label, r.size) for r in task.dataset(params).records] == [(7, (96, 64))] * 2
    for change, message in [
        ("tfds_name=cifar10", "not prepared"),
        ("tfds_split=train[:5%]", "whole"),
    ]:
        with pytest.raises(UserError, match=message):
            _validation("resnet_imagenet", [*keys, f"task.train_data.{change}"])


def test_tfds_boxes(tmp_path):
    objects = tfds.features.Sequence({"bbox": tfds.features.BBoxFeature(), "label": np.int64})
    box = {"bbox": tfds.features.BBox(ymin=0.25, xmin=0.5, ymax=0.5, xmax=1.0), "label": 3}
    features = {"image": tfds.features.Image(), "objects": objects}
    keys = _prepared(tmp_path, "coco/2017", features, {"image": PIXELS, "objects": [box]})
    task, params = _validation("retinanet_resnetfpn_coco", keys)
    found = task.dataset(params).records[0].objects
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[48, 16, 96, 32]], [3])


def test_tfds_cityscapes_and_its_crops(tmp_path):
    # Cityscapes' road is 7 and its sky 23, which are trained as 0 and 10. 4 is not trained on.
    mask = np.repeat(np.array([7, 23, 4], np.uint8), 32)[None, :, None].repeat(64, 0)
    features = {
        "image_left": tfds.features.Image(),
        "segmentation_label": tfds.features.Image(shape=(None, None, 1)),
    }
    example = {"image_left": PIXELS, "segmentation_label": mask}
    keys = _prepared(tmp_path, "cityscapes/semantic_segmentation", features, example)
    sizes = "task={train_data: {output_size: [64, 96], crop_size: [32, 48], global_batch_size: 2}, "
    sizes += "validation_data.output_size: [64, 96]}"
    task, params = _validation("mnv2_deeplabv3_cityscapes", [*keys, sizes])
    assert task.evaluation_feed(params).example(0)["mask"][0, ::32].tolist() == [0, 10, -1]
    assert task.training_feed(task.config.train_data).batch(0)["mask"].shape == (2, 32, 48)


def test_several_labels_are_learned_and_scored(tmp_path):
    scenes = [toy.scene(number) for number in range(12)]
    labels = [[label, 3][: 1 + number % 2] for number, (_, label, _) in enumerate(scenes)]
    examples = []
    for (pixels, _, _), own in zip(scenes, labels, strict=True):
        example = tf.train.Example()
        example.features.feature["image/encoded"].bytes_list.value.append(
            tf.io.encode_png(pixels).numpy()
        )
        example.features.feature["image/class/label"].int64_list.value.extend(own)
        examples.append(example)
    tfexample_utils.dump_to_tfrecord(path := tmp_path / "a.tfrecord", examples)
    keys = f"task.train_data.is_multilabel=true,task.validation_data.input_path={path}"
    figures = run_experiment(toy.config("classification", path, keys, steps=30), tmp_path / "run")[
        "validation"
    ]
    config, predictor = predictors.open_model(tmp_path / "run")
    feed = predictor.task.evaluation_feed(config.task.validation_data)
    scores = predictor.run(np.stack([feed.example(i)["image"] for i in range(12)]))["probabilities"]
    truth = [[number in own for number in range(4)] for own in labels]
    assert figures["meanPR-AUC"] == pytest.approx(average_precision_score(truth, scores))
    assert figures["meanPR-AUC"] > 0.7


def test_autoaugment_changes_images_as_much_as_gardens():
    tf.random.set_seed(0)
    random, image = np.random.default_rng(0), Image.fromarray(PIXELS)
    ours = [np.asarray(augment.by_policy(image, AutoAugment(), random)) for _ in range(1000)]
    distort = gardens_augment.AutoAugment().distort
    theirs = [distort(tf.constant(PIXELS)).numpy() for _ in range(150)]
    ours, theirs = (np.abs(np.array(each, int) - PIXELS).mean() for each in (ours, theirs))
    assert ours == pytest.approx(theirs, rel=0.2)
    three = AutoAugment(augmentation_name="deit3_three_augment", translate_const=20)
    greys = [
        np.ptp(np.asarray(augment.by_policy(image, three, random)), axis=2).max() == 0
        for _ in range(300)
    ]
    assert np.mean(greys) == pytest.approx(1 / 3, abs=0.08)


def test_random_erasing_covers_the_stated_share():
    random, keys = (
        np.random.default_rng(0),
        RandomErasing(probability=0.5, min_area=0.1, max_area=0.2),
    )
    shares = np.array(
        [(augment.erase(PIXELS, keys, random) != PIXELS).any(2).mean() for _ in range(400)]
    )
    assert (shares > 0).mean() == pytest.approx(0.5, abs=0.08)
    assert 0.09 < shares[shares > 0].min() < shares.max() < 0.21


def test_gardens_name_for_batch_norm_keeps_ours_from_decaying():
    keys = "trainer.optimizer_config.optimizer.adamw={weight_decay_rate: 0.5, "
    keys += "exclude_from_weight_decay: [batch_normalization]}"
    config = loader.load("resnet_imagenet", [], [keys]).trainer.optimizer_config
    weights = [
        tf.Variable(1.0, name=f"backbone/{name}") for name in ("norm1/gamma", "conv1/kernel")
    ]
    OptimizerFactory(config).build_optimizer(1.0).apply_gradients(
        (tf.zeros(()), w) for w in weights
    )
    assert [float(weight) for weight in weights] == [1.0, 0.5]
