"""Communication between the workers of one run. With one process, each function is trivial.

Every worker must make the same calls in the same order, inside the strategy's scope.
"""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from hedgerow.errors import RunError, UserError

Arrays = Mapping[str, np.ndarray]


def size() -> int:
    """Counts the workers."""
    strategy = tf.distribute.get_strategy()
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return 1
    return strategy.num_replicas_in_sync // len(strategy.extended.worker_devices)


def is_chief() -> bool:
    """Whether this is the one process that writes."""
    return size() == 1 or tf.distribute.get_strategy().extended.should_checkpoint


def gather(arrays: Arrays) -> list[Arrays]:
    """Collects every worker's `arrays`, the chief's first. Their shapes may differ."""
    if size() == 1:
        return [arrays]
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    # Collective operations take numbers, and no bytes.
    words = np.frombuffer(packed.getvalue() + bytes(-packed.tell() % 8), np.int64)
    lengths = _joined(np.array([len(words)], np.int64))
    pieces = np.split(_joined(words), np.cumsum(lengths)[:-1])
    return [dict(np.load(io.BytesIO(piece.tobytes()))) for piece in pieces]


def gather_texts(text: str) -> list[str]:
    return [str(each["text"]) for each in gather({"text": np.array(text)})]


def largest(*numbers: int) -> list[int]:
    """Returns the maximum of each of `numbers` over all workers."""
    rows = np.array([numbers], np.int64)
    return (rows if size() == 1 else _joined(rows)).max(axis=0).tolist()


def follow_chief(variables: Iterable[tf.Variable]) -> None:
    """Gives the variables the chief's values, since other processors may round otherwise."""
    named = {str(place): each for place, each in enumerate(variables if size() > 1 else ())}
    chiefs = gather({name: each.numpy() for name, each in named.items()} if is_chief() else {})[0]
    for name, variable in named.items():
        variable.assign(chiefs[name])


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Raises on every worker the error that any one of them meets in this block."""
    try:
        yield
    except (UserError, RunError, OSError) as error:
        gather_texts(f"{type(error).__name__} {error}")
        raise
    for number, text in enumerate(gather_texts("")):
        if text:
            kind, _, message = text.partition(" ")
            raise (UserError if kind == "UserError" else RunError)(f"worker {number}: {message}")


def on_chief(action: Callable[[], object]) -> None:
    """Runs `action` on the chief while the other workers wait."""
    with failing_together():
        if is_chief():
            action()


def _joined(rows: np.ndarray) -> np.ndarray:
    strategy = tf.distribute.get_strategy()
    local = len(strategy.extended.worker_devices)
    # Each worker speaks through its first replica.
    shares = strategy.experimental_distribute_values_from_function(
        lambda replica: tf.constant(rows[:0] if replica.replica_id_in_sync_group % local else rows)
    )
    return strategy.gather(shares, 0).numpy()
