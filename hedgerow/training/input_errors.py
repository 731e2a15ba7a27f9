"""Recovers an error of ours that was raised inside a `tf.data` pipeline."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from hedgerow.errors import RunError, UserError


@contextlib.contextmanager
def user_errors_from_inputs() -> Iterator[None]:
    """Raises a `UserError` or `RunError` again that TensorFlow has wrapped in its own error."""
    try:
        yield
    except tf.errors.OpError as error:
        for kind in (UserError, RunError):
            if match := re.search(rf"{kind.__name__}: (.+)", error.message):
                raise kind(match[1]) from None
        raise
