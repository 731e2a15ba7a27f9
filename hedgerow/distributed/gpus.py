"""What this machine's NVIDIA GPUs can do, and why TensorFlow may not see them."""

import importlib.metadata
import os
import shutil
import subprocess

import tensorflow as tf

# CUDA 12, which TensorFlow is built on, runs on no older driver.
_LEAST_DRIVER = 525
_BFLOAT16_FROM, _FLOAT16_FROM = (8, 0), (7, 0)


def names(count: int) -> list[str]:
    """Returns the product names of the first `count` GPUs that TensorFlow sees."""
    return [details.get("device_name", "GPU") for details in _details(count)]


def fast_dtype(count: int) -> str:
    """Returns the 16-bit type that the first `count` GPUs have tensor cores for, or float32."""
    oldest = min(details.get("compute_capability") or (0, 0) for details in _details(count))
    if oldest >= _BFLOAT16_FROM:
        return "bfloat16"
    return "float16" if oldest >= _FLOAT16_FROM else "float32"


def why_unused() -> str | None:
    """Explains why TensorFlow misses a GPU that the driver has, or returns None if it does not."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or tf.config.list_physical_devices("GPU") or not (found := _ask_driver()):
        return None
    name, driver = found
    if not tf.test.is_built_with_cuda():
        why = "this build of TensorFlow has no CUDA. Use the `tensorflow` package on x86-64 Linux"
    elif int(driver.partition(".")[0]) < _LEAST_DRIVER:
        why = f"its driver, {driver}, is too old. Install version {_LEAST_DRIVER} or later"
    elif not any(importlib.metadata.distributions(name="nvidia-cudnn-cu12")):
        why = "CUDA's libraries are missing. In hedgerow's clone, run: pip install '.[gpu]'"
    else:
        why = "it did not start. Check CUDA_VISIBLE_DEVICES, and pass --verbosity=1 to see why"
    return f"TensorFlow cannot use this machine's {name}: {why}"


def _details(count: int) -> list[dict]:
    present = tf.config.list_physical_devices("GPU")
    return [tf.config.experimental.get_device_details(gpu) for gpu in present[:count]]


def _ask_driver() -> tuple[str, str] | None:
    """The first GPU's name and the driver's version."""
    if (program := shutil.which("nvidia-smi")) is None:
        return None
    query = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    name, _, driver = answer.stdout.partition("\n")[0].rpartition(", ")
    return (name, driver) if answer.returncode == 0 and driver[:1].isdigit() else None
