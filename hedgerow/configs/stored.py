"""Keeps a stored config's meaning, whatever its experiment's defaults have become since."""

from collections.abc import Mapping
from typing import Any

from hedgerow import versions
from hedgerow.configs.base import C, Config
from hedgerow.configs.experiment import ExperimentConfig


def is_stored(values: Mapping[str, Any]) -> bool:
    """Whether `values` are a whole config as hedgerow writes it, and not just some overrides."""
    return {versions.KEY, "experiment", "task", "trainer", "runtime"} <= values.keys()


def blank(like: C, stored: Mapping[str, Any]) -> C:
    """What `stored` is read over: blocks of `like`'s classes, with the classes' own defaults.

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
    """The config that `stored`, with its version, stands for. `like` is of the same experiment."""
    values = versions.CONFIG.upgrade(dict(stored), source)
    del values[versions.KEY]
    return blank(like, values).override(values)
