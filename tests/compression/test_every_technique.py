"""Every technique on every task: train, resume bit for bit, export, and run the export."""

import itertools
import json
import re
import shutil

import pytest

from hedgerow import run_experiment
from hedgerow.configs.export import ExportOptions
from hedgerow.configs.task import _TECHNIQUES
from hedgerow.shipping.export import export
from tests import toy

# Several share a run, since nearly all of a run's time goes into tracing its graph.
STACKS = [
    {
        "magnitude_pruning": {"final_sparsity": 0.3},
        "freeze": {"layers": "backbone/*1"},
        "learning_rate_multiplier": {},
        "weight_decay": {"end": 5},
    },
    {
        "learned_sparsity": {"final_sparsity": 0.1, "layers": "backbone"},
        "filter_pruning": {"keep_macs": 0.8, "batches": 2, "rounds": 2, "end": 5},
    },
    {
        "constant_sparsity": {},
        "distillation": {"features": {"backbone/conv2": "backbone/conv3"}},
        "quantization": {"start": 1, "calibration_batches": 2, "freeze_batch_norm_at": 5},
    },
]


def test_no_technique_is_left_out():
    assert {name for stack in STACKS for name in stack} == _TECHNIQUES.keys() - {"probe"}


def _cases():
    """The quick tests cover each mobile starter and each stack once, and the slow ones the rest."""
    quick = list(zip(toy.MOBILE, STACKS, strict=True))
    for task, stack in itertools.product(toy.EVERY, STACKS):
        marks = () if (task, stack) in quick else pytest.mark.slow
        yield pytest.param(task, stack, marks=marks, id=f"{task}-{'+'.join(stack)}")


@pytest.mark.parametrize(("task", "stack"), list(_cases()))
def test_it_trains_resumes_and_exports(task, stack, trained, toy_data, tmp_path):
    source = str(trained(task))
    if task == toy.YOLOX:
        stack = json.loads(re.sub(r"conv(\d)", r"level\1/mix/conv", json.dumps(stack)))
    techniques = [
        {"type": name, **keys, **({"teacher": source} if name == "distillation" else {})}
        for name, keys in stack.items()
    ]
    more = {
        "task": {"techniques": techniques, "init_checkpoint": source},
        "trainer": {"optimizer_config.ema": {}},
    }
    config = toy.config(task, toy_data[task], json.dumps(more), steps=6)
    digest = run_experiment(config, tmp_path / "a", "train")["weights_sha256"]
    # What a run that was killed after its checkpoint at step 3 leaves behind.
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns("ckpt-6*"))
    assert run_experiment(config, tmp_path / "b", "train")["weights_sha256"] == digest
    precision = "int8" if "quantization" in stack else "float32"
    options = ExportOptions(format="litert", precision=precision, max_drop=100)
    report = export(tmp_path / "b", tmp_path / "export", options)
    assert report["weights_sha256"] == digest
    assert abs(report["drop"]) < (8 if precision == "int8" else 0.01)
