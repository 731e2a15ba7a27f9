"""One trial, in a process of its own, so that a search's memory does not grow with its trials."""

import contextlib
import logging
import multiprocessing
import os
import threading
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError
from hedgerow.tuning import loop

Message = tuple[str, Any]
"""`ready`; `costs` by name; each `validation`'s main metric; the trained model's `costs`; then the
`result`. At any point an `error`'s text may end them."""

_COUNTS = ("macs", "parameters")
# Each process is a fork of one that has only imported, so a trial starts at once.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["hedgerow.running.train", "official.vision"])


def check(config: ExperimentConfig, set_up: Callable[[], None]) -> None:
    """Refuses what would fail every trial alike, such as missing data."""
    with contextlib.closing(messages(config.replace, Path(), False, set_up)) as told:
        kind, text = next(told)
    if kind == "error":
        raise UserError(text)


def messages(
    make: Callable[[], ExperimentConfig], folder: Path, timed: bool, set_up: Callable[[], None]
) -> Generator[Message, None, None]:
    """Runs a trial, and yields its messages. It waits after each one, and ends on `close`."""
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
    from hedgerow.distributed import strategies
    from hedgerow.running import train
    from hedgerow.tasks import resolving

    def tell(kind: str, value: Any) -> None:
        pipe.send((kind, value))
        pipe.recv()

    threading.Thread(target=_end_with_the_search, daemon=True).start()
    set_up()
    logging.getLogger("hedgerow").setLevel(logging.ERROR)
    try:
        config = make()
        config.trainer.override({"score_test_data": False, "max_to_keep": 1})
        strategies.prepare_devices(config.runtime)
        resolved, task = resolving.resolve_with_task(config)
        if not task.has_data(task.config.validation_data):
            raise UserError("a search needs validation data. Set task.validation_fraction.")
        if "loss" in (metric := task.main_metric):
            raise UserError(
                f"a search maximizes the task's main_metric, which is {metric}. Set that to a "
                "figure that is better when higher."
            )
        tell("ready", None)
        tell("costs", costs := _costs(_finished_model(resolved, task), task, timed))
        report = [lambda figures: tell("validation", figures[metric])]
        results = train.run(config, folder, eval_actions=report)
        # Which channels go can depend on what was learned.
        tell("costs", costs | {name: results["model"][name] for name in _COUNTS})
        tell("result", (metric, results["validation"][metric]))
    except (EOFError, ConnectionError, KeyboardInterrupt):
        return
    except Exception as error:  # Whatever one candidate does, the search goes on.
        tell("error", loop.reason_for(error))


def _end_with_the_search() -> None:
    """Ends this process when the search's does, since one that is killed cannot stop its trial."""
    if search := multiprocessing.parent_process():
        search.join()
        os._exit(1)


def _finished_model(config: ExperimentConfig, task: Any) -> Any:
    """Builds an untrained model, shaped as the techniques of every stage will leave it."""
    from hedgerow.graph import narrowing, rounding
    from hedgerow.tasks import resolving

    model = None
    for own in [resolving.task_of(stage) for stage in config.stage_configs()] or [task]:
        if model is not None:
            own.config.model.widths = narrowing.widths(model)
        model = own.apply_techniques(own.build_model())
        for step in sorted({step for technique in own.techniques for step in technique.events}):
            own.run_events(step, model, lambda weight: [weight])
        model = rounding.strip(own.finalize(model))[0]
    return model


def _costs(model: Any, task: Any, timed: bool) -> dict[str, float]:
    from hedgerow.graph import cost
    from hedgerow.tuning import costs

    totals = cost.totals(cost.by_layer(model))
    found = {name: totals[name] for name in _COUNTS}
    if timed:
        with costs.unchecked_file(task, model, "litert") as file:
            (found["latency_ms"],) = costs.latencies_ms([file], "litert")
    return found
