"""The GPU path, as far as a machine with none can show it."""

import os

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.framework import kernels

import hedgerow
from hedgerow import UserError
from hedgerow.distributed import gpus, runtime, strategies
from hedgerow.graph import cpu_kernels, repeatable
from hedgerow.tasks import resolving
from tests import toy

QUANTIZED = "task.techniques=[{type: quantization}]"
PRIVATE = (
    "task.differential_privacy_config={noise_multiplier: 1, delta: 0.001},"
    "task.class_names=[blue,green,red]"
)
# These hand out values or call functions, whose own operations are looked at.
PLUMBING = {"Placeholder", "PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf"}


@pytest.fixture
def pretend(monkeypatch):
    """Has the machine seem to hold GPUs of the given compute capabilities."""

    def install(*capabilities):
        details = [{"device_name": f"Card {c[0]}", "compute_capability": c} for c in capabilities]
        monkeypatch.setattr(strategies, "gpu_count", lambda _: len(details))
        monkeypatch.setattr(gpus, "_details", lambda count: details[:count])
        monkeypatch.setattr(cpu_kernels, "are_available", lambda: False)

    return install


def traced_step(config, **keys):
    config, task = resolving.resolve_with_task(config)
    trainer = hedgerow.Trainer(config, task, evaluate=False)
    batch = next(iter(task.build_inputs(task.config.train_data)))
    step = tf.function(
        lambda batch: task.train_step(batch, trainer.model, trainer.optimizer),
        autograph=False,
        **keys,
    )
    return step.get_concrete_function(batch), batch


@pytest.mark.parametrize(
    ("capabilities", "strategy", "said"),
    [
        ([(6, 1)], "one_device", "on Card 6, in float32"),
        ([(7, 5)], "one_device", "on Card 7, in float16"),
        ([(8, 6), (7, 0)], "one_device", "on Card 8, in bfloat16"),
        ([(8, 6), (7, 0)], "mirrored", "on Card 8, Card 7, in float16"),
    ],
)
def test_auto_takes_the_type_that_every_card_is_fast_in(pretend, capabilities, strategy, said):
    pretend(*capabilities)
    config = hedgerow.ExperimentConfig()
    config.runtime.override({"mixed_precision_dtype": "auto", "distribution_strategy": strategy})
    assert runtime.describe(config.runtime) == said
    optimizer = hedgerow.Task.create_optimizer(config.trainer.optimizer_config, config.runtime)
    assert hasattr(optimizer, "loss_scale") == said.endswith(" float16")


def test_a_private_run_never_gets_float16_from_auto(pretend, toy_data):
    pretend((7, 5))
    auto = "runtime.mixed_precision_dtype=auto"
    config = hedgerow.resolve(
        toy.config("classification", toy_data["classification"], PRIVATE, auto)
    )
    assert runtime.compute_dtype(config.runtime) == "float32"


@pytest.mark.parametrize(
    ("answer", "visible", "cure"),
    [
        ("echo 'Tesla T4, 470.82.01'", None, "Tesla T4: its driver, 470.82.01, is too old"),
        ("echo 'Tesla T4, 550.54.15'", None, "pip install '.[gpu]'"),
        ("echo 'Tesla T4, 550.54.15'", "-1", None),
        ("echo 'No devices were found'; exit 6", None, None),
    ],
)
def test_an_unused_gpu_is_explained(answer, visible, cure, tmp_path, monkeypatch, caplog):
    if tf.config.list_physical_devices("GPU") or not tf.test.is_built_with_cuda():
        pytest.skip("it needs TensorFlow's usual build, and no GPU")
    (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{answer}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "0")
    monkeypatch.setattr(gpus.importlib.metadata, "distributions", lambda name: iter(()))
    runtime.warn_of_lost_speed(hedgerow.ExperimentConfig().runtime)
    assert cure in caplog.text if cure else not caplog.text


def has_gpu_kernel(node):
    def fits(constraint):
        given = node.attr[constraint.name]
        return set(given.list.type or [given.type]) <= set(constraint.allowed_values.list.type)

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(fits, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


def lacking_gpu_kernels(step):
    if not tf.test.is_built_with_cuda():
        pytest.skip("this build of TensorFlow registers no GPU kernels")
    nodes = [node for node in repeatable.nodes(step.graph) if node.op not in PLUMBING]
    # `vectorized_map` leaves its one-example template in the graph, where it never runs.
    nodes = [node for node in nodes if "loop_body/" not in node.name or "/pfor" in node.name]
    return {node.op: node for node in nodes if not has_gpu_kernel(node)}


@pytest.mark.parametrize("dtype", ["bfloat16", pytest.param("float16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("task", toy.tasks("mobile_segmentation"))
def test_a_step_stays_on_the_gpu_and_can_repeat(task, dtype, pretend, toy_data):
    pretend((8, 0))
    keys = f"runtime.mixed_precision_dtype={dtype},runtime.deterministic=true"
    step, _ = traced_step(toy.config(task, toy_data[task], keys))
    repeatable.check(step.graph)
    assert not lacking_gpu_kernels(step)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "on_the_cpu"),
    [
        (QUANTIZED, set()),
        # Only in the few steps that choose the masks anew.
        ("task.techniques=[{type: magnitude_pruning}]", {"NthElement"}),
        ("task.techniques=[{type: filter_pruning, keep_macs: 0.5}]", set()),
        # The noise is NumPy's on purpose.
        (f"{PRIVATE},task.model.norm_activation.norm=group", {"PyFunc"}),
    ],
)
def test_techniques_and_privacy_stay_on_the_gpu(keys, on_the_cpu, pretend, toy_data):
    pretend((8, 0))
    step, _ = traced_step(toy.config("classification", toy_data["classification"], keys))
    lacking = lacking_gpu_kernels(step)
    assert lacking.keys() == on_the_cpu, list(lacking.values())


@pytest.mark.slow
@pytest.mark.parametrize("task", toy.tasks())
def test_a_step_compiles_with_xla(task, pretend, toy_data):
    # XLA has no gradient for nearest resizing, so this takes the repeatable form.
    pretend((6, 0))
    config = toy.config(task, toy_data[task], "runtime.deterministic=true")
    plain, compiled = (
        float(step(batch)["loss"])
        for step, batch in (traced_step(config, jit_compile=xla) for xla in (False, True))
    )
    assert compiled == pytest.approx(plain, rel=1e-3)


def test_a_gradient_that_cannot_repeat_is_refused_by_name(pretend, toy_data):
    pretend((6, 0))
    keys = QUANTIZED, "runtime.deterministic=true"
    config, task = resolving.resolve_with_task(
        toy.config("classification", toy_data["classification"], *keys)
    )
    with pytest.raises(UserError, match=r"the quantization technique.*deterministic=false"):
        hedgerow.Trainer(config, task, evaluate=False).train(1)


@pytest.mark.parametrize(
    "layer", [tf_keras.layers.Resizing(7, 12, "nearest"), tf_keras.layers.UpSampling2D((2, 3))]
)
def test_repeatable_resizing_equals_keras(layer):
    pixels = tf.constant(np.random.default_rng(0).normal(size=(2, 4, 5, 3)), tf.float32)
    model = tf_keras.Sequential([tf_keras.Input((4, 5, 3)), layer])

    def values_and_gradient():
        with tf.GradientTape() as tape:
            tape.watch(pixels)
            outputs = model(pixels) ** 2
        return outputs, tape.gradient(outputs, pixels)

    expected = values_and_gradient()
    repeatable.choose(model)
    for ours, theirs in zip(values_and_gradient(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
