"""Keeps a stored config's meaning when its experiment changes or its folder moves."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hedgerow import versions
from hedgerow.configs.base import C, Config
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.values import NAMES_OF_WEIGHTS, PathText
from hedgerow.io import hidden_paths, outputs, storage

SCHEME = "here://"
"""Starts a path from the folder of the file that holds it. A plain relative path starts from the
working directory."""

_SAME_EVERYWHERE = (SCHEME, storage.HIDDEN, "hf://", "builtin://", "stage://")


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


def hide_paths(values: Any, config: ExperimentConfig) -> Any:
    """Replaces each local or bucket path in `values`, which are `config`'s, by a token."""
    declared = set(_declared_paths(config)) - NAMES_OF_WEIGHTS

    def stored(text: str) -> str:
        is_path = text in declared or _looks_like_a_path(text)
        is_own = is_path and not text.startswith(_SAME_EVERYWHERE)
        return hidden_paths.hide(text) if is_own else text

    return _each_text(values, stored)


def absolute_paths(values: Any, folder: Path) -> Any:
    """Undoes `relative_paths` and `hide_paths` for `values` from a file in `folder`."""

    def read(text: str) -> str:
        if text.startswith(SCHEME):
            return os.path.abspath(folder / text.removeprefix(SCHEME))
        return hidden_paths.reveal(text)

    return _each_text(values, read)


def _declared_paths(config: ExperimentConfig) -> Iterator[str]:
    for whole in (config, *config.stage_configs()):
        for _, block in whole.walk():
            for _, value in block.items():
                items = value if isinstance(value, list) else [value]
                yield from (item for item in items if isinstance(item, PathText) and item)


def _looks_like_a_path(text: str) -> bool:
    """A user's own key may hold a path as plain text. A class such as `/m/01g317` is none."""
    top = re.match(r"/[^/]+(?=/)", os.path.expanduser(text))
    return os.path.isdir(top[0]) if top else text.startswith(("gs://", "s3://", "file://"))


def _each_text(values: Any, change: Callable[[str], str]) -> Any:
    if isinstance(values, dict):
        return {key: _each_text(value, change) for key, value in values.items()}
    if isinstance(values, list):
        return [_each_text(value, change) for value in values]
    return change(values) if isinstance(values, str) else values
