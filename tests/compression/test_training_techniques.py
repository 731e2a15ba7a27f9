import json
import os
import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import interpreter as litert
from PIL import Image
from scipy import special

from hedgerow import UserError, loader, resolve, run_experiment
from hedgerow.configs.export import ExportOptions
from hedgerow.core.task_factory import get_task
from hedgerow.evaluation.analyze import analyze
from hedgerow.runs import checkpoints, opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.shipping.export import export
from hedgerow.tasks import divergences
from hedgerow.training.interruption import Interrupted
from tests import toy

INT8 = ExportOptions(format="litert", precision="int8")
SGD = "trainer.optimizer_config={optimizer: {type: sgd}, warmup: {type: null}}"


@pytest.fixture
def run(toy_data, trained, tmp_path):
    """Trains the toy classifier further, and gives the results and the stored weights."""

    def train(techniques, *more, name="run", steps=4, task="classification"):
        keys = json.dumps(
            {"task": {"techniques": techniques, "init_checkpoint": str(trained(task))}}
        )
        results = run_experiment(
            toy.config(task, toy_data[task], keys, *more, steps=steps), tmp_path / name, "train"
        )
        return results, checkpoints.read_weights(tmp_path / name / f"ckpt-{steps}")

    return train


def test_the_export_has_the_trained_ranges_bits_and_float_layers(run, tmp_path):
    narrow = {"layers": ["backbone/conv2"], "weight_bits": 4}
    _, saved = run([{"type": "quantization", "exclude": ["backbone/conv4"], "overrides": [narrow]}])
    export(tmp_path / "run", tmp_path / "out", INT8)
    tensors = litert.Interpreter(str(tmp_path / "out" / "model.tflite")).get_tensor_details()
    (output,) = (t for t in tensors if list(t["shape"]) == [1, 32, 32, 8])
    assert output["quantization"][0] == pytest.approx(
        saved["backbone/conv1/rounding/range"][1] / 255, rel=1e-5
    )
    bits = {layer["name"]: layer["bits"] for layer in analyze(tmp_path / "run")["layers"]}
    assert [bits[f"backbone/conv{n}"] for n in (1, 2, 4)] == [8, 4, 32]
    assert np.float32 in [t["dtype"] for t in tensors if list(t["shape"]) == [32, 3, 3, 16]]


@pytest.mark.parametrize("ranges", ["tracked", "learned", "pact"])
def test_ranges_and_batch_norm_move_until_they_are_frozen(ranges, run, tmp_path):
    keys = {
        "type": "quantization",
        "ranges": ranges,
        "freeze_ranges_at": 2,
        "freeze_batch_norm_at": 2,
    }
    keys |= {"activation_bits": 4, "calibration_batches": 1}
    run([keys], SGD, "trainer={checkpoint_interval: 1, max_to_keep: 9}")
    saved = [checkpoints.read_weights(tmp_path / "run" / f"ckpt-{step}") for step in (1, 2, 4)]
    for ending in ("/range", "/moving_mean"):
        first, second, last = (
            np.concatenate([v for n, v in sorted(s.items()) if n.endswith(ending)]) for s in saved
        )
        assert not np.array_equal(first, second)
        np.testing.assert_array_equal(second, last)


def test_a_multiplier_scales_the_update_of_its_layers_only(run, trained):
    start = checkpoints.read_weights(trained("classification") / "ckpt-200")
    rate = "trainer.optimizer_config.warmup.type=null"
    _, plain = run([{"type": "learning_rate_multiplier", "multiplier": 1}], rate, name="a", steps=1)
    _, slowed = run(
        [{"type": "learning_rate_multiplier", "multiplier": 0.25}], rate, name="b", steps=1
    )
    for name, factor in (("backbone/conv2/kernel", 0.25), ("head/logits/kernel", 1)):
        assert np.abs(plain[name] - start[name]).max() > 1e-3
        np.testing.assert_allclose(
            slowed[name] - start[name], factor * (plain[name] - start[name]), atol=1e-6
        )


def test_frozen_layers_keep_their_weights_and_statistics(run, trained):
    start = checkpoints.read_weights(trained("classification") / "ckpt-200")
    _, saved = run([{"type": "freeze", "exclude": "*4"}])
    changed = {
        name.rpartition("/")[0] for name in start if not np.array_equal(start[name], saved[name])
    }
    assert changed == {"backbone/conv4", "backbone/norm4", "head/logits"}


def test_the_divergence_is_kullback_leiblers():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 4, 5)).astype("f")
    expected = special.rel_entr(special.softmax(theirs / 2, 1), special.softmax(ours / 2, 1)).sum(1)
    np.testing.assert_allclose(
        divergences.of_classes(tf.constant(ours), tf.constant(theirs), 2).values,
        expected,
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("task", "size", "metric", "least"),
    [
        ("classification", "24,24", "accuracy", 0.9),
        pytest.param("segmentation", "32,48", "mean_iou", 0.6, marks=pytest.mark.slow),
        ("detection", "64,80", "AP50", 0.15),
        *(
            pytest.param(task, "64,80", "AP50", 0.15, marks=pytest.mark.slow)
            for task in toy.DETAILED
        ),
    ],
)
def test_a_student_of_another_size_learns_from_the_teacher_alone(
    task, size, metric, least, trained, toy_data, tmp_path
):
    teacher = shutil.copytree(trained(task), tmp_path / "teacher")
    keys = f"task.model.input_size=[{size},3],"
    keys += f"task.techniques=[{{type: distillation, teacher: {teacher}, hardness: 1}}]"
    config = toy.config(task, toy_data[task], keys, steps=120)
    run_experiment(config, tmp_path / "run", "train")
    shutil.rmtree(teacher)
    assert run_experiment(config, tmp_path / "run", "eval")["validation"][metric] >= least


def test_a_smaller_classifiers_teacher_sees_the_picture_unblurred(trained, toy_data):
    teacher = trained("classification")
    distillation = f"task.techniques=[{{type: distillation, teacher: {teacher}, temperature: 1}}]"

    def task_at(side, *more):
        keys = f"task.model.input_size=[{side},{side},3]"
        config = toy.config("classification", toy_data["classification"], keys, *more)
        return get_task(resolve(config).task)

    def first_batch(task):
        return next(iter(task.build_inputs(task.config.train_data)))

    student = task_at(12, distillation)
    model = student.start_training(student.build_model())
    batch, sharp = first_batch(student), first_batch(task_at(32))
    np.testing.assert_array_equal(batch["label"], sharp["label"])
    small = [Image.fromarray(x).resize((12, 12), Image.BILINEAR) for x in sharp["image"].numpy()]
    np.testing.assert_allclose(batch["image"], np.array(small, float), atol=1)

    outputs, losses = student.forward(batch, model, training=False)
    teachers_model = opening.load_model(task_at(32), RunDirectory(teacher).find_checkpoint()[1])
    answers = teachers_model(sharp["image"])
    expected = special.rel_entr(special.softmax(answers, 1), special.softmax(outputs, 1)).sum(1)
    hardness = student.config.techniques[0].hardness
    np.testing.assert_allclose(losses["distillation_loss"].values, hardness * expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("task", "more", "message"),
    [
        ("detection", "", "another task"),
        ("classification", "task.class_names=[red,green,blue,pink]", "has the classes blue"),
    ],
)
def test_a_teacher_that_means_something_else_is_refused(task, more, message, run, trained):
    with pytest.raises(UserError, match=message):
        run([{"type": "distillation", "teacher": str(trained(task))}], more)


@pytest.mark.slow
def test_two_replicas_match_one(run):
    techniques = [
        {"type": "magnitude_pruning", "start": 0, "schedule": "one_shot"},
        {"type": "learning_rate_multiplier"},
        {"type": "quantization", "layers": "head"},
    ]
    synced = f"{SGD},task.model.norm_activation.use_sync_bn=true"
    _, one = run(techniques, synced, name="one")
    _, two = run(
        techniques,
        synced,
        "runtime={distribution_strategy: mirrored, num_cpu_devices: 2}",
        name="two",
    )
    for name, value in one.items():
        np.testing.assert_allclose(two[name], value, atol=1e-4, err_msg=name)


def test_pruning_distillation_and_quantization_stack_in_mixed_precision(run, trained, tmp_path):
    techniques = [
        {"type": "quantization", "start": "50%"},
        {"type": "filter_pruning", "keep_macs": 0.6, "batches": 2, "rounds": 1},
        {"type": "magnitude_pruning", "final_sparsity": 0.6},
        {"type": "distillation", "teacher": str(trained("classification"))},
    ]
    results, _ = run(techniques, "runtime.mixed_precision_dtype=bfloat16", steps=60)
    dense = json.loads((trained("classification") / "results.json").read_text())["model"]
    assert results["model"]["macs"] <= 0.6 * dense["macs"]
    assert results["model"]["sparsity"] >= 0.59
    assert export(tmp_path / "run", tmp_path / "out", INT8)["validation"]["accuracy"] > 0.9


def test_stages_chain_resume_and_repeat(toy_data, cli, tmp_path):
    stages = [
        {"name": "dense"},
        {
            "name": "narrow",
            "task": {"techniques": [{"type": "filter_pruning", "batches": 1, "rounds": 1}]},
        },
        {
            "name": "taught",
            "task": {"techniques": [{"type": "distillation", "teacher": "stage://dense"}]},
            "trainer": {"train_steps": 6, "optimizer_config.optimizer.type": "sgd"},
        },
    ]
    config = toy.config(
        "classification", toy_data["classification"], json.dumps({"stages": stages})
    )
    results = run_experiment(config, tmp_path / "a", "train")
    dense, narrow, taught = (stage["model"]["macs"] for stage in results["stages"])
    assert taught == narrow <= dense / 2
    assert tf.train.latest_checkpoint(tmp_path / "a").endswith("03-taught/ckpt-6")
    assert results["train"]["learning_rate"] == pytest.approx(
        0.01 * (1 + np.cos(np.pi * 5 / 6)) / 2, rel=1e-4
    )

    stored, loops = loader.load(files=[tmp_path / "a" / "params.yaml"]), iter(range(1, 99))
    with pytest.raises(Interrupted):
        run_experiment(
            stored,
            tmp_path / "b",
            "train",
            train_actions=[lambda _: next(loops) == 6 and os.kill(os.getpid(), signal.SIGTERM)],
        )
    assert (
        run_experiment(stored, tmp_path / "b", "train")["weights_sha256"]
        == results["weights_sha256"]
    )

    moved = shutil.move(tmp_path / "b", tmp_path / "moved")
    assert cli("analyze", "--model_dir", moved, "--json").json()["total"]["macs"] == taught


def test_sensitivity_measures_each_layer_and_suggests_a_config_that_trains(trained, cli, tmp_path):
    report = cli(
        "sensitivity", "--model_dir", trained("segmentation"), "--output", tmp_path, "--json"
    ).json()
    rows = {row["layer"]: row for row in report["layers"]}
    assert rows["backbone/conv1"]["sparsity_0.9"] > 10 > abs(rows["backbone/conv1"]["int8"])
    assert rows["head/output"]["filters_0.5"] is None
    assert (tmp_path / "sensitivity.png").stat().st_size > 10_000
    suggested = loader.load(
        files=[tmp_path / "suggested.yaml"], params_overrides=["trainer.train_steps=4"]
    )
    assert run_experiment(suggested, tmp_path / "run", "train")["model"]["sparsity"] > 0.1
