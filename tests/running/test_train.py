import gc
import json
import shutil

import pytest
import tensorflow as tf
import tf_keras
import yaml

import hedgerow
from hedgerow import UserError, loader, processor, run_experiment, versions
from hedgerow.distributed import runtime
from hedgerow.runs.directory import RunDirectory
from tests import toy


def test_params_yaml_alone_repeats_the_run_from_anywhere(toy_data, tmp_path, monkeypatch):
    monkeypatch.chdir(toy_data["classification"])
    first = run_experiment(toy.config("classification", "."), tmp_path / "a", "train")
    monkeypatch.chdir(tmp_path)
    stored = yaml.safe_load((tmp_path / "a" / "params.yaml").read_text())
    assert (stored["experiment"], stored["format_version"]) == (
        "classification",
        versions.CONFIG.version,
    )
    again = loader.load(files=["a/params.yaml"])
    assert run_experiment(again, "b", "train")["weights_sha256"] == first["weights_sha256"]
    reseeded = run_experiment(again.replace(runtime={"seed": 1}), "c", "train")
    assert reseeded["weights_sha256"] != first["weights_sha256"]
    assert "validation" not in first


def test_a_finished_run_frees_its_models(config, tmp_path):
    def models():
        gc.collect()
        return sum(issubclass(type(each), tf_keras.Model) for each in gc.get_objects())

    before = models()
    run_experiment(config(), tmp_path)
    assert models() == before


def test_a_run_leaves_the_documented_files(finished):
    results = json.loads((finished / "results.json").read_text())
    assert tf.train.latest_checkpoint(finished) == str(finished / "ckpt-200")
    assert {"loss", "examples_per_second"} <= results["train"].keys()
    assert results["model"].keys() == {"parameters", "nonzero", "macs", "sparsity"}
    assert "test" not in results
    (events,) = (finished / "validation").glob("events.*")
    logged = tf.compat.v1.train.summary_iterator(str(events))
    assert [e.step for e in logged for v in e.summary.value if v.tag == "accuracy"] == [100, 200]


def test_a_run_can_go_on_for_longer_under_its_own_schedule(finished):
    longer = RunDirectory(finished).config(["trainer.train_steps=203,trainer.summary_interval=1"])
    assert run_experiment(longer, finished, "train")["step"] == 203


def test_weights_are_not_scored_as_another_model(config, finished):
    with pytest.raises(UserError, match=r"another task\.model\.norm_activation\.activation"):
        run_experiment(config("task.model.norm_activation.activation=swish"), finished, "eval")


def test_early_stopping_and_the_best_checkpoint(config, tmp_path):
    # Asking for the highest loss makes the first validation the best.
    keys = "trainer={validation_interval: 30, early_stopping: {patience: 2}, "
    keys += "best_checkpoint_eval_metric: loss, best_checkpoint_metric_comp: higher}"
    run = RunDirectory(tmp_path / "run")
    results = run_experiment(config(keys, steps=200), run.path)
    assert (results["step"], results["last_step"], run.checkpoints.latest()) == (30, 90, 90)
    first = next(entry for entry in toy.history(run.path) if entry["split"] == "validation")
    assert results["validation"]["loss"] == pytest.approx(first["loss"], rel=1e-4)
    report = hedgerow.export_model(run.path, tmp_path / "export", format="weights")
    assert (report["step"], report["weights_sha256"]) == (30, results["weights_sha256"])
    for mode in ("train_and_eval", "continuous_eval"):
        assert run_experiment(config(keys, steps=200), run.path, mode)["step"] == 30
    assert run.read_results()["last_step"] == 90
    # An earlier release scored the last weights, and its runs still predict with those.
    earlier = {key: value for key, value in results.items() if key != "last_step"}
    run.results.write_text(json.dumps(earlier | {"step": 90}))
    assert run.find_checkpoint()[0] == 90


def test_a_misspelt_metric_is_refused_before_training(config, tmp_path):
    with pytest.raises(UserError, match="Did you mean accuracy"):
        run_experiment(config("trainer.best_checkpoint_eval_metric=acuracy"), tmp_path)
    assert not list(tmp_path.glob("ckpt*"))


def test_a_repeated_command_warns_of_nothing_and_a_run_has_a_verdict(config, finished, caplog):
    results = run_experiment(config(steps=200), finished)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    assert results["verdict"] == "unproven"
    assert "independent image(s), which is too few" in (finished / "report.html").read_text()


def test_the_moving_average_is_what_is_scored_and_opened(config, tmp_path):
    keys = "trainer.optimizer_config.ema={average_decay: 1.0, dynamic_decay: false, "
    keys += "trainable_weights_only: false}"
    averaged = run_experiment(config(keys), tmp_path / "a")
    untrained = run_experiment(config(steps=0), tmp_path / "b", "train_and_post_eval")
    assert averaged["weights_sha256"] == untrained["weights_sha256"]
    assert toy.history(tmp_path / "a")[-1]["loss"] == pytest.approx(untrained["validation"]["loss"])


def test_scoring_other_data_leaves_the_stored_figures(config, finished, toy_data, tmp_path):
    stored = RunDirectory(finished).read_results()
    other = shutil.copytree(toy_data["classification"], tmp_path / "other")
    min(other.glob("val*/*/*")).unlink()
    results = run_experiment(config(f"task.validation_data.input_path={other}"), finished, "eval")
    assert results["validation"]["examples"] == stored["validation"]["examples"] - 1
    assert RunDirectory(finished).read_results() == stored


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
    runtime.warn_of_lost_speed(keys.replace(mixed_precision_dtype="auto"))
    assert not caplog.text
    runtime.warn_of_lost_speed(keys.replace(mixed_precision_dtype="bfloat16"))
    assert "no bfloat16" in caplog.text
