"""Each format's file name, writer and runtime, imported only when it is used."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hedgerow.export.serving import Serving
from hedgerow.inference.runtimes.runtime import Runtime


class Format(NamedTuple):
    file: str
    write: Callable[[Serving, Path], None]
    load: Callable[[Path, int], Runtime]
    """Takes the file and a number of threads."""
    default_batch: int | None = None


def get(name: str) -> Format:
    if name == "litert":
        from hedgerow.export import litert
        from hedgerow.inference.runtimes.litert import LiteRTRuntime

        return Format("model.tflite", litert.write, LiteRTRuntime, default_batch=1)
    if name == "onnx":
        from hedgerow.export import onnx_format
        from hedgerow.inference.runtimes.onnx import OnnxRuntime

        return Format("model.onnx", onnx_format.write, OnnxRuntime)
    from hedgerow.export import saved_model

    return Format("saved_model", saved_model.write, saved_model.TensorFlowRuntime.load)
