import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import interpreter as litert

from hedgerow import UserError, run_experiment
from hedgerow.compression import masks
from hedgerow.configs.compression import MagnitudePruning
from hedgerow.configs.export import ExportOptions
from hedgerow.runs import checkpoints
from hedgerow.shipping.export import export
from tests import toy

KERNEL = np.random.default_rng(0).normal(size=(3, 3, 8, 6)).astype("f")


def _masks(kernels, sparsity, **keys):
    return [
        m.numpy()
        for m in masks.by_magnitude(kernels, tf.constant(sparsity), MagnitudePruning(**keys))
    ]


@pytest.mark.parametrize(
    ("keys", "halfway"),
    [
        ({}, 0.8 - 0.6 * 0.5**3),
        ({"schedule": "exponential"}, 1 - (0.8 * 0.2) ** 0.5),
        ({"schedule": "multistep", "levels": [0.5], "boundaries": [15]}, 0.5),
    ],
)
def test_schedules(keys, halfway):
    config = MagnitudePruning(start=10, end=30, initial_sparsity=0.2, **keys)
    levels = [float(masks.sparsity_at(config, step)) for step in (9, 10, 20, 30, 99)]
    assert levels == pytest.approx([0, 0.2, halfway, 0.8, 0.8])


def test_the_smallest_go_by_layer_or_over_all():
    for mask in _masks([KERNEL, 10 * KERNEL], 0.25):
        np.testing.assert_array_equal(mask, np.abs(KERNEL) > np.quantile(np.abs(KERNEL), 0.25))
    small, large = _masks([KERNEL, 10 * KERNEL], 0.25, scope="global")
    assert (small.sum() + large.sum(), small.mean() < 0.6) == (1.5 * KERNEL.size, True)
    np.testing.assert_array_equal(
        *_masks([KERNEL, 8 * KERNEL], 0.25, scope="global", importance="normed_abs")
    )


def test_blocks_go_whole():
    (mask,) = _masks([KERNEL], 0.5, block_size=[4, 1])
    means = np.abs(KERNEL).reshape(-1, 4, 6).mean(axis=1, keepdims=True)
    np.testing.assert_array_equal(mask.reshape(-1, 4, 6), np.repeat(means > np.median(means), 4, 1))


def test_two_in_every_four_stay():
    (mask,) = _masks([KERNEL], 0.5, n_of_m=[2, 4])
    runs = np.abs(KERNEL).reshape(-1, 4, 6)
    np.testing.assert_array_equal(
        mask.reshape(runs.shape), runs > np.median(runs, 1, keepdims=True)
    )


def _run(toy_data, path, techniques, *more, steps=4):
    config = toy.config(
        "classification",
        toy_data["classification"],
        f"task.techniques={techniques}",
        *more,
        steps=steps,
    )
    return run_experiment(config, path, "train")


def test_sparsity_survives_the_average_transfer_and_an_int8_export(toy_data, tmp_path):
    ema = "trainer.optimizer_config.ema={}"
    results = _run(toy_data, tmp_path / "a", "[{type: magnitude_pruning}]", ema, steps=10)
    assert results["model"]["sparsity"] == pytest.approx(0.8, abs=1e-3)
    assert results["techniques"][0]["sparsity/backbone/conv2"] == pytest.approx(0.8, abs=1e-3)
    both = "[{type: constant_sparsity}, {type: quantization}]"
    _run(toy_data, tmp_path / "b", both, ema, f"task.init_checkpoint={tmp_path / 'a'}")
    before, after = (
        checkpoints.read_weights(tmp_path / p)["backbone/conv4/kernel"]
        for p in ("a/ckpt-10", "b/ckpt-4")
    )
    np.testing.assert_array_equal(before == 0, after == 0)
    assert not np.array_equal(before, after)
    export(
        tmp_path / "b",
        tmp_path / "out",
        ExportOptions(format="litert", precision="int8", max_drop=100),
    )
    interpreter = litert.Interpreter(str(tmp_path / "out" / "model.tflite"))
    (index,) = (
        t["index"] for t in interpreter.get_tensor_details() if list(t["shape"]) == [32, 3, 3, 16]
    )
    assert not np.moveaxis(interpreter.get_tensor(index), 0, -1)[before == 0].any()


def test_the_best_checkpoint_is_a_fully_pruned_one(trained, toy_data, tmp_path):
    keys = "task.techniques=[{type: magnitude_pruning}],"
    keys += f"task.init_checkpoint={trained('classification')}"
    config = toy.config(
        "classification",
        toy_data["classification"],
        keys,
        "trainer.validation_interval=1",
        steps=10,
    )
    run_experiment(config, tmp_path)
    assert min(checkpoints.Checkpoints(tmp_path / "best").steps()) >= 7


def test_learned_gates_reach_the_target_and_keep_the_model_working(trained, toy_data, tmp_path):
    start = f"task.init_checkpoint={trained('classification')}"
    results = _run(
        toy_data, tmp_path, "[{type: learned_sparsity, final_sparsity: 0.7}]", start, steps=100
    )
    assert results["model"]["sparsity"] == pytest.approx(0.7, abs=1e-3)
    assert results["train"]["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("technique", "message"),
    [
        (
            "{type: magnitude_pruning, layers: backbone/conv9}",
            "matches no layer. Did you mean backbone/conv",
        ),
        ("{type: magnitude_pruning, end: 99}", "step 99, beyond the run's 4"),
        ("{type: magnitude_pruning, start: 3, end: 2}", "rising order"),
        (
            "{type: magnitude_pruning, n_of_m: [1, 4], final_sparsity: 0.5}",
            "set final_sparsity to 0.75",
        ),
        ("{type: constant_sparsity}", "Set task.init_checkpoint"),
        ("{type: filter_pruning, keep_macs: 0.001}", "cannot get below"),
        ("{type: freeze, layers: '*'}", "nothing to train"),
        ("{type: distillation}", "set `teacher`"),
        ("{type: distillation, teacher: nowhere}", "not a run"),
    ],
)
def test_a_fault_is_refused_before_the_first_step(technique, message, toy_data, tmp_path):
    with pytest.raises(UserError, match=message):
        _run(toy_data, tmp_path, f"[{technique}]")
    assert not list(tmp_path.glob("ckpt*"))


@pytest.mark.parametrize("sparsity", [0, 0.01, 0.37, 0.5, 0.99, 1])
def test_the_lowest_scores_go_as_a_stable_sort_has_them(sparsity):
    scores = np.random.default_rng(0).integers(6, size=200).astype("f")
    expected = np.ones(200)
    expected[np.argsort(scores, kind="stable")[: round(200 * sparsity)]] = 0
    found = masks.keep_highest([tf.constant(scores[:50]), tf.constant(scores[50:])], sparsity)
    np.testing.assert_array_equal(np.concatenate(found), expected)
