"""Heads that are fitted on a frozen backbone, with a tiny DINOv2 as that backbone."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import hedgerow
from hedgerow import loader
from hedgerow.configs.classification import ClassificationModel
from hedgerow.export.outlier_head import Levels
from hedgerow.features import linear_probe
from hedgerow.features.linear_probe import LinearProbe
from hedgerow.graph import folding
from hedgerow.models import networks
from hedgerow.models.style import Style
from hedgerow.runs import checkpoints
from tests import toy
from tests.models import seeded_dinov2, seeded_weights


def _config(task, data, weights, *more):
    keys = f"task.train_data.input_path={data},task.init_checkpoint={weights}"
    keys += ",task.model.input_size=[64,64,3],runtime.mixed_precision_dtype=float32"
    probe = "task.probe.steps=150" if task == "segmentation" else "task.probe.images=999"
    probe += ",trainer.train_steps=0"
    return loader.load(f"mobile_{task}", params_overrides=[keys, probe, *more])


@pytest.fixture
def tiny(tmp_path):
    return seeded_dinov2.save(tmp_path / "dinov2")


def test_cross_validation_keeps_groups_whole():
    """Random labels, and three near copies of each image: only a leak could beat chance."""
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 3)
    features = (random.normal(size=(100, 400))[groups] + random.normal(0, 0.1, (300, 400))).astype(
        "f"
    )
    truth = np.eye(4, dtype="f")[random.integers(4, size=100)][groups]
    probe = LinearProbe.fit(features, truth, groups, is_multilabel=False)
    assert probe.accuracy < 0.4
    assert ((features @ probe.kernel + probe.bias).argmax(1) == truth.argmax(1)).mean() > 0.95


def test_the_last_layer_is_a_multiple_of_a_ridge_regression(monkeypatch):
    monkeypatch.setattr(linear_probe, "_PENALTIES", (0.3,))
    random = np.random.default_rng(0)
    features, truth = random.normal(3, 2, (60, 90)), np.eye(3)[random.integers(3, size=60)]
    probe = LinearProbe.fit(features, truth, np.arange(60), is_multilabel=False)
    inputs = features / np.sqrt(90 * linear_probe.steady_variance(features))
    theirs = Ridge(0.3).fit(inputs, truth - 0.5).predict(inputs)
    ours = features @ probe.kernel + probe.bias
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=1e-6)


def test_a_head_on_every_block_ships_and_trains_on(toy_data, tmp_path):
    seeded_weights.save("mobilenetv3_small_100", weights := tmp_path / "weights")
    config = _config("classification", toy_data["classification"], weights)
    config.task.model.pool_every_block = True
    probed = hedgerow.run_experiment(config, tmp_path / "probe")
    # The inner channels of the last ten blocks, in the paper's table 2, and the last layer's.
    widths = 72, 88, 96, 240, 240, 120, 144, 288, 576, 576, 1024
    kernel = checkpoints.read_weights(tmp_path / "probe" / "ckpt-0")["head/logits/kernel"]
    assert len(kernel) == sum(widths)
    report = hedgerow.export_model(tmp_path / "probe", tmp_path / "export", format="litert")
    assert report["validation"]["accuracy"] == probed["validation"]["accuracy"] > 0.8

    more = "task.probe=null,trainer.train_steps=2,task.model.norm_activation.norm=frozen_batch"
    more += ",task.freeze_backbone=true"
    config = _config("classification", toy_data["classification"], tmp_path / "probe", more)
    assert hedgerow.run_experiment(config, tmp_path / "tuned")["validation"]["accuracy"] > 0.8


def test_unknown_images_are_told_by_the_same_layers_under_a_head_on_every_block():
    def levels(is_pooled):
        keys = {"input_size": [64, 64, 3], "num_classes": 3, "backbone": {"type": "timm"}}
        config = ClassificationModel.parse(keys | {"pool_every_block": is_pooled})
        model = networks.classifier(config, Style(config.norm_activation))
        return [node.name for node in Levels(folding.fold(model)).nodes]

    assert levels(True) == levels(False) != []


@pytest.mark.parametrize(
    ("key", "cause"),
    [("task.probe.steps=5", "in no steps"), ("task.model.pool_every_block=true", "a timm")],
)
def test_a_key_that_would_do_nothing_is_refused(key, cause, tiny, toy_data, tmp_path):
    with pytest.raises(hedgerow.UserError, match=cause):
        config = _config("classification", toy_data["classification"], tiny, key)
        hedgerow.run_experiment(config, tmp_path / "run")


@pytest.mark.parametrize(
    ("task", "file_format"),
    [
        ("classification", "litert"),
        pytest.param("classification", "onnx", marks=pytest.mark.slow),
        pytest.param("segmentation", "litert", marks=pytest.mark.slow),
        ("segmentation", "onnx"),
    ],
)
def test_a_probe_learns_with_no_step_and_ships_with_8_bit_weights(
    task, file_format, tiny, toy_data, tmp_path
):
    results = hedgerow.run_experiment(_config(task, toy_data[task], tiny), tmp_path / "run")
    flags = {"format": file_format, "precision": "int8_weights", "max_drop": 10}
    report = hedgerow.export_model(tmp_path / "run", tmp_path / "export", **flags)
    assert results["step"] == 0
    assert report["validation"][report["main_metric"]] > 0.6


def test_only_the_last_blocks_are_tuned_and_a_fitted_head_is_kept(tiny, toy_data, tmp_path):
    config = _config("classification", toy_data["classification"], tiny)
    hedgerow.run_experiment(config, tmp_path / "probe", "train")
    config = loader.load(files=[tmp_path / "probe" / "params.yaml"])
    config.task.init_checkpoint = str(tmp_path / "probe")
    config.task.model.backbone.dinov2.tuned_blocks = 1
    config.override({"trainer": {"train_steps": 2, "optimizer_config": {"ema": None}}})
    config.trainer.optimizer_config.override(
        {"learning_rate": {"constant": {"learning_rate": 1e-3}}}
    )
    results = hedgerow.run_experiment(config, tmp_path / "tuned", "train")
    before = checkpoints.read_weights(tmp_path / "probe" / "ckpt-0")
    after = checkpoints.read_weights(tmp_path / "tuned" / "ckpt-2")
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert {"/".join(name.split("/")[:2]) for name in changed} == {"backbone/block2", "head/logits"}
    assert "cross_validated_accuracy" not in results["start"]


def test_a_private_run_refuses_a_probe(toy_data):
    private = "task.differential_privacy_config={noise_multiplier: 1, clipping_norm: 1}"
    with pytest.raises(hedgerow.UserError, match="without privacy"):
        toy.config("classification", toy_data["classification"], private, "task.probe.images=9")
