"""A built-in config in place of an export's own, whose module has not been imported.

An export's network is in its file. Scoring it takes only the keys that read and resize the data.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from hedgerow import loader, versions
from hedgerow.configs import exp_factory, kinds, overrides, roles, yaml_text
from hedgerow.configs.base import Role
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.stored import absolute_paths
from hedgerow.configs.values import make_paths_absolute


def config_for(params: Path, task: str, params_overrides: Sequence[str]) -> ExperimentConfig:
    """The starter of `task` that knows most of the keys in the file `params`, with their values."""
    values = absolute_paths(yaml_text.read(params).value, params.parent)
    values = versions.CONFIG.upgrade(values if isinstance(values, dict) else {}, params)
    stored = overrides.unnest({"task": values.get("task"), "runtime": values.get("runtime")})
    known = {
        name: stored.keys() & overrides.unnest(exp_factory.get_exp_config(name).as_dict()).keys()
        for name in (task, kinds.get(task).starter)
        if name in exp_factory.experiments()
    }
    name = max(known, key=lambda name: len(known[name]))
    kept = roles.without(
        Role.BACKBONE | Role.NETWORK, {k: stored[k] for k in stored if k in known[name]}
    )
    config = loader.load(name, params_overrides=[json.dumps(kept), *params_overrides])
    make_paths_absolute(config)
    return config
