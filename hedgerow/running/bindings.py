"""Applies gin's bindings, which name what YAML cannot: Python callables."""

import contextlib
import tokenize
from collections.abc import Iterator, Sequence

import gin

import hedgerow.running.train  # noqa: F401 (registers what can be bound)
from hedgerow.errors import UserError


@contextlib.contextmanager
def applied(files: Sequence[str], bindings: Sequence[str]) -> Iterator[None]:
    try:
        try:
            gin.parse_config_files_and_bindings(files, bindings, finalize_config=False)
        except (OSError, SyntaxError, ValueError, ImportError, tokenize.TokenError) as error:
            raise UserError(
                f"gin: {' '.join(str(error).split())}. Mend the binding, and name the module of "
                "your own functions with --import_module."
            ) from None
        yield
    finally:
        gin.clear_config()
