"""What decides a run's arithmetic: its precision, its seed and its processor."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow import processor
from hedgerow.configs.experiment import RuntimeConfig
from hedgerow.distributed import strategies

logger = logging.getLogger(__name__)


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
    return config.distribution_strategy != "tpu" and not strategies.gpu_count(config)
