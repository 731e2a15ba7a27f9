"""Turns other tools' compression recipes into ordinary config keys."""

from pathlib import Path
from typing import Any

from hedgerow.compat.recipes import nncf, sparseml
from hedgerow.configs import yaml_text
from hedgerow.configs.experiment import ExperimentConfig


def translate(path: Path, config: ExperimentConfig) -> dict[str, Any]:
    """The overrides of `config` that do what the recipe at `path` says."""
    reader = nncf if path.suffix.lower() == ".json" else sparseml
    keys = reader.translate(yaml_text.read_text(path), path, config)
    keys["task.techniques"] = [*config.task.as_dict()["techniques"], *keys["task.techniques"]]
    return keys
