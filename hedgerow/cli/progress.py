"""Shows progress: a bar on a terminal, and a plain line now and then elsewhere."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import rich.console
import rich.progress

if TYPE_CHECKING:
    from hedgerow.training.loop import Progress

_SECONDS_PER_LINE = 15

Show = Callable[["Progress"], None]


def display() -> contextlib.AbstractContextManager[Show]:
    return _bar() if sys.stderr.isatty() else contextlib.nullcontext(_lines())


@contextlib.contextmanager
def counter() -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function of how many images are done, and of their total if that is known."""
    columns = (
        *(rich.progress.BarColumn(20), rich.progress.MofNCompleteColumn()),
        rich.progress.TimeRemainingColumn(),
    )
    console, shown_at = rich.console.Console(stderr=True), time.monotonic()

    def line(done: int, total: int | None) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _SECONDS_PER_LINE:
            shown_at = time.monotonic()
            print(f"predicted {done}/{total or '?'}", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield line
        return
    with rich.progress.Progress(*columns, console=console, transient=True) as bar:
        row = bar.add_task("", total=None)
        yield lambda done, total: bar.update(row, completed=done, total=total)


def _describe(progress: "Progress") -> str:
    left = datetime.timedelta(seconds=round(progress.seconds_left))
    spent = "" if progress.epsilon is None else f"ε {progress.epsilon:.2f}  "
    return (
        f"step {progress.step}/{progress.total}  loss {progress.loss:.4f}  {spent}"
        f"{progress.examples_per_second:,.1f} images/s  {left} left"
    )


@contextlib.contextmanager
def _bar() -> Iterator[Show]:
    columns = rich.progress.BarColumn(20), rich.progress.TextColumn("{task.description}")
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, transient=True) as bar:
        row = bar.add_task("starting", total=None)
        yield lambda now: bar.update(
            row, completed=now.step, total=now.total, description=_describe(now)
        )


def _lines() -> Show:
    shown_at = -float("inf")

    def show(progress: "Progress") -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _SECONDS_PER_LINE or progress.step == progress.total:
            shown_at = time.monotonic()
            print(_describe(progress), file=sys.stderr, flush=True)

    return show
