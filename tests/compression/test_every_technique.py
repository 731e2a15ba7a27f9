"""Every technique on every task: train, resume bit for bit, export, and run the export."""

import json
import os
import signal

import pytest

from hedgerow import run_experiment
from hedgerow.configs.export import ExportOptions
from hedgerow.configs.task import _TECHNIQUES
from hedgerow.core.interruption import Interrupted
from hedgerow.workflows.export import export
from tests import toy

TECHNIQUES = {
    "magnitude_pruning": {"final_sparsity": 0.3},
    "constant_sparsity": {},
    "learned_sparsity": {"final_sparsity": 0.1},
    "filter_pruning": {"keep_macs": 0.8, "batches": 2, "rounds": 2, "end": 5},
    "quantization": {"start": 1, "calibration_batches": 2, "freeze_batch_norm_at": 5},
    "distillation": {"features": {"backbone/conv2": "backbone/conv3"}},
    "freeze": {},
    "learning_rate_multiplier": {},
    "weight_decay": {"end": 5},
}


def test_no_technique_is_left_out():
    assert TECHNIQUES.keys() == _TECHNIQUES.keys() - {"probe"}


def _stop(_):
    os.kill(os.getpid(), signal.SIGTERM)


@pytest.mark.parametrize("name", TECHNIQUES)
@pytest.mark.parametrize("task", toy.TASKS)
def test_it_trains_resumes_and_exports(task, name, trained, toy_data, tmp_path):
    source = str(trained(task))
    keys = {
        "type": name,
        **TECHNIQUES[name],
        **({"teacher": source} if name == "distillation" else {}),
    }
    more = {
        "task": {"techniques": [keys], "init_checkpoint": source},
        "trainer": {"steps_per_loop": 3, "optimizer_config.ema": {}},
    }
    config = toy.config(task, toy_data[task], json.dumps(more), steps=6)
    unbroken = run_experiment(config, tmp_path / "a", "train")
    with pytest.raises(Interrupted, match="step 3"):
        run_experiment(config, tmp_path / "b", "train", train_actions=[_stop])
    assert (
        run_experiment(config, tmp_path / "b", "train")["weights_sha256"]
        == unbroken["weights_sha256"]
    )
    precision = "int8" if name == "quantization" else "float32"
    options = ExportOptions(format="litert", precision=precision, max_drop=100)
    report = export(tmp_path / "b", tmp_path / "export", options)
    assert report["weights_sha256"] == unbroken["weights_sha256"]
    assert abs(report["drop"]) < (8 if precision == "int8" else 0.01)
