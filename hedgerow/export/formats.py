"""Each format's file name, writer and runtime, imported only when it is used."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hedgerow.export.runtime import Runtime
from hedgerow.export.serving import Serving


class Format(NamedTuple):
    file: str
    write: Callable[[Serving, Path], None]
    load: Callable[[Path, int], Runtime]
    """Takes the file and a number of threads."""
    default_batch: int | None = None


def get(name: str) -> Format:
    if name == "litert":
        from hedgerow.export import litert

        return Format("model.tflite", litert.write, litert.LiteRTRuntime, default_batch=1)
    if name == "onnx":
        from hedgerow.export import onnx_format

        return Format("model.onnx", onnx_format.write, onnx_format.OnnxRuntime)
    from hedgerow.export import saved_model

    return Format("saved_model", saved_model.write, saved_model.TensorFlowRuntime.load)
