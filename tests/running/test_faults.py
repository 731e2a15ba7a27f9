"""Whatever happens, the same command again ends as an unbroken run would have."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hedgerow import UserError, processor, run_experiment, versions
from hedgerow.errors import RunError
from hedgerow.io import files, locking, storage
from hedgerow.runs import checkpoints, opening, weights
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks import resolving
from hedgerow.training.evaluator import Evaluator
from hedgerow.training.interruption import Interrupted
from hedgerow.training.trainer import Trainer
from tests import toy

STATEFUL = (
    "trainer={steps_per_loop: 1, summary_interval: 4, validation_interval: 2, early_stopping: "
    "{patience: 9}, optimizer_config: {ema: {}, learning_rate: {plateau: "
    "{initial_learning_rate: 0.01, patience: 1, min_delta: 1.0, factor: 0.5}}}}"
)


def _signal_at(step):
    calls = iter(range(1, 1000))
    return lambda _: next(calls) == step and os.kill(os.getpid(), signal.SIGTERM)


@pytest.mark.parametrize("task", toy.tasks("classification"))
def test_a_resumed_run_ends_bit_identical(task, toy_data, tmp_path):
    config = toy.config(task, toy_data[task], STATEFUL, steps=10)
    unbroken = run_experiment(config, tmp_path / "a")
    with pytest.raises(Interrupted, match="Stopped at step 7 and saved"):
        run_experiment(config, tmp_path / "b", train_actions=[_signal_at(7)])
    resumed = run_experiment(config, tmp_path / "b")
    assert resumed["weights_sha256"] == unbroken["weights_sha256"]
    assert resumed["validation"] == unbroken["validation"]
    assert toy.history(tmp_path / "b") == toy.history(tmp_path / "a")
    assert resumed["train"]["learning_rate"] == pytest.approx(0.01 * 0.5**3)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(config, finished, caplog):
    before = RunDirectory(finished).read_results(), toy.history(finished)
    (data,) = finished.glob("ckpt-200.data*")
    data.write_bytes(data.read_bytes()[:1000])
    results = run_experiment(config(steps=200), finished)
    assert "ckpt-200 is damaged" in caplog.text
    assert (results["weights_sha256"], toy.history(finished)) == (
        before[0]["weights_sha256"],
        before[1],
    )


def test_other_settings_are_refused_and_nothing_is_overwritten(config, finished):
    stored = (finished / "params.yaml").read_text()
    with pytest.raises(UserError, match=r"runtime\.seed was 0 and is now 5"):
        run_experiment(config("runtime.seed=5", steps=200), finished)
    assert (finished / "params.yaml").read_text() == stored


def test_a_users_own_params_file_is_kept(config, tmp_path):
    (tmp_path / "params.yaml").write_text("mine: true")
    with pytest.raises(UserError, match="would be replaced"):
        run_experiment(config(), tmp_path)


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


def test_a_loss_that_is_nan_under_finite_weights_is_not_saved(config, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "train_loop_end", lambda _: {"loss": np.nan})
    with pytest.raises(RunError, match="the loss became NaN or infinite by step 1,"):
        run_experiment(config(), tmp_path, "train")
    assert not RunDirectory(tmp_path).checkpoints.steps()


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


def test_a_signal_does_not_wait_for_a_validation(config, tmp_path, monkeypatch):
    keys = STATEFUL, "task.validation_data.global_batch_size=1,trainer.summary_interval=2"
    unbroken = run_experiment(config(*keys), tmp_path / "a")
    batches, reduce = [], Evaluator.eval_reduce

    def signalling(self, *arguments):
        batches.append(os.kill(os.getpid(), signal.SIGINT))
        return reduce(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="at step 2 and saved"):
        patch.setattr(Evaluator, "eval_reduce", signalling)
        run_experiment(config(*keys), tmp_path / "b")
    assert len(batches) == 1
    assert (
        run_experiment(config(*keys), tmp_path / "b")["weights_sha256"]
        == unbroken["weights_sha256"]
    )
    assert toy.history(tmp_path / "b") == toy.history(tmp_path / "a")


def test_a_full_disk_leaves_the_last_good_checkpoint(finished):
    longer = RunDirectory(finished).config(["trainer.train_steps=201,trainer.max_to_keep=1"])
    before = {path.name for path in finished.glob("ckpt*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = next(finished.glob("ckpt-200.data*")).stat().st_size

    def fill(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, limits[1]))

    try:
        with pytest.raises(RunError, match=r"ckpt-201 could not be written: File too large\. What"):
            run_experiment(longer, finished, "train", train_actions=[fill])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name for path in finished.glob("ckpt*")} == before
    assert RunDirectory(finished).checkpoints.latest() == 200


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(UnicodeEncodeError):
        files.write_text(tmp_path / "a", "new \ud800")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_what_a_kill_leaves_behind_is_cleared(finished, monkeypatch, caplog):
    history = toy.history(finished)
    with (finished / "metrics.jsonl").open("a") as file:
        file.write('{"step": 201, "split": "train"}\n{"step": 20')
    (finished / "ckpt-300_temp").mkdir()
    (finished / "ckpt-300.data-00000-of-00001").write_text("half")
    monkeypatch.setattr(processor, "cores", lambda: 96)
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    longer = RunDirectory(finished).config(["trainer.train_steps=201,trainer.steps_per_loop=7"])
    assert run_experiment(longer, finished, "train")["step"] == 201
    *kept, added = toy.history(finished)
    assert (kept, added["step"], "loss" in added) == (history, 201, True)
    assert not list(finished.glob("ckpt-300*"))
    assert "and is 96" in caplog.text


def test_a_weight_that_is_nan_under_a_finite_loss_is_not_saved(config, tmp_path, monkeypatch):
    def spoil(self):
        variance = self.model.get_layer("backbone/norm1").moving_variance
        variance.assign(variance * np.nan)
        return {"loss": 1.0}

    monkeypatch.setattr(Trainer, "train_loop_end", spoil)
    with pytest.raises(RunError, match="moving_variance became NaN or infinite by step 2"):
        run_experiment(config(), tmp_path, "train")
    assert not RunDirectory(tmp_path).checkpoints.steps()


def test_a_dead_trainers_lock_does_not_block(tmp_path):
    code = "import sys, pathlib; from hedgerow.io import locking\n"
    code += "with locking.claimed(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(UserError, match="another process"), locking.claimed(tmp_path):
            pass
        holder.kill()
    with locking.claimed(tmp_path):
        assert (tmp_path / ".lock").exists()


def test_a_buckets_lock_tells_the_living_from_the_dead(monkeypatch):
    monkeypatch.setattr(locking, "BEAT_SECONDS", 0.2)
    folder = storage.locate("ram://locks/run")
    with locking.claimed(folder), pytest.raises(UserError, match="another process"):  # noqa: SIM117
        with locking.claimed(folder):
            pass
    (folder / ".lock").write_text("left by one that died")
    with locking.claimed(folder):
        assert (folder / ".lock").read_text() != "left by one that died"


def test_continuous_eval_runs_beside_a_trainer_that_removes_checkpoints(finished, monkeypatch):
    config, load = RunDirectory(finished).config(), opening.load_model
    held = finished / "held"
    held.mkdir()
    for path in finished.glob("ckpt-200.*"):
        path.rename(held / path.name)

    def overtaken(task, prefix):
        for path in sorted(held.iterdir()):
            path.rename(finished / path.name)
            (finished / path.name.replace("200", "100")).unlink()
        return load(task, prefix)

    monkeypatch.setattr(opening, "load_model", overtaken)
    with RunDirectory(finished).claimed():
        results = run_experiment(config, finished, "continuous_eval")
    assert (results["step"], "train" in results) == (200, True)


def test_a_run_survives_sigkill():
    """The short form of `benchmarks/kills.py`."""
    command = [sys.executable, "-m", "benchmarks.kills", "2", "classification"]
    outcome = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert "2 kills" in outcome.stdout, outcome.stderr
    assert outcome.stdout.endswith("bit-identical\n")


def test_a_save_leaves_the_users_copies_alone(config, finished):
    copies = ["ckpt-200-keep.data-00000-of-00001", "ckpt-100.index.bak", "ckpt-1_temp notes"]
    for name in copies:
        (finished / name).write_text("mine")
    keys = "trainer.train_steps=201,trainer.max_to_keep=1"
    run_experiment(RunDirectory(finished).config([keys]), finished, "train")
    assert RunDirectory(finished).checkpoints.steps() == [201]
    assert all((finished / name).exists() for name in copies)


def test_a_best_checkpoint_that_is_all_that_is_left_is_kept(config, finished):
    for file in finished.glob("ckpt-*"):
        file.unlink()
    with pytest.raises(UserError, match="only its best checkpoint left"):
        run_experiment(config(), finished)


@pytest.mark.parametrize("name", ["results.json", "metrics.jsonl", "report.html"])
def test_the_users_own_files_are_not_replaced(config, tmp_path, name):
    (tmp_path / name).write_text("[]")
    with pytest.raises(UserError, match=f"{name} is not a hedgerow run's"):
        run_experiment(config(), tmp_path)
    assert (tmp_path / name).read_text() == "[]"


def test_a_resume_refuses_a_model_whose_code_has_changed(config, finished, monkeypatch):
    named = weights.named
    monkeypatch.setattr(weights, "named", lambda m: named(m) | {"new/kernel": m.weights[0]})
    (finished / "params.yaml").write_text(f"# A note\n{(finished / 'params.yaml').read_text()}")
    with pytest.raises(UserError, match="another model than the config describes: new/kernel"):
        run_experiment(config(steps=200), finished)
    assert RunDirectory(finished).is_ours()


def test_a_checkpoint_of_a_later_release_is_refused(cli, finished, monkeypatch):
    monkeypatch.setattr(versions, "CHECKPOINT", type("Earlier", (versions.Kind,), {"version": 0})())
    assert "ckpt-200 is of a later release" in cli("evaluate", "--model", finished).err


def test_an_override_cannot_reorder_a_runs_classes(finished):
    run = RunDirectory(finished)
    names = run.config().task.class_names
    with pytest.raises(UserError, match="Keep that order"):
        run.config([f"task.class_names={names[::-1]}"])
    renamed = [f"my {name}" for name in names]
    assert run.config([f"task.class_names={renamed}"]).task.class_names == renamed


def test_a_trainer_alone_starts_from_init_checkpoint(config, finished):
    resolved, task = resolving.resolve_with_task(config(f"task.init_checkpoint={finished}"))
    model = Trainer(resolved, task, evaluate=False).model
    assert weights.sha256(model) == toy.results(finished)["weights_sha256"]
