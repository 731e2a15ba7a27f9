"""The registry of named experiments."""

import dataclasses
import inspect
from collections.abc import Callable

from hedgerow.configs import open_keys
from hedgerow.configs.base import Config
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError, nearest

Factory = Callable[[], ExperimentConfig]


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A registered experiment: its factory, and the size of the data that it was written for."""

    factory: Factory
    train_examples: int | None

    @property
    def description(self) -> str:
        return (inspect.getdoc(self.factory) or "").partition("\n")[0]


_EXPERIMENTS: dict[str, Experiment] = {}


def register_config_factory(
    name: str, *, train_examples: int | None = None
) -> Callable[[Factory], Factory]:
    """Adds an experiment. The first line of its function's docstring describes it.

    Args:
        name: What `--experiment` calls it.
        train_examples: The size of its data, which lets epochs become steps before any is read.

    Returns:
        A decorator for a function that takes nothing and returns an `ExperimentConfig`.

    Example:
        @exp_factory.register_config_factory("short_digits")
        def short_digits():
            return exp_factory.get_exp_config("digits").replace(trainer={"train_steps": 20})
    """

    def register(factory: Factory) -> Factory:
        if name in experiments():
            raise UserError(f"there is already an experiment named {name}. Choose another name.")
        _EXPERIMENTS[name] = Experiment(factory, train_examples)
        return factory

    return register


def experiments() -> dict[str, Experiment]:
    """Returns every registered experiment by its name, the built-in ones first."""
    return _EXPERIMENTS


def get_exp_config(name: str) -> ExperimentConfig:
    """Makes an experiment's config.

    Args:
        name: One of those that `hedgerow experiments` lists.

    Returns:
        A new config, which the caller may change.

    Example:
        config = exp_factory.get_exp_config("digits")
    """
    if name not in experiments():
        Config.dialect.refuse_experiment(name)
        match = nearest(name, experiments())
        raise UserError(
            f"unknown experiment {name!r}. {f'Did you mean {match}? ' if match else ''}"
            "`hedgerow experiments` lists them, and --import_module adds your own."
        )
    experiment = experiments()[name]
    config = experiment.factory()
    config.experiment = name
    # An experiment with a fallback describes the fallback's model, and its detector brings its own.
    task = config.task
    open_keys.offer(task.model, task.fallback_checkpoint or task.init_checkpoint)
    config.derive_times(experiment.train_examples)
    return config
