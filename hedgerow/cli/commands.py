"""The commands. Each checks what it can before TensorFlow loads, which takes seconds."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from absl.flags import FlagValues

from hedgerow.cli import output, process
from hedgerow.configs import exp_factory, loading
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError

Run = Callable[[FlagValues], None]
_CONFIG_FLAGS = ("experiment", "config_file", "params_override")


@dataclasses.dataclass(frozen=True)
class Command:
    run: Run
    flags: tuple[str, ...]

    @property
    def summary(self) -> str:
        return str(self.run.__doc__)


COMMANDS: dict[str, Command] = {}


def _command(*flags: str) -> Callable[[Run], Run]:
    def add(run: Run) -> Run:
        COMMANDS[run.__name__] = Command(run, flags)
        return run

    return add


@_command(*_CONFIG_FLAGS, "model_dir", "mode", "gin_file", "gin_params", "dry_run", "json")
def train(flags: FlagValues) -> None:
    """Train an experiment, or go on with one that was stopped."""
    config = _config(flags)
    if flags.dry_run:
        print(loading.dump(config), end="")
        return
    if not flags.model_dir:
        raise UserError("`train` needs --model_dir, the folder that the run is kept in.")
    process.load_tensorflow()
    from hedgerow.cli import progress
    from hedgerow.workflows import bindings, train

    with bindings.applied(flags.gin_file, flags.gin_params), progress.display() as show:
        results = train.run_experiment(config, flags.model_dir, flags.mode, on_progress=show)
    if flags.json:
        output.print_json(results)
    else:
        output.print_results(results)
        print(f"The run is in {flags.model_dir}.")


@_command("json")
def experiments(flags: FlagValues) -> None:
    """List the named experiments."""
    described = {name: entry.description for name, entry in exp_factory.experiments().items()}
    if flags.json:
        output.print_json([{"name": name, "description": text} for name, text in described.items()])
    else:
        output.print_table(["experiment", "description"], described.items())


@_command(*_CONFIG_FLAGS, "output", "json")
def data(flags: FlagValues) -> None:
    """Count and check an experiment's data, and draw samples as the model will see them."""
    config = _config(flags)
    process.load_tensorflow()
    from hedgerow.workflows.inspect_data import inspect_data

    report = inspect_data(config, Path(flags.output or "hedgerow-data"))
    (output.print_json if flags.json else output.print_data)(report)


@_command("model!", "input!", "output!", "checkpoint")
def predict(flags: FlagValues) -> None:
    """Run a model on images."""
    process.load_tensorflow()
    from hedgerow.workflows.predict import predict

    outcome = predict(Path(flags.model), Path(flags.input), Path(flags.output), flags.checkpoint)
    skipped = f", and skipped {len(outcome.unreadable)} unreadable" if outcome.unreadable else ""
    print(f"Wrote {outcome.predicted:,} prediction(s) to {outcome.path}{skipped}.")


def _config(flags: FlagValues) -> ExperimentConfig:
    return loading.load(flags.experiment, flags.config_file, flags.params_override)
