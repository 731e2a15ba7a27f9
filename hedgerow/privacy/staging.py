"""Spreads one budget over a run's stages."""

from collections.abc import Sequence

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.times import steps
from hedgerow.privacy import accounting
from hedgerow.privacy.accounting import Stretch


def spread_budget(stages: Sequence[ExperimentConfig], examples: int, spent: list[Stretch]) -> None:
    """Sets each stage's target ε so that all stages train with the same noise.

    A stage inherits the ledger of the one before, so each is then a run that stands alone.
    """
    blocks = [stage.task.differential_privacy_config for stage in stages]
    if blocks[0] is None or (target := blocks[0].target_epsilon) is None:
        return
    planned = [
        (stage.task.train_data.global_batch_size / examples, steps(stage.trainer.train_steps))  # type: ignore[operator]
        for stage in stages
    ]
    noise = accounting.solve_noise(spent, planned, target, blocks[0].delta)
    for block, (rate, count) in zip(blocks[:-1], planned, strict=False):
        assert block is not None
        spent = [*spent, Stretch(rate, noise, count)]
        block.target_epsilon = accounting.epsilon(spent, block.delta) or target
