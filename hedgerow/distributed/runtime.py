"""Turns the `runtime` block into a strategy and a precision."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow import processor
from hedgerow.configs.experiment import RuntimeConfig
from hedgerow.distributed import workers
from hedgerow.errors import UserError

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def distributed(config: RuntimeConfig) -> Iterator[None]:
    """The strategy's scope. Enter it before TensorFlow runs anything, which fixes its devices."""
    with (
        _build_strategy(config).scope(),
        tf.variable_creator_scope(_read_from_first_replica),
        workers.losses_reported(),
    ):
        yield


def prepare_devices(config: RuntimeConfig) -> None:
    """For a command that runs models before it trains one."""
    _build_strategy(config)


def circumstances(config: RuntimeConfig) -> dict[str, Any]:
    """What, besides the config, decides the last bits of the weights."""
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    return {
        "processor": processor.describe(),
        "threads": threads or int(os.environ.get("TF_NUM_INTRAOP_THREADS") or processor.cores()),
        "deterministic": config.deterministic,
        "dtype": compute_dtype(config),
        "replicas": tf.distribute.get_strategy().num_replicas_in_sync,
        "tensorflow": tf.__version__,
    }


def _read_from_first_replica(create: Callable[..., tf.Variable], **keys: Any) -> tf.Variable:
    """The step keeps batch norm's statistics equal on all replicas, and a mean would round them."""
    kind = keys.get("synchronization"), keys.get("aggregation")
    if kind == (tf.VariableSynchronization.ON_READ, tf.VariableAggregation.MEAN):
        keys["aggregation"] = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return create(**keys)


def _build_strategy(config: RuntimeConfig) -> tf.distribute.Strategy:
    if config.deterministic:
        tf.config.experimental.enable_op_determinism()
    if config.distribution_strategy == "tpu":
        return _tpu_strategy(config.tpu)
    if config.distribution_strategy == "multi_worker_mirrored":
        present = tf.config.list_physical_devices("GPU")
        if (wanted := _gpu_count(config)) < len(present):
            tf.config.set_visible_devices(present[:wanted], "GPU")
        return workers.join(config.worker_timeout)
    gpus = [f"GPU:{index}" for index in range(_gpu_count(config))]
    if config.distribution_strategy == "one_device":
        return tf.distribute.OneDeviceStrategy(gpus[0] if gpus else "CPU:0")
    if gpus:
        return tf.distribute.MirroredStrategy(gpus)
    # CPUs share their memory, and collective operations would clash with those of an earlier run.
    cpus = _split_cpu(config.num_cpu_devices)
    return tf.distribute.MirroredStrategy(cpus, tf.distribute.ReductionToOneDevice())


@functools.cache
def _tpu_strategy(name: str | None) -> tf.distribute.Strategy:
    if name in (None, "", "local") and not tf.config.list_physical_devices("TPU"):
        raise UserError(
            "runtime.distribution_strategy is tpu, and this machine has no TPU. To run here, pass "
            "--params_override=runtime.distribution_strategy=mirrored,"
            "runtime.mixed_precision_dtype=auto, and a smaller task.train_data.global_batch_size."
        )
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name or "local")
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    return tf.distribute.TPUStrategy(resolver)


def compute_dtype(config: RuntimeConfig) -> str:
    """The type that training computes in."""
    asked = config.mixed_precision_dtype or "float32"
    if asked != "auto":
        return asked
    is_native = (
        processor.has_bfloat16() if _on_cpu(config) else config.distribution_strategy == "tpu"
    )
    return "bfloat16" if is_native else "float32"


def warn_of_emulation(config: RuntimeConfig) -> None:
    if compute_dtype(config) == "bfloat16" and _on_cpu(config) and not processor.has_bfloat16():
        logger.warning(
            "This processor has no bfloat16 instructions, so training will be five to ten times "
            "slower than in float32. Set runtime.mixed_precision_dtype=auto."
        )


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Layers made inside this block compute in `dtype`, and keep their weights in float32."""
    before = tf_keras.mixed_precision.global_policy()
    tf_keras.mixed_precision.set_global_policy(dtype if dtype == "float32" else f"mixed_{dtype}")
    try:
        yield
    finally:
        tf_keras.mixed_precision.set_global_policy(before)


def building(config: RuntimeConfig) -> contextlib.AbstractContextManager[None]:
    """A model made inside this block has the run's seed and precision."""
    tf_keras.utils.set_random_seed(config.seed)
    return precision(compute_dtype(config))


def _on_cpu(config: RuntimeConfig) -> bool:
    return config.distribution_strategy != "tpu" and not _gpu_count(config)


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
