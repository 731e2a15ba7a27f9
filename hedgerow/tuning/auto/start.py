"""What `auto --start_from` takes over from an earlier output or run."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from hedgerow.configs import overrides, roles
from hedgerow.configs.auto import AutoOptions
from hedgerow.configs.base import Role
from hedgerow.errors import UserError
from hedgerow.io import storage
from hedgerow.runs.directory import RunDirectory


@dataclasses.dataclass(frozen=True)
class Start:
    task: str
    experiment: str
    keys: dict[str, Any]
    """They make the earlier network, and load its weights."""

    @classmethod
    def of(cls, options: AutoOptions) -> "Start | None":
        if not options.start_from:
            return None
        path = storage.locate(options.start_from).absolute()
        run = RunDirectory.of_model(path)
        if not run.has_begun():
            raise UserError(
                f"{options.start_from} holds no trained run. Give the --output of an earlier "
                "`auto`, or a run's folder, as --start_from."
            )
        config = run.stored_config()
        task = config.task.task_name
        if options.task not in (None, task):
            raise UserError(f"--task is {options.task}, and {path} is for {task}. Remove --task.")
        own = overrides.unnest(config.as_dict())
        network = {key: value for key, value in own.items() if key.startswith("task.model.")}
        meaning = roles.having(Role.MEANING, own)
        keys = roles.without(Role.PLACE | Role.DERIVED, _stated_in(path) | network | meaning)
        return cls(task, config.experiment, keys | {"task.init_checkpoint": str(run.path)})


def _stated_in(output: Path) -> dict[str, Any]:
    """The keys that the user gave an earlier `auto`."""
    journal = output / "runs" / "auto.json"
    if not journal.exists():
        return {}
    return json.loads(json.loads(journal.read_bytes())["request"]["params_override"])
