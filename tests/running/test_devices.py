"""Replicas, workers and micro-batches all give what one device gives."""

import json
import signal
import time

import numpy as np
import pytest
import tensorflow as tf

from hedgerow import UserError, loader, run_experiment
from hedgerow.graph import quantizers
from hedgerow.runs import checkpoints
from hedgerow.runs.directory import RunDirectory
from tests import processes, toy
from tests.running import float64

MODE = "train_and_post_eval"
ALIKE = "task.model.norm_activation.use_sync_bn=true,trainer.optimizer_config.optimizer.type=sgd"
PRUNING = "{type: magnitude_pruning, start: 1, end: 4, final_sparsity: 0.5}"
QUANTIZATION = "{type: quantization, calibration_batches: 1}"
EMA = "trainer.optimizer_config.ema={}"
MIRRORED = "runtime={distribution_strategy: mirrored, num_cpu_devices: 2}"
# How far five steps in float32 may end from those in float64. Replicas were measured at 1.4e-6.
ROUNDING = 5e-6
# One device takes the fused batch norm, whose sums over 24,576 pixels lose more: 1.6e-5 on a Zen 5,
# and 7e-5 on a processor with only AVX2. So it is no measure for replicas.
FUSED_ROUNDING = 7e-5
# One process for all the tasks, since starting one takes longer than its training.
TRAIN_EACH = f"""
import sys, hedgerow
from hedgerow import loader
for path in sys.argv[1:]:
    hedgerow.run_experiment(loader.load(files=[path]), path + ".run", "{MODE}")
"""


def _assert_within(tolerance, found, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, tolerance, tolerance, err_msg=name)


def _assert_weights_close(run, expected_run, tolerance=2 * ROUNDING):
    both = (checkpoints.read_weights(each / "ckpt-5") for each in (run, expected_run))
    _assert_within(tolerance, *both)


def _assert_close(run, expected_run):
    _assert_weights_close(run, expected_run)
    found, expected = (RunDirectory(each).read_results() for each in (run, expected_run))
    assert found["train"]["loss"] == pytest.approx(expected["train"]["loss"], rel=1e-4)
    for name, value in expected["validation"].items():
        if isinstance(value, int | float):
            assert found["validation"][name] == pytest.approx(value, rel=1e-3, abs=1e-4), name


def _written(config, path):
    path.write_text(loader.dump(config))
    return path


@pytest.mark.parametrize(
    ("tasks", "techniques"),
    [
        (["classification"], PRUNING),
        pytest.param(["segmentation", "detection", *toy.MOBILE], PRUNING, marks=pytest.mark.slow),
        pytest.param(toy.DETAILED, PRUNING, marks=pytest.mark.slow),
        pytest.param([toy.YOLOX], PRUNING, marks=pytest.mark.slow),
    ],
    ids=["classification", "others", "detailed", "yolox"],
)
def test_two_replicas_and_two_workers_match_one_device(
    tasks, techniques, trained, toy_data, tmp_path
):
    def config(task, *more):
        keys = ALIKE, EMA, f"task.init_checkpoint={trained(task)},task.techniques=[{techniques}]"
        return toy.config(task, toy_data[task], *keys, *more, steps=5)

    paths = [_written(config(task, processes.WORKERS), tmp_path / task) for task in tasks]
    with processes.started(["-c", TRAIN_EACH, *paths], workers=2) as workers:
        for status, messages in processes.outcomes(workers):
            assert status == 0, messages
    for task in tasks:
        one, two = tmp_path / f"{task}.one", tmp_path / f"{task}.two"
        with float64.plain_kernels():
            run_experiment(config(task), one, MODE)
        run_experiment(config(task, MIRRORED), two, MODE)
        for run in (two, tmp_path / f"{task}.run"):
            results = toy.results(run)
            assert (results["environment"]["replicas"], results["validation"]["examples"]) == (
                2,
                13,
            )
            _assert_close(run, one)


@pytest.mark.slow
@pytest.mark.parametrize("task", toy.tasks())
def test_quantized_workers_match_replicas(task, trained, toy_data, tmp_path):
    """One device is no measure: other kernels move its weights as far. The next test has one."""

    def config(*more):
        keys = ALIKE, f"task.init_checkpoint={trained(task)},task.techniques=[{QUANTIZATION}]"
        return toy.config(task, toy_data[task], *keys, EMA, *more, steps=5)

    path = _written(config(processes.WORKERS), tmp_path / "workers")
    with processes.started(["-c", TRAIN_EACH, path], workers=2) as workers:
        for status, messages in processes.outcomes(workers, seconds=900):
            assert status == 0, messages
    run_experiment(config(MIRRORED), tmp_path / "two", "train")
    _assert_weights_close(tmp_path / "workers.run", tmp_path / "two")


@pytest.mark.slow
@pytest.mark.parametrize("task", toy.tasks())
def test_quantized_replicas_match_one_device_but_for_the_rounding(
    task, trained, toy_data, tmp_path, monkeypatch
):
    """The ranges are still calibrated, tracked over all replicas, and clip."""
    monkeypatch.setattr(quantizers, "on_grid", lambda kernel, *_: kernel)
    monkeypatch.setattr(
        tf.quantization,
        "fake_quant_with_min_max_vars",
        lambda values, low, high, _: tf.clip_by_value(values, low, high),
    )
    keys = ALIKE, EMA, f"task.init_checkpoint={trained(task)},task.techniques=[{QUANTIZATION}]"
    for name, more in (("one", ()), ("two", (MIRRORED,))):
        config = toy.config(task, toy_data[task], *keys, *more, steps=5)
        with float64.plain_kernels():
            run_experiment(config, tmp_path / name, "train")
    _assert_weights_close(tmp_path / "two", tmp_path / "one")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["segmentation", "mobile_detection"])
def test_replicas_differ_from_one_device_only_by_float32s_rounding(task, trained, toy_data):
    keys = ALIKE, f"task.init_checkpoint={trained(task)},task.freeze_to_level=null"

    def weights(*more):
        return float64.trained_weights(toy.config(task, toy_data[task], *keys, *more, steps=5))

    with float64.in_use():
        exact = weights()
        _assert_within(1e-12, weights(MIRRORED), exact)
    _assert_within(ROUNDING, weights(MIRRORED), exact)
    _assert_within(FUSED_ROUNDING, weights(), exact)


def _wait_for(run, step, workers):
    while max(RunDirectory(run).checkpoints.steps(), default=0) < step:
        assert all(worker.poll() is None for worker in workers), processes.outcomes(workers)
        time.sleep(0.01)


@pytest.mark.slow
def test_two_workers_resume_exactly_after_one_is_killed_or_stopped(config, tmp_path):
    keys = "trainer={checkpoint_interval: 5, validation_interval: 100%}"
    unbroken = run_experiment(config(keys, MIRRORED, steps=100), tmp_path / "unbroken")
    path = _written(config(keys, processes.WORKERS, steps=100), tmp_path / "config.yaml")
    command = processes.train(path, run := tmp_path / "run")
    with processes.started(command, workers=2) as workers:
        _wait_for(run, 10, workers)
        workers[1].kill()
        status, messages = processes.outcomes(workers, seconds=90)[0]
    assert (status, "Run the same command again on every worker" in messages) == (1, True), messages
    with processes.started(command, workers=2) as workers:
        _wait_for(run, max(RunDirectory(run).checkpoints.steps()) + 5, workers)
        workers[1].terminate()
        for status, messages in processes.outcomes(workers, seconds=90):
            assert (status, "and saved" in messages) == (128 + signal.SIGTERM, True), messages
    # Two replicas compute what two workers do, and start sooner.
    resumed = run_experiment(config(keys, MIRRORED, steps=100), run)
    assert resumed["weights_sha256"] == unbroken["weights_sha256"]
    assert [line["step"] for line in toy.history(run)] == [
        line["step"] for line in toy.history(tmp_path / "unbroken")
    ]


@pytest.mark.parametrize(("task", "devices"), [("segmentation", ""), ("detection", MIRRORED)])
def test_micro_batches_add_up_to_the_whole_batch(task, devices, trained, toy_data, tmp_path):
    keys = f"task.init_checkpoint={trained(task)},task.model.norm_activation.norm=frozen_batch,"
    keys += "task.losses.l2_weight_decay=0.01,trainer.optimizer_config.optimizer.type=sgd"
    parts = devices, "task.train_data.micro_batch_size=2"
    for name, more in (("whole", ()), ("parts", parts)):
        run_experiment(
            toy.config(task, toy_data[task], keys, *more, steps=5), tmp_path / name, MODE
        )
    _assert_close(tmp_path / "parts", tmp_path / "whole")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("task.train_data.micro_batch_size=3", "Make that a multiple"),
        ("runtime.distribution_strategy=tpu", "runtime.distribution_strategy=mirrored"),
        (processes.WORKERS, "needs TF_CONFIG"),
    ],
)
def test_devices_that_cannot_serve_are_refused(keys, message, config, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {}}))
    with pytest.raises(UserError, match=message):
        run_experiment(config(keys), tmp_path)


@pytest.mark.slow
def test_a_worker_that_waits_in_vain_gives_up(config, tmp_path):
    path = _written(config(processes.WORKERS, "runtime.worker_timeout=1"), tmp_path / "config.yaml")
    with processes.started(processes.train(path, tmp_path / "run"), workers=2, only=1) as workers:
        ((status, messages),) = processes.outcomes(workers, seconds=90)
    assert (status, "this one gives up" in messages) == (1, True), messages


@pytest.mark.slow
def test_a_worker_that_freezes_does_not_hang_the_other(config, tmp_path):
    keys = processes.WORKERS, "trainer.checkpoint_interval=5"
    path = _written(config(*keys, steps=10_000), tmp_path / "config.yaml")
    with processes.started(processes.train(path, tmp_path / "run"), workers=2) as workers:
        _wait_for(tmp_path / "run", 5, workers)
        workers[0].send_signal(signal.SIGSTOP)
        ((status, messages),) = processes.outcomes(workers[1:], seconds=150)
    assert (status, "on every worker" in messages) == (1, True), messages


@pytest.mark.slow
def test_private_workers_add_the_same_noise(config, toy_data, tmp_path):
    keys = (
        "task={model.norm_activation.norm: group, differential_privacy_config.noise_multiplier: 2},"
        "task.class_names=[blue,green,red],"
        f"task.validation_data.input_path={toy_data['classification'] / 'val'}"
    )
    path = _written(config(keys, processes.WORKERS), tmp_path / "config.yaml")
    run = RunDirectory(f"{path}.run")
    code = TRAIN_EACH.replace(MODE, "train_and_eval")
    with processes.started(["-c", code, path], workers=2) as workers:
        assert [status for status, _ in processes.outcomes(workers)] == [0, 0]
    # The last validation ran on each worker's own weights, and the result on the chief's.
    results = run.read_results()
    assert toy.history(run.path)[-1]["loss"] == pytest.approx(
        results["validation"]["loss"], rel=1e-6
    )
    assert (results["privacy"]["steps"], results["privacy"]["private"]) == (4, True)
