"""The commands. Each checks what it can before TensorFlow loads, which takes seconds."""

import dataclasses
import functools
import json
import operator
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl.flags import FlagValues

from hedgerow import loader
from hedgerow.cli import output, process
from hedgerow.commands import functions
from hedgerow.configs import exp_factory
from hedgerow.configs import space as spaces
from hedgerow.configs.auto import AutoOptions
from hedgerow.configs.compress import CompressOptions
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.export import ExportOptions
from hedgerow.errors import UserError
from hedgerow.io.storage import locate

Run = Callable[[FlagValues], None]
_CONFIG_FLAGS = (
    *("experiment", "data", "unlabelled", "start_from"),
    *("config_file", "recipe", "params_override"),
)
_SHORT_FOR = {
    "data": "task.train_data.input_path",
    "unlabelled": "task.unlabelled_data.input_path",
    "start_from": "task.init_checkpoint",
}
_EXPORT_FLAGS = [
    field.name for field in dataclasses.fields(ExportOptions) if field.name != "format"
]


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


@_command(
    *("data!", "output!", "task", "start_from", "unlabelled", "format", "max_latency_ms"),
    *("max_megabytes", "budget_minutes", "params_override", "json"),
)
def auto(flags: FlagValues) -> None:
    """Go from a folder of labelled images to the most accurate file that fits your limits."""
    started = time.monotonic()
    values = _values(flags, *(field.name for field in dataclasses.fields(AutoOptions)))
    options = AutoOptions(**{name: value for name, value in values.items() if value is not None})
    with (
        process.quiet_libraries(),
        process.stopping_in_order(),
        process.only_logging("hedgerow.tuning", "hedgerow.data.which_task"),
    ):
        from hedgerow.cli import progress
        from hedgerow.tuning.auto.command import auto

        with progress.display() as show:
            report = auto(options, Path(flags.output), started, show)
    if flags.json:
        output.print_json(report)
    else:
        output.print_auto(report)
        print(f"The export is in {flags.output}. Open {Path(flags.output, 'report.html')} first.")


@_command(*_CONFIG_FLAGS, "model_dir", "mode", "gin_file", "gin_params", "dry_run", "json")
def train(flags: FlagValues) -> None:
    """Train an experiment, or go on with one that was stopped."""
    stored = locate(flags.model_dir or "") / "params.yaml"
    if flags.model_dir and not flags.experiment and not flags.config_file and stored.exists():
        flags.config_file = [stored]
    config = _config(flags)
    if flags.dry_run:
        from hedgerow.models import matching

        matching.preview(config.task)
        print(loader.dump(config), end="")
        return
    if not flags.model_dir:
        raise UserError("`train` needs --model_dir, the folder that the run is kept in.")
    with process.quiet_libraries():
        from hedgerow.cli import progress
        from hedgerow.commands import train
        from hedgerow.running import bindings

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


@_command(*_CONFIG_FLAGS, "task", "output", "json")
def data(flags: FlagValues) -> None:
    """Count, check and split your data, and draw samples of it."""
    folder = Path(flags.output or "hedgerow-data")
    has_config = flags.experiment or flags.config_file
    if has_config and flags.task:
        raise UserError("the experiment says what the task is. Remove --task.")
    if not has_config and (not flags.data or flags.recipe or flags.unlabelled):
        raise UserError("`data` needs --data, and for a recipe or --unlabelled an --experiment.")
    with process.quiet_libraries():
        if has_config:
            from hedgerow.tasks.inspect_data import inspect_data

            report = inspect_data(_config(flags), folder)
        else:
            from hedgerow.data.describe_data import describe_path

            start = [json.dumps({"task.init_checkpoint": flags.start_from})] * bool(
                flags.start_from
            )
            report = describe_path(flags.data, flags.task, [*start, *flags.params_override], folder)
    (output.print_json if flags.json else output.print_data)(report)


@_command("data!", "output!", "model", "task", "params_override", "json")
def audit(flags: FlagValues) -> None:
    """Find wrong labels, duplicates and stray images in a data set."""
    places = flags.data, Path(flags.output), _one_model(flags) if flags.model else None
    with process.quiet_libraries(), process.stopping_in_order():
        from hedgerow.cli import progress
        from hedgerow.report.audit import audit

        with progress.counter() as show:
            summary, _ = audit(*places, flags.task, flags.params_override, show)
    if flags.json:
        output.print_json(summary)
    else:
        output.print_table(["finding", "count"], summary["findings"].items())
        print(f"The findings are in {summary['page']}.")


@_command(
    "model!", "input!", "output!", "checkpoint", "min_score", "tile_size", "format", "annotations"
)
def predict(flags: FlagValues) -> None:
    """Run a model on images or on a video."""
    places = _one_model(flags), locate(flags.input), Path(flags.output)
    if flags.format not in (None, "coco"):
        raise UserError(f"--format is {flags.format}. `predict` takes coco, or no --format.")
    with process.quiet_libraries(), process.stopping_in_order():
        from hedgerow.cli import progress
        from hedgerow.predicting.predict import CocoOptions, predict

        annotations = locate(flags.annotations) if flags.annotations else None
        coco = CocoOptions(annotations) if flags.format or annotations else None
        options = flags.checkpoint, flags.min_score, flags.tile_size
        with progress.counter() as show:
            outcome = predict(*places, *options, show, coco)
    skipped = f", and skipped {outcome.skipped:,} image(s)" if outcome.skipped else ""
    print(f"Wrote {outcome.predicted:,} prediction(s) to {outcome.path}{skipped}.")
    if outcome.coco_files:
        print(f"Wrote COCO JSON to {' and '.join(map(str, outcome.coco_files))}.")


@_command("model!", "data", "params_override", "checkpoint", "json")
def evaluate(flags: FlagValues) -> None:
    """Score a run, an export or another program's classifier on the validation and test data."""
    model = _one_model(flags)
    with process.quiet_libraries():
        results = functions.evaluate(
            model, **_values(flags, "data", "params_override", "checkpoint")
        )
    (output.print_json if flags.json else output.print_results)(results)


@_command(
    "model_dir!", "output!", "format", *_EXPORT_FLAGS, "checkpoint", "params_override", "json"
)
def export(flags: FlagValues) -> None:
    """Write a file to ship, and check it in its own runtime."""
    options = _values(flags, "format", *_EXPORT_FLAGS, "params_override", "checkpoint")
    with process.quiet_libraries(), process.stopping_in_order():
        report = functions.export_model(flags.model_dir, flags.output, **options)
    if flags.json:
        output.print_json(report)
    else:
        output.print_export(report)
        print(f"The export is in {flags.output}.")


@_command("model...!", "batch_sizes", "threads", "output", "json")
def benchmark(flags: FlagValues) -> None:
    """Time runs and exports side by side, and write traces of where the time goes."""
    counts = _counts(flags, "batch_sizes"), _counts(flags, "threads")
    with process.quiet_libraries():
        from hedgerow.evaluation.benchmark import benchmark

        models = list(dict.fromkeys(map(locate, flags.model)))
        report = benchmark(models, *counts, Path(flags.output or "hedgerow-benchmark"))
    (output.print_json if flags.json else output.print_benchmark)(report)


@_command("model_dir", "model", "checkpoint", "json")
def analyze(flags: FlagValues) -> None:
    """Count a model's parameters, arithmetic and bytes, layer by layer."""
    if bool(flags.model_dir) == bool(flags.model):
        raise UserError("`analyze` needs --model_dir, a run, or else --model, a model's file.")
    path = _one_model(flags) if flags.model else locate(flags.model_dir)
    with process.quiet_libraries():
        from hedgerow.evaluation.analyze import analyze

        report = analyze(path, flags.checkpoint)
    (output.print_json if flags.json else output.print_analysis)(report)


@_command("model_dir!", "output!", "max_drop", "checkpoint", "params_override", "json")
def sensitivity(flags: FlagValues) -> None:
    """Measure what each layer loses under sparsity, filter pruning and int8."""
    with process.quiet_libraries():
        from hedgerow.tuning.sensitivity import sensitivity

        folders = locate(flags.model_dir), Path(flags.output)
        report = sensitivity(*folders, flags.max_drop, flags.params_override, flags.checkpoint)
    (output.print_json if flags.json else output.print_sensitivity)(report)


@_command(
    *("model_dir!", "output!", "max_drop!", "budget_minutes", "format", "objective"),
    *("latency_command", "calibration_data", "unlabelled", "params_override", "json"),
)
def compress(flags: FlagValues) -> None:
    """Find the fastest or smallest file that loses no more than --max_drop."""
    from hedgerow.cli import progress

    names = (field.name for field in dataclasses.fields(CompressOptions))
    options = _values(flags, *names, "params_override")
    with (
        process.quiet_libraries(),
        process.stopping_in_order(),
        process.only_logging("hedgerow.tuning"),
        progress.display() as show,
    ):
        report = functions.compress(flags.model_dir, flags.output, on_progress=show, **options)
    if flags.json:
        output.print_json(report)
    else:
        output.print_compression(report)
        print(f"The export is in {flags.output}.")


@_command(*_CONFIG_FLAGS, "model_dir!", "space!", "trials!", "storage", "json")
def search(flags: FlagValues) -> None:
    """Search architectures and settings under a cost limit. Start it again to add a worker."""
    config = _config(flags)
    space = spaces.load(Path(flags.space), config)
    if "://" in flags.model_dir:
        raise UserError("a search needs a local --model_dir. Share it by --storage.")
    set_up = functools.partial(process.set_up, flags.verbosity, flags.import_module)
    with process.quiet_libraries(), process.stopping_in_order():
        from hedgerow.tuning.search.command import search

        report = search(config, space, Path(flags.model_dir), flags.trials, flags.storage, set_up)
    if flags.json:
        output.print_json(report)
    else:
        output.print_search(report)
        print(f"Its config is {Path(flags.model_dir, 'best.yaml')}.")


@_command("model_dir...!", "output")
def report(flags: FlagValues) -> None:
    """Write a run's report.html again, or one that compares several runs."""
    with process.quiet_libraries():
        from hedgerow.report.command import report

        path = report([*map(locate, flags.model_dir)], flags.output and Path(flags.output))
    print(f"The report is {path}.")


def _config(flags: FlagValues) -> ExperimentConfig:
    files = [locate(file) for file in flags.config_file]
    given = {flag: flags[flag].value for flag in _SHORT_FOR if flags[flag].value}
    if len(flags.data) == 1:
        given["data"] = flags.data[0]
    # As JSON, so that no comma or bracket in the path is read as syntax.
    keys = [json.dumps({_SHORT_FOR[flag]: value}) for flag, value in given.items()]
    config = loader.load(flags.experiment, files, [*keys, *flags.params_override], flags.recipe)
    for flag, value in given.items():
        if operator.attrgetter(_SHORT_FOR[flag])(config) != value:
            raise UserError(
                f"--{flag} and --params_override both set {_SHORT_FOR[flag]}. Remove one."
            )
    return config


def _values(flags: FlagValues, *names: str) -> dict[str, Any]:
    return {name: flags[name].value for name in names}


def _one_model(flags: FlagValues) -> Path:
    if len(flags.model) > 1:
        raise UserError(f"this command takes one --model, and got {', '.join(flags.model)}.")
    return locate(flags.model[0])


def _counts(flags: FlagValues, name: str) -> list[int]:
    texts = flags[name].value
    if not texts or not all(text.isdecimal() and int(text) > 0 for text in texts):
        raise UserError(f"--{name} is {','.join(texts)!r}. Give whole numbers from 1, such as 1,4.")
    return list(dict.fromkeys(map(int, texts)))
