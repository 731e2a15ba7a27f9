"""Measures what a model's file costs in time and bytes, also before the model is trained."""

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras

from hedgerow.export import formats
from hedgerow.export.serving import Serving
from hedgerow.graph import folding
from hedgerow.inference.runtimes import timing
from hedgerow.shipping import export


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cost:
    latency_ms: float
    """For one image, on one thread."""
    bytes: int


@contextlib.contextmanager
def unchecked_file(
    task: Any, model: tf_keras.Model, format_name: str, int8_image: np.ndarray | None = None
) -> Iterator[Path]:
    """Yields a temporary file that is as fast and as large as the model's export would be.

    It is in float32, or with `int8_image` in int8, calibrated on those pixels alone.
    """
    file_format = formats.get(format_name)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, file_format.file)
        if int8_image is None:
            shape = file_format.default_batch, *model.input_shape[1:]
            file_format.write(Serving(folding.fold(model), task.decode, shape), file)
        else:
            export.write_int8_for_timing(task, model, int8_image, format_name, file.parent)
        yield file


def latencies_ms(
    files: Sequence[Path], format_name: str, image: np.ndarray | None = None
) -> list[float]:
    """Times the files in turns, on one thread. `image` is their input, by default plain grey."""
    runtimes, calls = [formats.get(format_name).load(file, 1) for file in files], []
    for runtime in runtimes:
        grey: np.ndarray = np.full([side or 1 for side in runtime.shape], 128, runtime.dtype)
        pixels = grey if image is None else runtime.arrange(image[None])
        calls.append(functools.partial(runtime.invoke, pixels))
    return timing.quiet_latencies_ms(calls, on_one_thread=runtimes[0].threads == 1)
