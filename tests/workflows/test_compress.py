import json
import sys
import time

import numpy as np
import pytest

from hedgerow import run_experiment
from hedgerow.configs import loading
from hedgerow.configs.accuracy_aware import AccuracyAware
from hedgerow.workflows import accuracy_aware
from hedgerow.workflows.accuracy_aware import Attempt
from hedgerow.workflows.compress import command, measuring, policy
from hedgerow.workflows.compress.budget import Budget
from hedgerow.workflows.compress.policy import FLOAT, INT8, MIXED, TRAINED, Outcome
from tests import toy


def _scripted(limit, int8_cost=0.3, int8_harms=(), may_train=True):
    """The plans for a model that bears a cost reduction of up to `limit`, and the winner."""
    done = []
    while plan := policy.next_plan(done, may_train):
        cost = (1 if plan.form == FLOAT else int8_cost) / plan.cost_reduction
        bears = plan.cost_reduction <= limit
        done.append(Outcome(plan, cost, bears and plan.form not in int8_harms, bears))
    return [(each.plan.cost_reduction, each.plan.form) for each in done], done[
        policy.best(done)
    ].plan


def test_the_policy_pushes_after_a_pass_and_backs_off_after_a_miss():
    plans, winner = _scripted(limit=5)
    assert plans[:2] == [(1, FLOAT), (1, INT8)]
    assert [round(cost_reduction, 1) for cost_reduction, _ in plans[2:]] == [
        2.5,
        4.2,
        7.2,
        5.5,
        4.9,
        5.2,
    ]
    assert (round(winner.cost_reduction, 1), winner.form) == (4.9, INT8)


def test_the_policy_keeps_float_where_int8_is_slower():
    plans, winner = _scripted(limit=3, int8_cost=1.1)
    assert ({form for _, form in plans[2:]}, winner.form) == ({FLOAT}, FLOAT)


def test_the_policy_mends_int8_before_it_gives_it_up():
    plans, winner = _scripted(limit=3, int8_harms=(INT8, MIXED))
    assert [form for _, form in plans[:7]] == [FLOAT, *[INT8, MIXED, TRAINED] * 2]
    assert winner.form == TRAINED
    plans, winner = _scripted(limit=3, int8_harms=(INT8, MIXED), may_train=False)
    assert (plans, winner.form) == ([(1, FLOAT), (1, INT8), (1, MIXED)], FLOAT)


def test_the_policy_backs_off_where_only_a_slower_float_file_would_pass():
    passes = [(1, FLOAT, 40), (1, INT8, 11), (2.5, INT8, 5)]
    misses = [(4.25, form, 3.3) for form in (INT8, MIXED, TRAINED)]
    done = [Outcome(policy.Plan(*x[:2]), x[2], x in passes, True) for x in passes + misses]
    assert policy.next_plan(done) == policy.Plan(3.26, INT8)


def test_more_tries_on_a_noisy_set_need_a_margin():
    assert policy.most_drop(1.0, error=2.0, tries=1, examples=500) == 1
    assert policy.most_drop(1.0, error=0.1, tries=3, examples=500) == pytest.approx(0.852, abs=1e-3)
    assert policy.most_drop(1.0, error=2.0, tries=3, examples=500) == 0.75
    assert policy.most_drop(1.0, error=2.0, tries=3, examples=125) == 0.8


def test_the_time_is_shared_among_the_candidates_to_come(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 100)
    rows = [{"cost_reduction": 1, "drop": 0, "export_seconds": seconds} for seconds in (20, 30)]
    # 10 s are kept for the test data, and 30 for each candidate's export.
    assert Budget(1010, rows, 1).end_of_training(1) == 100 + 900 / 3 - 30
    rows += [{"cost_reduction": 2.5}, {"cost_reduction": 4}]
    assert Budget(1010, rows, 1).end_of_training(1) == 1010 - 10 - 30
    allowed = [
        (budget.allows_export(), budget.allows_training())
        for budget in (Budget(deadline, rows, 1) for deadline in (139, 140, 230))
    ]
    assert allowed == [(False, False), (True, False), (True, True)]


def test_the_drops_error_is_that_of_paired_differences():
    before, after = np.random.default_rng(0).random((2, 20)) < 0.7
    folds = ([np.delete(right, n).mean() for n in range(20)] for right in (before, after))
    expected = 100 * np.std(before.astype(int) - after, ddof=1) / 20**0.5
    assert measuring.error_and_reach(*folds) == pytest.approx(
        (expected, 2.093 * expected), rel=1e-3
    )


@pytest.mark.parametrize(
    ("limit", "epochs", "expected"),
    [
        (0.72, 100, [(0.6, 1), (0.7, 1), (0.8, 1), (0.75, 0.5), (0.725, 0.25)]),
        (0.72, 7, [(0.6, 1), (0.7, 1), (0.8, 1)]),
        (0.33, 100, [(0.4, 1), (0.3, 1), (0.35, 0.5), (0.325, 0.25)]),
        (1.0, 100, [(0.6, 1), (0.7, 1), (0.8, 1), (0.9, 1)]),
    ],
)
def test_the_adaptive_loop_moves_as_nncfs_does(limit, epochs, expected):
    asked = []

    def attempt(rate, factor, most):
        asked.append((rate, factor))
        return Attempt(rate, rate <= limit, 1 if rate <= limit else most)

    keys = AccuracyAware(maximal_total_epochs=epochs, patience_epochs=3)
    accuracy_aware.adapt(keys, Attempt(0.5, limit >= 0.5, 2), attempt)
    assert asked == expected


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    run = tmp_path_factory.mktemp("digits")
    run_experiment(loading.load("digits", [], ["trainer.train_steps=200"]), run)
    return run


@pytest.mark.parametrize(
    ("mode", "params", "rates"),
    [
        ("early_exit", {"maximal_total_epochs": 9}, [0.3]),
        (
            "adaptive_compression_level",
            {
                "initial_training_phase_epochs": 9,
                "patience_epochs": 1,
                "initial_compression_rate_step": 0.2,
                "maximal_total_epochs": 3,
            },
            [0.3, 0.5],
        ),
    ],
)
def test_nncfs_accuracy_aware_training_on_digits(mode, params, rates, digits, tmp_path):
    sparsity = {"sparsity_target": 0.3, "sparsity_target_epoch": 2}
    recipe = {
        "compression": {"algorithm": "magnitude_sparsity", "params": sparsity},
        "accuracy_aware_training": {
            "mode": mode,
            "params": {"maximal_relative_accuracy_degradation": 5, **params},
        },
    }
    (tmp_path / "nncf.json").write_text(json.dumps(recipe))
    keys = f"task.init_checkpoint={digits},trainer.optimizer_config.learning_rate."
    keys += "cosine.initial_learning_rate=0.001"
    results = run_experiment(
        loading.load("digits", [], [keys], tmp_path / "nncf.json"), tmp_path / "run"
    )
    account = results["accuracy_aware"]
    assert account["floor"] == pytest.approx(0.95 * toy.results(digits)["validation"]["accuracy"])
    assert [each["rate"] for each in account["attempts"]] == rates
    # It is good enough after one epoch too, but not yet sparse enough.
    assert account["attempts"][0]["epochs"] == 2
    assert results["model"]["sparsity"] == pytest.approx(rates[-1], abs=0.001)
    assert results["validation"]["accuracy"] >= account["floor"]


def test_the_adaptive_loop_ends_where_no_more_can_be_pruned(digits, tmp_path):
    keys = f"""
task:
  init_checkpoint: {digits}
  techniques: [{{type: filter_pruning, ratio: 0.25, start: 0, rounds: 1, round_to: 64}}]
trainer: {{train_steps: 2}}
accuracy_aware:
  mode: adaptive_compression_level
  maximal_relative_accuracy_degradation: 100
  initial_compression_rate_step: 0.7
"""
    account = run_experiment(loading.load("digits", [], [keys]), tmp_path)["accuracy_aware"]
    assert [each["rate"] for each in account["attempts"]] == [0.25]


def test_compress_on_digits_is_stopped_and_goes_on(digits, cli, tmp_path, monkeypatch):
    # A stand-in for a device, on which time follows the size of the file.
    code = "import os, sys; print(os.path.getsize(sys.argv[1]) / 1e5)"
    timer = f'--latency_command={sys.executable} -c "{code}"'
    flags = (
        "compress",
        f"--model_dir={digits}",
        f"--output={tmp_path / 'out'}",
        "--max_drop=3",
        timer,
    )
    plan, most = policy.next_plan, [2]

    def limited(done, *more):
        if len(done) == most[0] == 2:
            raise KeyboardInterrupt
        return plan(done, *more) if len(done) < most[0] else None

    monkeypatch.setattr(command.policy, "next_plan", limited)
    assert cli(*flags).status == 130
    first = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (first["precision"], first["compression"]["winner"]) == ("int8", 1)
    most[0] = 3
    report = cli(*flags, "--json").json()
    *cheap, cut = report["compression"]["candidates"]
    assert cheap == first["compression"]["candidates"]
    assert report["compression"]["winner"] == 2
    assert cut["bytes"] == (tmp_path / "out" / "model.tflite").stat().st_size < cheap[1]["bytes"]
    assert cut["drop_low"] <= cut["drop"] <= min(3, cut["drop_high"])
    again = run_experiment(
        loading.load(files=[tmp_path / "out" / "reproduce.yaml"]), tmp_path / "again", "train"
    )
    assert again["weights_sha256"] == report["weights_sha256"]
    assert "another max_drop" in cli(*flags, "--max_drop=4").err


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--max_drop=-1", 2, "max_drop"),
        ("--params_override=task.validation_fraction=0", 2, "this run has none"),
        ("--latency_command=nosuchprogram", 2, "no program"),
        (f"--latency_command={sys.executable} -c \"exit('no device')\"", 1, "no device"),
    ],
)
def test_compress_says_what_is_wrong(flag, status, message, digits, cli, tmp_path):
    outcome = cli(
        "compress", f"--model_dir={digits}", f"--output={tmp_path / 'out'}", "--max_drop=1", flag
    )
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert not (tmp_path / "out").exists()
