"""Joins the workers that TF_CONFIG lists, and notices when one is lost."""

import contextlib
import faulthandler
import functools
import json
import logging
import os
import signal
from collections.abc import Iterator

import tensorflow as tf

from hedgerow.distributed import cluster
from hedgerow.errors import RunError, UserError

logger = logging.getLogger(__name__)

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
_CONNECTION_ERRORS = (
    tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError,
    tf.errors.InternalError, tf.errors.DeadlineExceededError, tf.errors.FailedPreconditionError,
)  # fmt: skip


def join(timeout: float) -> tf.distribute.Strategy:
    """Waits for every worker. A process joins once, however many runs or stages it trains."""
    _check_tf_config()
    if _strategy.cache_info().currsize:
        return _strategy()
    logger.info(
        "Waiting for every worker of TF_CONFIG. If one has not started in %g s, this one gives up: "
        "check their addresses and their logs then, or raise runtime.worker_timeout.",
        timeout,
    )
    # TensorFlow waits with the interpreter locked, so no Python can run until it is done.
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)
    with open(os.devnull, "w") as nowhere:
        faulthandler.dump_traceback_later(timeout, exit=True, file=nowhere)
        try:
            return _strategy()
        finally:
            faulthandler.cancel_dump_traceback_later()
            signal.signal(signal.SIGINT, on_interrupt)


@contextlib.contextmanager
def reporting_lost_workers() -> Iterator[None]:
    """Turns TensorFlow's errors about an unreachable worker into a `RunError`."""
    try:
        yield
    except _CONNECTION_ERRORS as error:
        if cluster.size() == 1:
            raise
        logger.debug("%s", error)
        raise RunError(
            "another worker has stopped or cannot be reached. The checkpoints are whole. Run the "
            "same command again on every worker."
        ) from None


@functools.cache
def _strategy() -> tf.distribute.Strategy:
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError:
        raise UserError(
            "workers must join before TensorFlow runs anything. Start the run in a new process."
        ) from None
    except (ValueError, tf.errors.OpError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(
            f"this worker could not join ({reason}). Check that its port in TF_CONFIG is free, "
            "and start every worker again."
        ) from None


def _check_tf_config() -> None:
    try:
        config = json.loads(os.environ.get("TF_CONFIG", ""))
        role, index = config["task"]["type"], int(config["task"]["index"])
        valid = role in ("chief", "worker") and 0 <= index < len(config["cluster"][role])
    except (ValueError, LookupError, TypeError):
        valid = False
    if not valid:
        raise UserError(
            "multi_worker_mirrored needs TF_CONFIG to list the workers and name this one, as in "
            f"{_EXAMPLE}. For one machine, set runtime.distribution_strategy=mirrored."
        )
