"""A checkpoint that Model Garden wrote gives its outputs and its loss."""

import json

import numpy as np
import pytest
import tensorflow as tf
from official.vision.ops import preprocess_ops

from hedgerow import UserError, loader, task_factory
from hedgerow.configs import overrides
from tests.compat.garden import gardens

RANDOM = np.random.default_rng(0)
THIN = {"backbone.resnet": {"model_id": 10, "depth_multiplier": 0.25}}
THIN_FPN = {**THIN, "decoder.fpn.num_filters": 16, "head": {"num_filters": 16, "num_convs": 1}}


def _slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def _keys(model, side=64, **more):
    sized = {"num_classes": 5, "input_size": [side, side, 3], **model}
    return overrides.nest({"task": {"model": sized, "init_checkpoint": None, **more}})


def _saved(name, keys, folder):
    """Garden's task and model, with every weight moved off its start, saved as its trainer does."""
    task = gardens.task(name, keys)
    model = task.build_model()
    if name.startswith("retinanet") and model.decoder is None:
        # With no decoder, a RetinaNet's head has no weights until its first call.
        model(tf.zeros([1, *task.task_config.model.input_size]), training=False)
    for weight in model.weights:
        noise = RANDOM.uniform(-0.02, 0.02, weight.shape)
        weight.assign(weight * RANDOM.uniform(0.8, 1.2, weight.shape) + noise)
    checkpoint = tf.train.Checkpoint(model=model, **model.checkpoint_items)
    tf.train.CheckpointManager(checkpoint, folder, 1).save(7)
    return task, model


def _ours(name, keys, folder, *more):
    config = loader.load(name, [], [json.dumps(keys), f"task.init_checkpoint={folder}", *more])
    task = task_factory.get_task(config.task)
    return task, task.build_model()


def _compared(name, keys, folder):
    """Both tasks, our model, some pixels, and Garden's outputs and L2 losses for them."""
    theirs, their_model = _saved(name, keys, folder)
    task, model = _ours(name, keys, folder, "task.init_checkpoint_modules=all")
    assert task.initialize(model)
    pixels = tf.constant(RANDOM.integers(256, size=(2, *model.input_shape[1:]), dtype=np.uint8))
    normalized = preprocess_ops.normalize_image(pixels)
    return theirs, task, model, pixels, their_model(normalized, training=False), their_model.losses


def _assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-5 * max(1, np.abs(theirs).max()), rtol=0)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("resnet_rs_imagenet", THIN),
        _slow("revnet_imagenet", {"backbone.revnet.model_id": 38}),
        _slow(
            "deit_imagenet_pretrain",
            {"backbone.vit": {"model_name": "vit-ti16", "layer_scale_init_value": 0.5}},
        ),
        _slow(
            "vit_imagenet_finetune",
            {
                "backbone.vit": {
                    "model_name": "vit-ti16",
                    "pooler": "gap",
                    "pos_embed_shape": [3, 3],
                }
            },
        ),
        _slow("mobilenet_imagenet", {"backbone.mobilenet.model_id": "MobileNetMultiAVG"}),
        _slow("resnet_imagenet", {"backbone.type": "efficientnet"}),
    ],
)
def test_a_classifier(name, model, tmp_path):
    theirs, task, model, pixels, logits, l2 = _compared(name, _keys(model), tmp_path)
    _assert_close(model(pixels), logits)
    labels = tf.constant([1, 4])
    loss = task.validation_step({"image": pixels, "label": labels}, model)["loss"]
    _assert_close(loss, theirs.build_losses(tf.one_hot(labels, 5), logits, l2))


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("mnv2_deeplabv3plus_cityscapes", {"decoder.aspp.pool_kernel_size": [32, 32]}),
        _slow(
            "seg_deeplabv3plus_pascal",
            {"backbone.dilated_resnet.model_id": 50, "decoder.aspp.spp_layer_version": "v2"},
        ),
        _slow("seg_resnetfpn_pascal", {**THIN_FPN, "head.upsample_factor": 2}),
    ],
)
def test_a_segmenter(name, model, tmp_path):
    # Garden also decays layers that feed nothing, such as a MobileNet's top and an FPN's other
    # levels, which a flat model has dropped.
    decay = 1e-4 if name == "seg_deeplabv3plus_pascal" else 0.0
    keys = _keys(model, losses={"label_smoothing": 0.1, "loss_weight": 2, "l2_weight_decay": decay})
    theirs, task, model, pixels, outputs, l2 = _compared(name, keys, tmp_path)
    _assert_close(model(pixels), outputs["logits"])
    mask = RANDOM.integers(-1, 5, (2, 64, 64), np.int32)
    batch = {"image": pixels, "mask": tf.constant(mask), "weight": tf.ones(2)}
    labels = {"masks": tf.constant(mask[..., None] % 256, tf.float32)}
    _assert_close(
        task.validation_step(batch, model)["loss"], theirs.build_losses(labels, outputs, l2)
    )


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("retinanet_resnetfpn_coco", THIN_FPN),
        _slow(
            "retinanet_resnetfpn_coco",
            {**THIN, "decoder": {"type": "nasfpn", "nasfpn.num_repeats": 1}},
        ),
        _slow("retinanet_mobile_coco", {"backbone.spinenet_mobile.model_id": "49XS"}),
        _slow("retinanet_spinenet_coco", {"backbone.spinenet.model_id": "49S"}),
        _slow(
            "retinanet_mobile_coco",
            {"backbone.type": "mobiledet", "decoder.type": "fpn", "head.share_level_convs": False},
        ),
    ],
)
def test_a_detector(name, model, tmp_path):
    theirs, task, model, pixels, outputs, l2 = _compared(name, _keys(model, 128), tmp_path)
    for ours, name in (("scores", "cls_outputs"), ("boxes", "box_outputs")):
        tf.nest.map_structure(_assert_close, model(pixels)[ours], dict(outputs[name]))
    classes = RANDOM.choice(
        np.arange(-2, 5, dtype=np.int32), (2, len(task.raw_anchors())), p=[0.1, 0.89, *[0.002] * 5]
    )
    offsets = RANDOM.normal(size=(*classes.shape, 4)).astype("f")
    batch = {"image": pixels, "anchor_classes": tf.constant(classes), "anchor_offsets": offsets}
    labels = {
        "cls_targets": {"3": tf.constant(classes)},
        "box_targets": {"3": tf.constant(offsets)},
        "cls_weights": tf.constant(classes != -2, tf.float32),
        "box_weights": tf.constant(classes >= 0, tf.float32),
    }
    _assert_close(
        task.validation_step(batch, model)["loss"], theirs.build_losses(outputs, labels, l2)[0]
    )


def test_a_backbone_loads_into_another_task_and_another_architecture_is_named(tmp_path):
    source = _saved("resnet_imagenet", _keys(THIN), tmp_path)[1].backbone
    (tmp_path / "params.yaml").write_text("task: !!python/tuple [1]")
    task, model = _ours("retinanet_resnetfpn_coco", _keys(THIN_FPN), tmp_path / "ckpt-7")
    assert not task.initialize(model)
    np.testing.assert_array_equal(model.get_layer("backbone/conv1").kernel, source.weights[0])
    for change, message in [
        ("depth_multiplier=0.5", r"conv1/kernel is \(7, 7, 3, 32\) here and \(7, 7, 3, 16\) there"),
        ("layout=torch", "set layout to garden"),
    ]:
        task, model = _ours(
            "resnet_imagenet", _keys(THIN), tmp_path, f"task.model.backbone.resnet.{change}"
        )
        with pytest.raises(UserError, match=message):
            task.initialize(model)


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        (
            {"train_data.is_multilabel": True, "losses.label_smoothing": 0.2},
            np.eye(5, dtype="f")[:2] + np.eye(5, dtype="f")[3:],
        ),
        ({"losses.use_binary_cross_entropy": True}, np.array([1, 4])),
        ({"losses": {"one_hot": False, "label_smoothing": 0.2}}, np.array([1, 4])),
    ],
)
def test_each_kind_of_classification_loss(keys, labels):
    keys, logits = _keys({}, **keys), tf.constant(RANDOM.normal(size=(2, 5)), tf.float32)
    task = task_factory.get_task(loader.load("resnet_imagenet", [], [json.dumps(keys)]).task)
    (loss,) = task.build_losses({"label": tf.constant(labels)}, logits).values()
    labels = (
        tf.one_hot(labels, 5) if "use_binary_cross_entropy" in keys["task"]["losses"] else labels
    )
    _assert_close(
        np.mean(loss.values), gardens.task("resnet_imagenet", keys).build_losses(labels, logits)
    )
