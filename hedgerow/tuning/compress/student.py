"""A mobile network for the run's task, data and classes, which the run can teach."""

import math

from hedgerow.configs import exp_factory, overrides, roles
from hedgerow.configs.base import Role
from hedgerow.configs.experiment import ExperimentConfig

_STRIDE = 32


def config_for(original: ExperimentConfig) -> ExperimentConfig | None:
    """The mobile starter on the run's data, if there is one for the task."""
    kind, size = original.task.task_kind, original.task.model.input_size
    # A task of the user's own may differ from its kind's starter, and not every kind can be taught.
    is_usual = kind.teacher and type(original.task).__module__.startswith("hedgerow.")
    # The starters' weights are for colour images, and for maps of at least a few cells.
    if not is_usual or size is None or size[2] != 3 or min(size[:2]) < _STRIDE:
        return None
    config = exp_factory.get_exp_config(kind.starter)
    known, theirs = (overrides.unnest(each.as_dict()) for each in (config, original))
    kept = roles.without(Role.RECIPE, roles.having(roles.ABOUT_DATA, theirs))
    config.override(overrides.nest({key: kept[key] for key in kept if key in known}))
    config.task.model.input_size = [*size_at(size, 1), 3]
    config.runtime = original.runtime.replace()
    return config


def size_at(size: list[int], cost_reduction: float) -> tuple[int, int]:
    """The height and width at which the student costs so many times less than at `size`."""
    cells = (max(1, round(side / math.sqrt(cost_reduction) / _STRIDE)) for side in size[:2])
    return _STRIDE * next(cells), _STRIDE * next(cells)
