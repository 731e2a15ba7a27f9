"""Finds the runtime of a format."""

from collections.abc import Callable
from typing import TypeVar

from hedgerow.errors import UserError
from hedgerow.inference.optional import require
from hedgerow.inference.runtimes.runtime import Runtime

R = TypeVar("R", bound=type[Runtime])

BUILT_IN = {"litert": "ai-edge-litert", "onnx": "onnxruntime"}
"""The package that runs each format."""
_RUNTIMES: dict[str, type[Runtime]] = {}


def register_runtime(format_name: str) -> Callable[[R], R]:
    """Registers a `Runtime` subclass as the one that opens exports of a format.

    Args:
        format_name: What `--format` calls it.

    Returns:
        A decorator for a subclass of `Runtime`.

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
    """Returns the runtime class of a format, and imports a built-in one on first use."""
    if format_name in BUILT_IN:
        require(f"{__package__}.{format_name}", f"the format {format_name}", BUILT_IN[format_name])
    if format_name not in _RUNTIMES:
        raise UserError(
            f"no runtime is registered for the format {format_name}. Import the module that "
            "registers it, or name that module with --import_module."
        )
    return _RUNTIMES[format_name]
