"""Recovers a `UserError` that was raised inside a `tf.data` pipeline."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from hedgerow.errors import UserError


@contextlib.contextmanager
def user_errors_from_inputs() -> Iterator[None]:
    """TensorFlow keeps only the text of such an error, inside one of its own."""
    try:
        yield
    except tf.errors.OpError as error:
        if match := re.search(rf"{UserError.__name__}: (.+)", error.message):
            raise UserError(match[1]) from None
        raise
