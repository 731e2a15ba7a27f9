"""Imports what only some users have installed."""

import importlib
from types import ModuleType

from hedgerow.errors import UserError


def require(module: str, purpose: str, package: str) -> ModuleType:
    """Imports `module`, or raises an error that says that `purpose` needs `package`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs {package} ({error}). Run `pip install {package}`."
        ) from None
