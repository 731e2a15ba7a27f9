"""Each format's writer, with the runtime that opens what it writes."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hedgerow.configs.export import PRECISIONS
from hedgerow.errors import UserError, suggest
from hedgerow.inference.runtimes import registry
from hedgerow.inference.runtimes.runtime import Runtime

if TYPE_CHECKING:
    from hedgerow.export.serving import Serving

W = TypeVar("W", bound=Callable[[Any, Path], None])
Writer = Callable[["Serving", Path], None]


class Format(NamedTuple):
    file: str
    write: Writer
    load: Callable[[Path, int], Runtime]
    """Takes the file and a number of threads."""
    default_batch: int | None


# Each has a module with a `write`, imported only when it is used, and a default batch.
_BUILT_IN = {
    "litert": ("litert", 1),
    "onnx": ("onnx_format", None),
    "saved_model": ("saved_model", None),
}
_REGISTERED: dict[str, tuple[Writer, int | None]] = {}


def register_export_format(name: str, batch_size: int | None = None) -> Callable[[W], W]:
    """Adds a float32 format to `hedgerow export --format`.

    An export is checked by running it, so the format also needs `hedgerow.register_runtime`.

    Args:
        name: What `--format` calls it.
        batch_size: The input's batch when `--batch_size` is not given. None leaves it open.

    Returns:
        A decorator for `write(function, path)`. `function` is a TensorFlow concrete function from
        `image` to the task's named outputs, and `path` is the file or folder to create.

    Example:
        @hedgerow.register_export_format("my_format", batch_size=1)
        def write(function, path):
            path.write_bytes(my_converter.convert(function))
    """

    def add(write: W) -> W:
        if name in PRECISIONS:
            raise UserError(f"there is a format called {name} already. Choose another name.")

        def write_serving(serving: "Serving", path: Path) -> None:
            function = serving.function()  # It keeps the concrete function's weights alive.
            write(function.get_concrete_function(), path)

        PRECISIONS[name], _REGISTERED[name] = ("float32",), (write_serving, batch_size)
        return write

    return add


def get(name: str) -> Format:
    """Returns the format `name`, or refuses one that has no writer or no runtime."""
    if name in _BUILT_IN:
        module, batch = _BUILT_IN[name]
        write = importlib.import_module(f"{__package__}.{module}").write
    elif name in _REGISTERED:
        write, batch = _REGISTERED[name]
    else:
        raise UserError(f"there is no format {name}. {suggest(name, [*_BUILT_IN, *_REGISTERED])}")
    runtime = registry.find(name)
    return Format(runtime.file, write, runtime.load, batch)
