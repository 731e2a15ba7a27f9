"""Turns the `runtime` block into a strategy and a precision."""

import contextlib
import logging
from collections.abc import Iterator

import tensorflow as tf
import tf_keras

from hedgerow.configs.experiment import RuntimeConfig
from hedgerow.core import processor
from hedgerow.errors import UserError

logger = logging.getLogger(__name__)


def build_strategy(config: RuntimeConfig) -> tf.distribute.Strategy:
    """Call this before TensorFlow runs anything: after that its devices are fixed."""
    if config.deterministic:
        tf.config.experimental.enable_op_determinism()
    gpus = [f"GPU:{index}" for index in range(_gpu_count(config))]
    if config.distribution_strategy == "one_device":
        return tf.distribute.OneDeviceStrategy(gpus[0] if gpus else "CPU:0")
    if gpus:
        return tf.distribute.MirroredStrategy(gpus)
    # CPUs share their memory, and collective operations would clash with those of an earlier run.
    cpus = _split_cpu(config.num_cpu_devices)
    return tf.distribute.MirroredStrategy(cpus, tf.distribute.ReductionToOneDevice())


def compute_dtype(config: RuntimeConfig) -> str:
    """The type that training computes in."""
    on_cpu = not _gpu_count(config)
    asked = config.mixed_precision_dtype or "float32"
    if asked == "auto":
        return "bfloat16" if on_cpu and processor.has_bfloat16() else "float32"
    if asked == "bfloat16" and on_cpu and not processor.has_bfloat16():
        logger.warning(
            "This processor has no bfloat16 instructions, so training will be five to ten times "
            "slower than in float32. Set runtime.mixed_precision_dtype=auto."
        )
    return asked


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Layers made inside this block compute in `dtype`, and keep their weights in float32."""
    before = tf_keras.mixed_precision.global_policy()
    tf_keras.mixed_precision.set_global_policy(dtype if dtype == "float32" else f"mixed_{dtype}")
    try:
        yield
    finally:
        tf_keras.mixed_precision.set_global_policy(before)


def _gpu_count(config: RuntimeConfig) -> int:
    present = len(tf.config.list_physical_devices("GPU"))
    if (config.num_gpus or 0) > present:
        raise UserError(
            f"runtime.num_gpus is {config.num_gpus}, but TensorFlow sees {present}. "
            f"Set runtime.num_gpus={present}."
        )
    return present if config.num_gpus is None else config.num_gpus


def _split_cpu(count: int) -> list[str]:
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or [cpu]) < count:
        try:
            parts = [tf.config.LogicalDeviceConfiguration()] * count
            tf.config.set_logical_device_configuration(cpu, parts)
        except RuntimeError:
            raise UserError(
                "runtime.num_cpu_devices must take effect before TensorFlow runs anything. "
                "Start the run in a new process."
            ) from None
    return [f"CPU:{index}" for index in range(count)]
