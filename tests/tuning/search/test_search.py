import contextlib
import csv
import dataclasses
import json
import os
import secrets
import signal
import time

import filelock
import optuna
import pytest

from hedgerow import loader, run_experiment
from hedgerow.configs import space as spaces
from hedgerow.errors import UserError
from hedgerow.graph import cost
from hedgerow.models import published
from hedgerow.tasks import resolving
from hedgerow.tuning.search import study as studies
from hedgerow.tuning.search import trial
from hedgerow.tuning.search.command import search
from tests import processes

WIDTHS = "task.model.backbone.small_cnn.widths"
SHORT = "--params_override=trainer={train_steps: 30, validation_interval: 50%}"
# From the kernels' shapes, on 8x8 and 4x4 pixels, and ten classes.
MACS = {(4, 8): 64 * 9 * (4 + 16) + 16 * 9 * (32 + 64) + 80}


def _space(folder, text):
    (folder / "space.yaml").write_text(text)
    return ["search", "--experiment=digits", f"--space={folder / 'space.yaml'}", SHORT]


def _rows(folder):
    with contextlib.suppress(FileNotFoundError):
        return list(csv.DictReader((folder / "trials.csv").read_text().splitlines()))
    return []


def test_a_search_rejects_records_failures_and_gives_a_config_that_trains(cli, tmp_path):
    text = f"""
sampler: lstm
limits: {{macs: 100000}}
space:
  {WIDTHS}: [[4, 8], [64, 64]]
  trainer.best_checkpoint_eval_metric: [accuracy, '=1+1']
  task.model.dropout_rate: {{low: 0.01, high: 0.1, log: true}}
"""
    command = [*_space(tmp_path, text), f"--model_dir={tmp_path / 'a'}"]
    report = cli(*command, "--trials=3", "--json").json()
    rows = _rows(tmp_path / "a")
    assert {row["state"] for row in rows} == {"finished", "rejected", "failed"}
    assert sum(row["state"] != "rejected" for row in rows) == 3
    assert {row["trainer.best_checkpoint_eval_metric"] for row in rows} == {"accuracy", "'=1+1"}
    best = report["trials"][report["best"]]
    assert best["macs"] == MACS[4, 8]
    again = run_experiment(loader.load(files=[tmp_path / "a" / "best.yaml"]), tmp_path / "best")
    assert again["validation"]["accuracy"] == best["metric"]
    _space(tmp_path, text.replace("100000", "200000"))
    assert "another limits.macs" in cli(*command, "--trials=4").err


def test_limits_that_nothing_meets_end_with_the_closest_cost(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow.tuning.search.command._REJECTIONS_IN_A_ROW", 2)
    command = _space(tmp_path, f"limits: {{macs: 10}}\nspace: {{{WIDTHS}: [[4, 8]]}}")
    outcome = cli(*command, f"--model_dir={tmp_path}", "--trials=1")
    assert (outcome.status, f"macs {MACS[4, 8]:,} against 10" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space:\n  task.model.dropout: [0.1]", "space.yaml:2: unknown key task.model.dropout."),
        ("space: {task.model.dropout_rate: {low: 0.5, high: 0.1}}", "range is empty"),
        ("space: {task.model.dropout_rate: []}", "a list of choices"),
        ("space: {task.train_data.global_batch_size: {low: 8.0, high: 64}}", "valid integer"),
        ("space: {task.techniques.0.ratio: {low: 0, high: 1}}", "no task.techniques.0"),
        ("space: {runtime.num_cpu_devices: [2, 4]}", "set distribution_strategy"),
        ("sampler: ddpg\nspace: {runtime.seed: [1, 2]}", "ranges only"),
        ("limits: {flops: 5}\nspace: {runtime.seed: [1]}", "unknown key limits.flops"),
    ],
)
def test_a_faulty_space_is_refused_before_the_first_trial(text, message, cli, tmp_path):
    outcome = cli(*_space(tmp_path, text), f"--model_dir={tmp_path / 'a'}", "--trials=1")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "a").exists()


def test_a_search_with_no_validation_data_is_refused_at_once(cli, tmp_path):
    command = *_space(tmp_path, "space: {runtime.seed: [1]}"), f"--model_dir={tmp_path / 'a'}"
    outcome = cli(*command, "--trials=1", "--params_override=task.validation_fraction=0")
    assert (outcome.status, "needs validation data" in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "a").exists()


def test_limits_apply_to_the_model_that_the_last_stage_leaves(cli, tmp_path):
    cut = "{type: filter_pruning, ratio: 0.5, start: 0, rounds: 1, batches: 0}"
    stages = f"stages=[{{name: cut, task: {{techniques: [{cut}]}}}}, {{name: rest}}]"
    command = _space(tmp_path, f"limits: {{macs: {MACS[4, 8]}}}\nspace: {{{WIDTHS}: [[8, 16]]}}")
    more = f"--model_dir={tmp_path / 'a'}", "--trials=1", f"--params_override={stages}", "--json"
    (only,) = cli(*command, *more).json()["trials"]
    assert (only["state"], only["macs"]) == ("finished", MACS[4, 8])


def test_one_workers_candidates_follow_from_the_seed(tmp_path):
    _space(tmp_path, "space: {runtime.seed: {low: 0, high: 1000000}}")
    space = spaces.load(tmp_path / "space.yaml", loader.load("digits"))

    def drawn(seed, number):
        study = optuna.create_study(sampler=studies.samplers(space, seed)(number))
        return study.ask(studies.distributions_of(space)).params["runtime.seed"]

    assert len({drawn(0, 0), drawn(0, 0), drawn(0, 1), drawn(1, 0)}) == 3


def test_a_password_is_not_shown(cli, tmp_path):
    command = (
        *_space(tmp_path, "space: {runtime.seed: [1]}"),
        f"--model_dir={tmp_path}",
        "--trials=1",
    )
    for url in ("nosuch://me:hunter2@127.0.0.1/db", "postgresql://me:a@hunter2@127.0.0.1/db"):
        outcome = cli(*command, f"--storage={url}")
        assert (outcome.status, "hunter2" in outcome.err + outcome.out) == (2, False)


@pytest.mark.parametrize("kept", [0, 50, 50_000])
def test_a_cut_study_gets_the_cure(kept, tmp_path):
    _space(tmp_path, "space: {runtime.seed: [1]}")
    config = loader.load("digits")
    request = tmp_path, None, spaces.load(tmp_path / "space.yaml", config), config
    with studies.opened(*request):
        whole = (tmp_path / "search.db").read_bytes()
    (tmp_path / "search.db").write_bytes(cut := whole[:kept])
    with pytest.raises(UserError, match=r"cut short.*new --model_dir"), studies.opened(*request):
        pass
    assert (tmp_path / "search.db").read_bytes() == cut


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_trial_ends_with_its_search(number, tmp_path):
    endless = "--params_override=trainer.train_steps=10000000"
    command = [*_space(tmp_path, "space: {runtime.seed: [1]}"), endless, "--trials=1"]
    run = tmp_path / "a" / "trials" / "0"
    with processes.started(["-m", "hedgerow", *command, f"--model_dir={tmp_path / 'a'}"]) as (own,):
        while not (run / "params.yaml").exists():
            assert own.poll() is None, processes.outcomes([own])
            time.sleep(0.1)
        own.send_signal(number)
        # A trainer holds its folder's lock for as long as it lives.
        with filelock.FileLock(run / ".lock", timeout=60):
            assert own.wait(60) == (143 if number == signal.SIGTERM else -number)


def test_the_best_config_states_what_hub_weights_choose(tmp_path, monkeypatch):
    mean, name = (0.5,) * 3, "tf_mobilenetv3_small_100"
    described = dataclasses.replace(published.Description.usual(name), mean=mean, deviation=mean)
    monkeypatch.setattr(published, "describe", lambda _: described)
    config = loader.load("classification", [], [f"task.init_checkpoint=hf://timm/{name}.in1k"])
    _space(tmp_path, "space: {runtime.seed: [1]}")
    costs = dict.fromkeys(("macs", "parameters"), 1)
    told = [("costs", costs), ("result", ("accuracy", 1.0))]
    monkeypatch.setattr(trial, "check", lambda *_: None)
    monkeypatch.setattr(trial, "messages", lambda *_: (message for message in told))
    search(config, spaces.load(tmp_path / "space.yaml", config), tmp_path / "a", 1, None, print)
    model = loader.load(files=[tmp_path / "a" / "best.yaml"]).task.model
    assert (model.backbone.timm.model_id, model.pixel_mean) == (name, 127.5)


def test_the_searchable_mobilenet_is_mobilenet_v2_until_it_is_changed():
    keys = "task.model={num_classes: 1000, backbone.type: searchable_mobilenet}"
    model = resolving.task_of(loader.load("mobilenet_imagenet", [], [keys])).build_model()
    assert cost.totals(cost.by_layer(model))["parameters"] == 3_504_872


@pytest.mark.slow
@pytest.mark.parametrize("store", ["embedded", "postgres"])
def test_two_workers_share_a_search_and_one_is_killed(store, tmp_path):
    url = os.environ.get("HEDGEROW_TEST_POSTGRES")
    if store == "postgres" and not url:
        pytest.skip("`make test-postgres` starts a server for this")
    folder = tmp_path / secrets.token_hex(4)
    command = _space(
        tmp_path,
        f"space: {{{WIDTHS}: [[4, 8], [8, 8]], task.model.dropout_rate: {{low: 0.0, high: 0.3}}}}",
    )
    command += [
        f"--model_dir={folder}",
        "--trials=6",
        *[f"--storage={url}"] * (store == "postgres"),
    ]
    with processes.started(["-m", "hedgerow", *command], workers=2) as workers:
        while len(before := [row for row in _rows(folder) if row["state"] == "finished"]) < 2:
            assert all(worker.poll() is None for worker in workers), processes.outcomes(workers)
            time.sleep(0.1)
        time.sleep(1.5)
        workers[0].kill()
        ((status, messages),) = processes.outcomes(workers[1:])
    assert status == 0, messages
    after = {row["trial"]: row for row in _rows(folder)}
    assert all(after[row["trial"]]["metric"] == row["metric"] for row in before)
    states = [row["state"] for row in after.values()]
    assert (states.count("finished") + states.count("stopped early"), states.count("lost")) == (
        6,
        1,
    )
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert b"hunter2" not in stored + json.dumps(messages).encode()
