"""Keeps a stored config's meaning when its experiment changes or its folder moves."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hedgerow import versions
from hedgerow.configs.base import C, Config
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.io import outputs

SCHEME = "here://"
"""Starts a path from the folder of the file that holds it. A plain relative path starts from the
working directory."""


def is_stored(values: Mapping[str, Any]) -> bool:
    """Whether `values` are a whole config as hedgerow writes it, and not just some overrides."""
    return {versions.KEY, "experiment", "task", "trainer", "runtime"} <= values.keys()


def blank(like: C, stored: Mapping[str, Any]) -> C:
    """Builds a config with `like`'s block classes and their defaults, to read `stored` over.

    An experiment decides the classes, such as the task's. None of its values are taken.
    """

    def match_classes(block: Config, model: Config, values: Mapping[str, Any]) -> None:
        for name, inner in model.items():
            if isinstance(inner, Config) and isinstance(values.get(name), Mapping):
                if type(getattr(block, name)) is not type(inner):
                    setattr(block, name, type(inner)())
                match_classes(getattr(block, name), inner, values[name])

    match_classes(config := type(like)(), like, stored)
    return config


def read(stored: Mapping[str, Any], like: ExperimentConfig, source: object) -> ExperimentConfig:
    """Rebuilds a stored config, upgraded to this version. `like` is of the same experiment."""
    values = versions.CONFIG.upgrade(dict(stored), source)
    del values[versions.KEY]
    return blank(like, values).override(values)


def relative_paths(values: Any, folder: Path) -> Any:
    """Makes the paths inside an output relative to `folder`, where `values` will be stored."""
    top, home = (os.path.abspath(each) for each in (outputs.top_of(folder), folder))

    def stored(text: str) -> str:
        is_inside = "://" not in str(folder) and f"{text}/".startswith(f"{top}/")
        return SCHEME + os.path.relpath(text, home) if is_inside else text

    return _each_text(values, stored)


def absolute_paths(values: Any, folder: Path) -> Any:
    """Undoes `relative_paths` for `values` that were read from a file in `folder`."""

    def read(text: str) -> str:
        is_relative = text.startswith(SCHEME)
        return os.path.abspath(folder / text.removeprefix(SCHEME)) if is_relative else text

    return _each_text(values, read)


def _each_text(values: Any, change: Callable[[str], str]) -> Any:
    if isinstance(values, dict):
        return {key: _each_text(value, change) for key, value in values.items()}
    if isinstance(values, list):
        return [_each_text(value, change) for value in values]
    return change(values) if isinstance(values, str) else values
