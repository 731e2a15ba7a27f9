"""Turns other tools' compression recipes into ordinary config keys."""

from pathlib import Path
from typing import Any

from hedgerow.compat.recipes import nncf, sparseml
from hedgerow.configs import yaml_text
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError


def translate(path: Path, config: ExperimentConfig) -> dict[str, Any]:
    """The overrides of `config` that do what the recipe at `path` says."""
    try:
        text = yaml_text.read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    reader = nncf if path.suffix.lower() == ".json" else sparseml
    keys = reader.translate(text, path, config)
    keys["task.techniques"] = [*config.task.as_dict()["techniques"], *keys["task.techniques"]]
    return keys
