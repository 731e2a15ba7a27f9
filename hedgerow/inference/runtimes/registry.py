"""Finds the runtime of a format."""

import importlib
from collections.abc import Callable
from typing import TypeVar

from hedgerow.errors import UserError
from hedgerow.inference.runtimes.runtime import Runtime

R = TypeVar("R", bound=type[Runtime])

_PACKAGES = {"litert": "ai-edge-litert", "onnx": "onnxruntime"}
_RUNTIMES: dict[str, type[Runtime]] = {}


def register_runtime(format_name: str) -> Callable[[R], R]:
    """A class decorator that has `hedgerow.load` open exports of that format with the class.

    Example:
        @hedgerow.register_runtime("my_format")
        class MyRuntime(hedgerow.Runtime):
            file = "model.bin"

            def __init__(self, path, threads): ...
            def invoke(self, pixels): ...
    """

    def add(cls: R) -> R:
        if format_name in _RUNTIMES:
            raise UserError(f"the format {format_name} already has a runtime. Choose another name.")
        _RUNTIMES[format_name] = cls
        return cls

    return add


def find(format_name: str) -> type[Runtime]:
    if format_name in _PACKAGES:
        try:
            importlib.import_module(f"{__package__}.{format_name}")
        except ImportError as error:
            raise UserError(
                f"a {format_name} file needs its runtime ({error}). "
                f"Run `pip install {_PACKAGES[format_name]}`."
            ) from None
    if format_name not in _RUNTIMES:
        raise UserError(
            f"no runtime is registered for the format {format_name}. Import the module that "
            "registers it, or name that module with --import_module."
        )
    return _RUNTIMES[format_name]
