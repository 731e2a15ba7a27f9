"""One trial, in a process of its own, so that a search's memory does not grow with its trials."""

import functools
import logging
import multiprocessing
import tempfile
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import RunError, UserError

Message = tuple[str, Any]
"""`costs` by name; each `validation`'s main metric; then the `result`, or an `error`'s text."""

# Each process is a fork of one that has only imported, so a trial starts at once.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["hedgerow.workflows.train", "official.vision"])


def messages(
    make: Callable[[], ExperimentConfig], folder: Path, timed: bool, set_up: Callable[[], None]
) -> Generator[Message, None, None]:
    """The trial waits after each message until the next is asked for, and ends on `close`."""
    ours, theirs = _PROCESSES.Pipe()
    process = _PROCESSES.Process(target=_work, args=(make, folder, timed, set_up, theirs))
    process.start()
    theirs.close()
    try:
        while True:
            yield ours.recv()
            ours.send(None)
    except (EOFError, BrokenPipeError):
        process.join()
        yield "error", f"its process ended with status {process.exitcode}, perhaps out of memory"
    finally:
        process.kill()
        process.join()


def _work(
    make: Callable[[], ExperimentConfig],
    folder: Path,
    timed: bool,
    set_up: Callable[[], None],
    pipe: Connection,
) -> None:
    from hedgerow.core import runtime
    from hedgerow.workflows import resolving
    from hedgerow.workflows.train import run_experiment

    def tell(kind: str, value: Any) -> None:
        pipe.send((kind, value))
        pipe.recv()

    set_up()
    logging.getLogger("hedgerow").setLevel(logging.ERROR)
    try:
        config = make()
        config.trainer.override({"score_test_data": False, "max_to_keep": 1})
        runtime.prepare_devices(config.runtime)
        task = resolving.resolve_with_task(config)[1]
        if not task.has_data(task.config.validation_data):
            raise UserError("a search needs validation data. Set task.validation_fraction.")
        tell("costs", _costs(task, timed))
        metric = task.main_metric
        report = [lambda figures: tell("validation", figures[metric])]
        results = run_experiment(config, folder, eval_actions=report)
        tell("result", (metric, results["validation"][metric]))
    except (EOFError, ConnectionError, KeyboardInterrupt):
        return
    except Exception as error:  # Whatever one candidate does, the search goes on.
        known = isinstance(error, UserError | RunError)
        tell("error", str(error) if known else f"{type(error).__name__}: {error}")


def _costs(task: Any, timed: bool) -> dict[str, float]:
    """Of the model as its techniques will leave it."""
    import numpy as np

    from hedgerow.graph import cost, folding, rounding

    model = task.apply_techniques(task.build_model())
    for step in sorted({step for technique in task.techniques for step in technique.events}):
        task.run_events(step, model, lambda weight: [weight])
    model = rounding.strip(task.finalize(model))[0]
    totals = cost.totals(cost.by_layer(model))
    costs = {name: totals[name] for name in ("macs", "parameters")}
    if timed:
        from hedgerow.export import litert, timing
        from hedgerow.export.serving import Serving

        shape = 1, *model.input_shape[1:]
        with tempfile.TemporaryDirectory() as scratch:
            litert.write(
                Serving(folding.fold(model), task.decode, shape), path := Path(scratch, "model")
            )
            call = functools.partial(litert.LiteRTRuntime(path, 1).invoke, np.zeros(shape, "f"))
            costs["latency_ms"] = timing.latencies([call])[0].median_ms
    return costs
