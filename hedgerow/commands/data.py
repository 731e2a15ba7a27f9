"""The commands that look at data."""

from collections.abc import Callable
from typing import Any

from hedgerow.commands import arguments
from hedgerow.commands.arguments import Location, Locations, Overrides
from hedgerow.errors import UserError


def inspect_data(
    *,
    output: Location = "hedgerow-data",
    task: str | None = None,
    format: str | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Count, check, split and convert your data, and draw samples of it."""
    if flags.get("experiment") or flags.get("config_file"):
        if task:
            raise UserError("the experiment says what the task is. Remove --task.")
        config = arguments.config(**flags)
        from hedgerow.tasks.inspect_data import inspect_data

        return inspect_data(config, arguments.local(output), format)
    if not flags.get("data") or flags.get("recipe") or flags.get("unlabelled"):
        raise UserError("`data` needs --data, and for a recipe or --unlabelled an --experiment.")
    from hedgerow.data.describe_data import describe_path

    overrides = arguments.texts(flags.get("params_override"))
    if start := flags.get("start_from"):
        overrides = arguments.texts({"task.init_checkpoint": start}) + overrides
    paths = arguments.paths(flags["data"])
    return describe_path(paths, task, overrides, arguments.local(output), format)


def audit(
    *,
    data: Locations,
    output: Location,
    model: Locations = (),
    task: str | None = None,
    params_override: Overrides = (),
    on_progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Find wrong labels, duplicates and stray images in a data set."""
    folder, judge = arguments.local(output), arguments.one_model(model) if model else None
    from hedgerow.report.audit import audit

    overrides = arguments.texts(params_override)
    return audit(arguments.paths(data), folder, judge, task, overrides, on_progress)[0]
