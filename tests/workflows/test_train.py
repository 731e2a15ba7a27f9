import json
import os
import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf
import yaml

import hedgerow
from hedgerow import UserError, run_experiment
from hedgerow.configs import loading
from hedgerow.core import checkpoints, processor, runtime
from hedgerow.core.interruption import Interrupted
from hedgerow.core.run_directory import RunDirectory
from hedgerow.errors import RunError
from tests import toy

STATEFUL = (
    "trainer={steps_per_loop: 1, summary_interval: 4, validation_interval: 2, early_stopping: "
    "{patience: 9}, optimizer_config: {ema: {}, learning_rate: {plateau: "
    "{initial_learning_rate: 0.01, patience: 1, min_delta: 1.0, factor: 0.5}}}}"
)


@pytest.fixture
def config(toy_data):
    return lambda *keys, **more: toy.config(
        "classification", toy_data["classification"], *keys, **more
    )


@pytest.fixture
def finished(trained, tmp_path):
    """A copy of a finished run."""
    return shutil.copytree(trained("classification"), tmp_path / "run")


def _history(run):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in line.items() if k != "examples_per_second"} for line in lines]


def _signal_at(step):
    calls = iter(range(1, 1000))
    return lambda _: next(calls) == step and os.kill(os.getpid(), signal.SIGTERM)


@pytest.mark.parametrize("task", toy.TASKS)
def test_a_resumed_run_ends_bit_identical(task, toy_data, tmp_path):
    config = toy.config(task, toy_data[task], STATEFUL, steps=10)
    unbroken = run_experiment(config, tmp_path / "a")
    with pytest.raises(Interrupted, match="Stopped at step 7 and saved"):
        run_experiment(config, tmp_path / "b", train_actions=[_signal_at(7)])
    resumed = run_experiment(config, tmp_path / "b")
    assert resumed["weights_sha256"] == unbroken["weights_sha256"]
    assert resumed["validation"] == unbroken["validation"]
    assert _history(tmp_path / "b") == _history(tmp_path / "a")
    assert resumed["train"]["learning_rate"] == pytest.approx(0.01 * 0.5**3)


def test_params_yaml_alone_repeats_the_run_from_anywhere(toy_data, tmp_path, monkeypatch):
    monkeypatch.chdir(toy_data["classification"])
    first = run_experiment(toy.config("classification", "."), tmp_path / "a", "train")
    monkeypatch.chdir(tmp_path)
    stored = yaml.safe_load((tmp_path / "a" / "params.yaml").read_text())
    assert (stored["experiment"], stored["format_version"]) == ("classification", 1)
    again = loading.load(files=["a/params.yaml"])
    assert run_experiment(again, "b", "train")["weights_sha256"] == first["weights_sha256"]
    reseeded = run_experiment(again.replace(runtime={"seed": 1}), "c", "train")
    assert reseeded["weights_sha256"] != first["weights_sha256"]
    assert "validation" not in first


def test_a_run_leaves_the_documented_files(finished):
    results = json.loads((finished / "results.json").read_text())
    assert tf.train.latest_checkpoint(finished) == str(finished / "ckpt-200")
    assert {"loss", "examples_per_second"} <= results["train"].keys()
    assert results["model"].keys() == {"parameters", "nonzero", "macs", "sparsity"}
    assert "test" not in results
    (events,) = (finished / "validation").glob("events.*")
    logged = tf.compat.v1.train.summary_iterator(str(events))
    assert [e.step for e in logged for v in e.summary.value if v.tag == "accuracy"] == [100, 200]


def test_a_damaged_checkpoint_falls_back_to_the_one_before(config, finished, caplog):
    before = RunDirectory(finished).read_results(), _history(finished)
    (data,) = finished.glob("ckpt-200.data*")
    data.write_bytes(data.read_bytes()[:1000])
    results = run_experiment(config(steps=200), finished)
    assert "ckpt-200 is damaged" in caplog.text
    assert (results["weights_sha256"], _history(finished)) == (
        before[0]["weights_sha256"],
        before[1],
    )


def test_other_settings_are_refused_and_nothing_is_overwritten(config, finished):
    stored = (finished / "params.yaml").read_text()
    with pytest.raises(UserError, match=r"runtime\.seed was 0 and is now 5"):
        run_experiment(config("runtime.seed=5", steps=200), finished)
    assert (finished / "params.yaml").read_text() == stored


def test_a_run_can_go_on_for_longer_under_its_own_schedule(finished):
    longer = RunDirectory(finished).config(["trainer.train_steps=203,trainer.summary_interval=1"])
    assert run_experiment(longer, finished, "train")["step"] == 203


def test_a_users_own_params_file_is_kept(config, tmp_path):
    (tmp_path / "params.yaml").write_text("mine: true")
    with pytest.raises(UserError, match="would be replaced"):
        run_experiment(config(), tmp_path)


def test_weights_are_not_scored_as_another_model(config, finished):
    with pytest.raises(UserError, match=r"another task\.model\.norm_activation\.activation"):
        run_experiment(config("task.model.norm_activation.activation=swish"), finished, "eval")


def test_a_second_trainer_is_refused(config, tmp_path):
    with RunDirectory(tmp_path).claimed(), pytest.raises(UserError, match="another process"):
        run_experiment(config(), tmp_path)


def test_a_diverged_run_is_never_saved(config, tmp_path):
    keys = "trainer.optimizer_config={optimizer: {type: sgd}, "
    keys += "learning_rate: {constant: {learning_rate: 1e38}}}"
    with pytest.raises(RunError, match=r"NaN or infinite by step \d"):
        run_experiment(config(keys, "trainer.checkpoint_interval=1", steps=20), tmp_path, "train")
    for step in RunDirectory(tmp_path).checkpoints.steps():
        assert all(
            np.isfinite(v).all()
            for v in checkpoints.read_weights(tmp_path / f"ckpt-{step}").values()
        )


def test_early_stopping_and_the_best_checkpoint(config, tmp_path):
    # Asking for the highest loss makes the first validation the best.
    keys = "trainer={validation_interval: 30, early_stopping: {patience: 2}, "
    keys += "best_checkpoint_eval_metric: loss, best_checkpoint_metric_comp: higher}"
    assert run_experiment(config(keys, steps=200), tmp_path)["step"] == 90
    assert RunDirectory(tmp_path).find_checkpoint("best")[0] == 30


def test_a_misspelt_metric_is_refused_before_training(config, tmp_path):
    with pytest.raises(UserError, match="Did you mean accuracy"):
        run_experiment(config("trainer.best_checkpoint_eval_metric=acuracy"), tmp_path)
    assert not list(tmp_path.glob("ckpt*"))


def test_the_moving_average_is_what_is_scored_and_opened(config, tmp_path):
    keys = "trainer.optimizer_config.ema={average_decay: 1.0, dynamic_decay: false, "
    keys += "trainable_weights_only: false}"
    averaged = run_experiment(config(keys), tmp_path / "a")
    untrained = run_experiment(config(steps=0), tmp_path / "b", "train_and_post_eval")
    assert averaged["weights_sha256"] == untrained["weights_sha256"]
    assert _history(tmp_path / "a")[-1]["loss"] == pytest.approx(untrained["validation"]["loss"])


@pytest.mark.parametrize("mode", ["eval", "continuous_eval"])
def test_evaluating_modes_score_the_latest_checkpoint(mode, config, finished, tmp_path):
    stored = RunDirectory(finished).read_results()
    results = run_experiment(
        config("task.validation_data.global_batch_size=5", steps=200), finished, mode
    )
    assert results["validation"]["examples"] == 13
    assert results["validation"]["loss"] == pytest.approx(stored["validation"]["loss"], rel=1e-5)
    assert results["train"] == stored["train"]
    with pytest.raises(UserError, match="has no checkpoint"):
        run_experiment(config("trainer.continuous_eval_timeout=0"), tmp_path / "empty", mode)


@pytest.mark.parametrize("task", toy.TASKS)
def test_two_replicas_match_one(task, toy_data, tmp_path):
    keys = "task.model.norm_activation.use_sync_bn=true,"
    keys += "trainer.optimizer_config={optimizer: {type: sgd}, ema: {}}"
    mirrored = "runtime={distribution_strategy: mirrored, num_cpu_devices: 2}"
    one, two = (
        run_experiment(
            toy.config(task, toy_data[task], keys, more, steps=5),
            tmp_path / name,
            "train_and_post_eval",
        )
        for name, more in (("one", ""), ("two", mirrored))
    )
    assert (two["environment"]["replicas"], two["validation"]["examples"]) == (2, 13)
    assert two["train"]["loss"] == pytest.approx(one["train"]["loss"], rel=1e-4)
    expected, found = (
        checkpoints.read_weights(tmp_path / name / "ckpt-5") for name in ("one", "two")
    )
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_precision_follows_float32(dtype, config, tmp_path):
    keys = "trainer.optimizer_config.ema={},runtime.loss_scale=128"
    exact, mixed = (
        run_experiment(
            config(keys, f"runtime.mixed_precision_dtype={name}"), tmp_path / name, "train"
        )
        for name in ("float32", dtype)
    )
    assert mixed["weights_sha256"] != exact["weights_sha256"]
    assert mixed["train"]["loss"] == pytest.approx(exact["train"]["loss"], rel=0.03)


def test_bfloat16_on_a_processor_without_it_draws_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(processor, "has_bfloat16", lambda: False)
    keys = hedgerow.ExperimentConfig().runtime.replace(num_gpus=0)
    assert runtime.compute_dtype(keys.replace(mixed_precision_dtype="auto")) == "float32"
    assert not caplog.text
    assert runtime.compute_dtype(keys.replace(mixed_precision_dtype="bfloat16")) == "bfloat16"
    assert "no bfloat16" in caplog.text


def test_images_that_are_cut_short_are_named_and_counted(toy_data, tmp_path, caplog):
    data = shutil.copytree(toy_data["classification"], tmp_path / "data")

    def add_damaged(name):
        path = toy.save(data / name, toy.scene(0)[0])
        path.write_bytes(path.read_bytes()[:900])

    add_damaged("train/red/cut.jpg"), add_damaged("val/red/cut.jpg")
    validation = run_experiment(toy.config("classification", data, steps=8), tmp_path / "a")[
        "validation"
    ]
    assert (validation["examples"], validation["unreadable"]) == (13, 1)
    assert "train/red/cut.jpg" in caplog.text
    add_damaged("train/blue/cut.jpg")
    with pytest.raises(UserError, match="2 images cannot be read"):
        run_experiment(toy.config("classification", data, steps=8), tmp_path / "b")
