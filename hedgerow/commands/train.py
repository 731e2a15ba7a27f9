"""`hedgerow train`, as a function."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import orbit

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.running import stages, train
from hedgerow.training.loop import Progress
from hedgerow.tuning import accuracy_aware


def run_experiment(
    config: ExperimentConfig,
    model_dir: str | Path,
    mode: str = "train_and_eval",
    *,
    train_actions: Sequence[orbit.Action] = (),
    eval_actions: Sequence[orbit.Action] = (),
    on_progress: Callable[[Progress], None] | None = None,
) -> dict[str, Any]:
    """Trains or evaluates, as `hedgerow train` does.

    Args:
        config: The experiment, resolved or not.
        model_dir: The run's folder. A run that has begun there goes on.
        mode: As `--mode`.
        train_actions: Each gets the training figures after every loop.
        eval_actions: Each gets the figures of every validation.
        on_progress: Is told the step and the time left, as training goes.

    Returns:
        What `results.json` holds.

    Example:
        results = hedgerow.run_experiment(exp_factory.get_exp_config("digits"), "runs/digits")
    """
    is_tuned = config.accuracy_aware and mode.startswith("train")
    return train.run(
        config,
        model_dir,
        mode,
        train_actions=train_actions,
        eval_actions=eval_actions,
        on_progress=on_progress,
        run_stages=accuracy_aware.run if is_tuned else stages.run,
    )
