import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from hedgerow import UserError, run_experiment
from hedgerow.configs.export import ExportOptions
from hedgerow.privacy.accounting import Stretch, epsilon
from hedgerow.runs.directory import RunDirectory
from hedgerow.shipping.export import export
from tests import toy

TARGET = "task={model.norm_activation.norm: group, differential_privacy_config.target_epsilon: 0.3}"
FROZEN = "task.model.norm_activation.norm=frozen_batch"
RATE = 8 / 48


@pytest.fixture(scope="module")
def private(toy_data, tmp_path_factory):
    run = tmp_path_factory.mktemp("private")
    run_experiment(toy.config("classification", toy_data["classification"], TARGET), run, "train")
    return run


def test_a_resumed_run_spends_the_same_and_stops_at_the_budget(private, tmp_path, caplog):
    unbroken = RunDirectory(private).read_results()
    spent = unbroken["privacy"]
    assert (spent["steps"], spent["sampling_rate"], spent["private"]) == (4, RATE, True)
    assert 0.299 < spent["epsilon"] <= 0.3
    assert spent["epsilon"] == epsilon([Stretch(RATE, spent["noise_multiplier"], 4)], 1e-5)
    run = shutil.copytree(private, tmp_path / "run", ignore=shutil.ignore_patterns("ckpt-4*"))
    shown = []
    longer = RunDirectory(run).config(["trainer.train_steps=9"])
    resumed = run_experiment(longer, run, "train", on_progress=shown.append)
    assert (resumed["step"], resumed["privacy"]) == (4, spent)
    assert "budget is spent" in caplog.text
    # The same public seed and the same first half, but other noise.
    assert resumed["weights_sha256"] != unbroken["weights_sha256"]
    logged = [line["epsilon"] for line in toy.history(run)]
    assert logged == [line["epsilon"] for line in toy.history(private)]
    assert shown[-1].epsilon == logged[-2]
    events = tf.compat.v1.train.summary_iterator(str(next((private / "train").iterdir())))
    assert sum(v.tag == "epsilon" for event in events for v in event.summary.value) == 4


def test_an_export_reports_epsilon_and_holds_nothing_of_the_data(private, toy_data, tmp_path):
    keys = {"format": "litert", "precision": "int8", "max_drop": 100}
    with pytest.raises(UserError, match="--calibration_data"):
        export(private, tmp_path / "a", ExportOptions(**keys))
    own = str(toy_data["classification"] / "train")
    with pytest.raises(UserError, match="private data"):
        export(private, tmp_path / "a", ExportOptions(**keys, calibration_data=own))
    public = str(toy_data["detection"] / "val")
    report = export(
        private, tmp_path / "a", ExportOptions(**keys, calibration_data=public), checkpoint="2"
    )
    assert report["privacy"]["epsilon"] == toy.history(private)[1]["epsilon"]
    pixels = np.load(tmp_path / "a" / "samples" / "0.npz")["image"].ravel()
    assert abs(np.corrcoef(pixels[3:], pixels[:-3])[0, 1]) < 0.1


def test_stages_share_one_budget_and_count_their_teacher_once(private, toy_data, tmp_path):
    taught = {"techniques": [{"type": "distillation", "teacher": "stage://a"}]}
    stages = [{"name": "a"}, {"name": "b", "task": {**taught, "train_data.global_batch_size": 4}}]
    keys = {"stages": stages, "task.init_checkpoint": str(private)}
    keys["task.differential_privacy_config.target_epsilon"] = 0.4
    config = toy.config(
        "classification", toy_data["classification"], TARGET, json.dumps(keys), steps=2
    )
    last = run_experiment(config, tmp_path, "train")["privacy"]
    first = RunDirectory(tmp_path).stage(1, "a").read_results()["privacy"]
    before = RunDirectory(private).read_results()["privacy"]
    assert last["noise_multiplier"] == pytest.approx(first["noise_multiplier"], rel=0.02)
    stretches = [
        Stretch(each["sampling_rate"], each["noise_multiplier"], steps)
        for each, steps in ((before, 4), (first, 2), (last, 2))
    ]
    assert (last["epsilon"], last["steps"]) == (epsilon(stretches, 1e-5), 8)
    assert 0.398 < last["epsilon"] <= 0.4


@pytest.mark.parametrize("task", toy.tasks("classification"))
def test_it_fine_tunes_with_every_technique_that_reads_no_data(
    task, trained, toy_data, tmp_path, caplog
):
    source, (fine, coarse) = str(trained(task)), toy.convolutions(task)
    techniques = [
        {"type": "constant_sparsity"},
        {"type": "magnitude_pruning", "final_sparsity": 0.5, "layers": fine},
        {"type": "learned_sparsity", "final_sparsity": 0.5, "layers": coarse},
        {"type": "filter_pruning", "keep_macs": 0.9, "rounds": 1},
        {"type": "distillation", "teacher": source, "features": {fine: coarse}},
        {"type": "freeze", "layers": "backbone/stem/*" if task == toy.YOLOX else "backbone/*1"},
        {"type": "learning_rate_multiplier"},
        {"type": "weight_decay"},
    ]
    keys = {
        "task": {"techniques": techniques, "init_checkpoint": source},
        "task.model.norm_activation.norm": "frozen_batch",
        "task.differential_privacy_config": {"noise_multiplier": 5, "delta": 0.5, "test_key": 1},
        "trainer.optimizer_config.ema": {},
    }
    if task in ("mobile_detection", *toy.DETAILED, toy.YOLOX):
        keys["task.train_data.parser.mosaic"] = 0
    data = shutil.copytree(toy_data[task], tmp_path / "other")
    results = run_experiment(toy.config(task, data, json.dumps(keys)), tmp_path / "run", "train")
    assert (results["privacy"]["steps"], results["privacy"]["private"]) == (4, False)
    assert results["train"]["distillation_loss"] > 0
    # The two pruned layers hold a smaller share of YOLOX's weights.
    assert results["model"]["sparsity"] > (0.04 if task == toy.YOLOX else 0.05)
    assert all(text in caplog.text for text in ("publishing one whole", "task.class_names"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("task.model.norm_activation.norm=batch", "frozen_batch"),
        ("task.train_data.mixup_and_cutmix={}", "mixup_and_cutmix to null"),
        ("task.techniques=[{type: quantization}]", "--calibration_data"),
        (
            f"{FROZEN},task.techniques=[{{type: filter_pruning, importance: taylor}}]",
            "`importance` to l2",
        ),
        ("task.differential_privacy_config.noise_multiplier=1", "Set one to null"),
        ("task.differential_privacy_config.target_epsilon=null", "set target_epsilon, or noise"),
        ("task.differential_privacy_config.noise_multipler=1", "Did you mean noise_multiplier"),
        ("task.train_data.global_batch_size=49", "from 48 examples"),
        ("runtime.mixed_precision_dtype=float16", "loss scaling"),
        ("stages=[{name: a, task: {differential_privacy_config: null}}]", "the whole run's"),
        ("task.init_checkpoint=PLAIN", "same data without privacy"),
    ],
)
def test_what_would_void_the_guarantee_is_refused(keys, message, trained, toy_data, tmp_path):
    keys = keys.replace("PLAIN", str(trained("classification")))
    with pytest.raises(UserError, match=message):
        run_experiment(
            toy.config("classification", toy_data["classification"], TARGET, keys), tmp_path
        )
    assert not list(tmp_path.glob("ckpt*"))
