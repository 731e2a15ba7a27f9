import json
import subprocess
import sys

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import hedgerow
from hedgerow import UserError, exp_factory, loader, task_factory
from hedgerow.configs import open_keys
from hedgerow.models import matching, pretrained, published
from hedgerow.runs.directory import RunDirectory
from tests.models import seeded_weights

V4, TF_V3 = "mobilenetv4_conv_small", "tf_mobilenetv3_small_100"
FIRST, SECOND = "a" * 40, "b" * 40


def _config(source, *overrides, experiment="classification"):
    return loader.load(experiment, [], [f"task.init_checkpoint={source}", *overrides])


def _settled(*arguments, **keys):
    task = _config(*arguments, **keys).task
    pretrained.settle(task)
    return task.model


def _logits(source, *overrides):
    sized = "task.model={num_classes: 8, input_size: [64, 64, 3]}"
    task = task_factory.get_task(_config(source, sized, *overrides).task)
    model = task.build_model()
    assert task.initialize(model)
    return model(seeded_weights.PIXELS)[0]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in for the hub's client. It has one model, whose main branch is `hub["main"]`."""
    branches = {"main": FIRST}

    def download(name, file, revision):
        commit = revision if revision in (FIRST, SECOND) else branches[revision or "main"]
        if not (tmp_path / commit).exists():
            seeded_weights.save(TF_V3, tmp_path / commit)
        return str(tmp_path / commit / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return branches


def _unplug(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("fetched"))


@pytest.mark.parametrize(
    "name",
    [
        name if name in (V4, TF_V3) else pytest.param(name, marks=pytest.mark.slow)
        for name in seeded_weights.MODELS
    ],
)
def test_a_folder_of_weights_alone_gives_timms_outputs(name, tmp_path):
    expected = seeded_weights.save(name, tmp_path)
    np.testing.assert_allclose(_logits(tmp_path), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        pytest.param(
            "mobilenetv2_100", "{model_id: MobileNetV2, layout: torch}", marks=pytest.mark.slow
        ),
        pytest.param(
            "mobilenetv3_large_100",
            "{model_id: MobileNetV3Large, layout: torch}",
            marks=pytest.mark.slow,
        ),
        (TF_V3, "{model_id: MobileNetV3Small}"),
    ],
)
def test_gardens_mobilenets_give_timms_outputs(name, keys, tmp_path):
    expected = seeded_weights.save(name, tmp_path)
    logits = _logits(tmp_path, f"task.model.backbone.mobilenet={keys}")
    np.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.parametrize("name", seeded_weights.MODELS)
def test_a_file_with_no_config_is_told_by_its_shapes_and_name(name, tmp_path):
    seeded_weights.save(name, tmp_path)
    (tmp_path / "config.json").unlink()
    model = _settled((tmp_path / "model.safetensors").rename(tmp_path / f"{name}.safetensors"))
    assert model.backbone.as_dict() == {"type": "timm", "timm": {"model_id": name}}
    theirs = json.loads(seeded_weights.RECORD.read_text())[name]["pixels"]["mean"]
    assert model.pixel_mean == (127.5 if theirs == [0.5] * 3 else None)


def test_shapes_that_two_networks_share_need_a_name(tmp_path, caplog):
    seeded_weights.save(TF_V3, tmp_path)
    (tmp_path / "config.json").unlink()
    assert _settled(tmp_path, f"task.model.backbone.timm.model_id={TF_V3}").pixel_mean == 127.5
    assert not caplog.text
    with pytest.raises(UserError, match=f"fit both .* and a {TF_V3}"):
        _settled(tmp_path)


@pytest.mark.parametrize(
    "experiment", ["fashion_mnist_dp", "segmentation", "detection", "mobile_detection"]
)
def test_weights_choose_the_keys_of_any_starter(experiment, hub):
    model = _settled("hf://someone/tuned", experiment=experiment)
    assert list(open_keys.values(model).values())[:4] == [
        {"type": "timm", "timm": {"model_id": TF_V3}},
        *(0.001, 127.5, 127.5),
    ]


def test_each_channels_statistics_come_from_the_config_unless_stated(tmp_path):
    config = {"architecture": V4, "pretrained_cfg": {"mean": [0, 0.2, 0.4], "std": [1, 1, 1]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").touch()
    model = _settled(tmp_path)
    assert (model.pixel_mean, model.pixel_deviation) == ([0, 51, 102], 255)
    assert _settled(tmp_path, "task.model.pixel_mean=7").pixel_mean == 7


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        (V4, "resnet.model_id=18", f"for a {V4}, but task.model.backbone is resnet 18"),
        (V4, "mobilenet.model_id=MobileNetV4ConvSmall", "backbone is mobilenet MobileNetV4"),
        (TF_V3, "timm.model_id=mobilenetv3_small_100", f"for a {TF_V3}, but"),
        ("resnet50", "resnet.model_id=34", "for a resnet50, but"),
        ("convnext_atto", None, "fits no backbone: its architecture is convnext_atto"),
        ("resnetblur18", "resnet.model_id=18", "fits no backbone"),
    ],
)
def test_weights_that_do_not_fit_are_refused_before_a_download(name, keys, message, monkeypatch):
    _unplug(monkeypatch)
    with pytest.raises(UserError, match=message):
        _settled(f"hf://timm/{name}.in1k", *([f"task.model.backbone.{keys}"] if keys else []))


def test_a_backbone_that_a_program_assigns_is_the_users():
    config = exp_factory.get_exp_config("classification")
    config.task.init_checkpoint = f"hf://timm/{V4}.in1k"
    config.task.model.backbone.resnet.model_id = 34
    with pytest.raises(UserError, match="is resnet 34"):
        matching.preview(config.task)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": b"{}", "pytorch_model.bin": b""}, "has no model.safetensors"),
        ({"config.json": b"{", "model.safetensors": b""}, "config.json is not a readable config"),
        ({"model.safetensors": b"version https"}, "is not a readable safetensors file"),
        ({"model.safetensors": safetensors.numpy.save({"a": np.ones(1)})}, "fits no backbone"),
        ({"x.safetensors": safetensors.numpy.save({"a.weight": np.ones(1, "i1")})}, "as I8"),
    ],
)
def test_a_bad_copy_is_refused(files, message, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        _settled(tmp_path)


@pytest.mark.parametrize("kind", [ml_dtypes.bfloat16, np.float16])
def test_weights_of_16_bits_load(kind, tmp_path):
    values = np.float32([[1.5, -0.25], [3, 96]])
    safetensors.numpy.save_file({"a.weight": values.astype(kind)}, tmp_path / "model.safetensors")
    np.testing.assert_array_equal(published.tensors(str(tmp_path))["a.weight"], values, strict=True)


def test_a_dry_run_shows_the_backbone_with_no_tensorflow_and_no_hub():
    flags = f"--params_override=task.init_checkpoint=hf://timm/{TF_V3}.in1k"
    command = ["-X", "importtime", "-m", "hedgerow", "train", "--experiment=detection", "--dry_run"]
    done = subprocess.run([sys.executable, *command, flags], capture_output=True, text=True)
    assert f"model_id: {TF_V3}" in done.stdout
    assert "pixel_mean: 127.5" in done.stdout
    assert " tensorflow\n" not in done.stderr
    assert "huggingface_hub" not in done.stderr


def test_a_run_keeps_its_revision_and_needs_the_hub_no_more(hub, monkeypatch, toy_data, tmp_path):
    keys = (
        f"task.train_data.input_path={toy_data['classification']},trainer.train_steps=0",
        "task.model.input_size=[32,32,3],runtime.mixed_precision_dtype=null",
    )
    run = RunDirectory(tmp_path / "run")
    first = hedgerow.run_experiment(_config("hf://someone/tuned", *keys), run.path, "train")
    stored = run.config().task
    assert stored.init_checkpoint == f"hf://someone/tuned@{FIRST}"
    assert (stored.model.backbone.timm.model_id, stored.model.pixel_mean) == (TF_V3, 127.5)

    hub["main"] = SECOND
    with pytest.raises(UserError, match=r"other settings: task\.init_checkpoint"):
        hedgerow.run_experiment(_config("hf://someone/tuned@main", *keys), run.path, "train")

    _unplug(monkeypatch)
    again = hedgerow.run_experiment(_config("hf://someone/tuned", *keys), run.path, "train")
    assert again["weights_sha256"] == first["weights_sha256"]
    assert hedgerow.resolve(run.config()).task.model == stored.model
    assert open_keys.values(_settled(run.path)) == open_keys.values(stored.model)


def test_a_run_that_began_with_no_revision_goes_on_as_it_began(monkeypatch, tmp_path):
    _unplug(monkeypatch)
    keys = "task.model.backbone.mobilenet.model_id=MobileNetV3Small"
    config, run = _config(f"hf://timm/{TF_V3}.in1k", keys), RunDirectory(tmp_path)
    run.record(config, "")
    monkeypatch.setattr(type(run.checkpoints), "steps", lambda _: [1])
    resumed = pretrained.for_run(config, run, "train")
    pretrained.settle(resumed.task)
    assert resumed == run.stored_config()
