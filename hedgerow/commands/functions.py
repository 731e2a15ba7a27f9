"""Commands as Python functions, which the command line calls too.

Each checks its arguments before TensorFlow loads, which takes seconds.
"""

import dataclasses
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hedgerow.configs.compress import CompressOptions
from hedgerow.configs.export import ExportOptions
from hedgerow.errors import UserError, suggest
from hedgerow.io import storage

Location = str | os.PathLike[str]
Override = str | Mapping[str, Any]
Options = TypeVar("Options", ExportOptions, CompressOptions)


def evaluate(
    model: Location,
    *,
    data: Location | Sequence[Location] = (),
    params_override: Override | Sequence[Override] = (),
    checkpoint: str | int | None = None,
) -> dict[str, Any]:
    """Scores a run or an export on the validation and test data, and writes nothing.

    Args:
        model: A run's or an export's directory, or another program's ONNX or LiteRT classifier.
        data: Other images to score on, or a list of such sources.
        params_override: As the flag, or a dictionary of keys.
        checkpoint: `best` or a step; by default the latest.

    Returns:
        What `hedgerow evaluate --json` prints.

    Example:
        hedgerow.evaluate("run", data="new_photos")
    """
    paths = [str(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)]
    arguments = _located(model), _texts(params_override), _text(checkpoint), paths
    from hedgerow.evaluation.evaluate import evaluate

    return evaluate(*arguments)


def export_model(
    model_dir: Location,
    output: Location,
    *,
    params_override: Override | Sequence[Override] = (),
    checkpoint: str | int | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Writes a run's model into the folder `output`, and checks the file in its own runtime.

    Args:
        model_dir: The run's directory.
        output: The folder to write to.
        params_override: As the flag, or a dictionary of keys.
        checkpoint: `best` or a step; by default the latest.
        flags: Those of `hedgerow export`, such as `format`, `precision` and `target`.

    Returns:
        What the export's `report.json` holds.

    Example:
        hedgerow.export_model("run", "export", format="litert", precision="int8")
    """
    arguments = _located(model_dir), _local(output), _options(ExportOptions, flags)
    from hedgerow.shipping.export import export

    return export(*arguments, _texts(params_override), _text(checkpoint))


def compress(
    model_dir: Location,
    output: Location,
    *,
    params_override: Override | Sequence[Override] = (),
    on_progress: Callable[[Any], None] | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Exports the fastest or smallest form of a run's model that loses at most `max_drop` points.

    Args:
        model_dir: The run's directory.
        output: The folder to write to.
        params_override: As the flag, or a dictionary of keys.
        on_progress: Is told the step and the time left while a candidate trains.
        flags: Those of `hedgerow compress`, such as `max_drop` and `budget_minutes`.

    Returns:
        What the export's `report.json` holds.

    Example:
        hedgerow.compress("run", "small", max_drop=1, budget_minutes=10)
    """
    started = time.monotonic()
    arguments = _located(model_dir), _local(output), _options(CompressOptions, flags)
    from hedgerow.tuning.compress.command import compress

    return compress(*arguments, _texts(params_override), on_progress, started)


def _options(kind: type[Options], flags: Mapping[str, Any]) -> Options:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in flags.keys() - fields.keys():
        raise UserError(f"there is no option {name}. {suggest(name, fields)}")
    given = {name: value for name, value in flags.items() if value is not None}
    for name, field in fields.items():
        if name not in given and field.default is dataclasses.MISSING:
            raise UserError(f"the option {name} is missing. Give it by name.")
        if isinstance(value := given.get(name), os.PathLike):
            given[name] = os.fspath(value)
        elif isinstance(value, str) and isinstance(field.default, tuple):
            given[name] = value.split(",")
    return kind(**given)


def _texts(overrides: Override | Sequence[Override] | None) -> list[str]:
    each = [overrides] if isinstance(overrides, str | Mapping) else overrides or []
    return [one if isinstance(one, str) else json.dumps(one, default=os.fspath) for one in each]


def _text(checkpoint: str | int | None) -> str | None:
    return None if checkpoint is None else str(checkpoint)


def _located(path: Location) -> Path:
    return storage.locate(os.fspath(path))


def _local(output: Location) -> Path:
    if isinstance(path := _located(output), storage.BucketPath):
        raise UserError(f"the output is {output}. Give a local folder, and copy it there.")
    return path
