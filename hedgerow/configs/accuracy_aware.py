"""The keys of accuracy-aware training, under NNCF's names."""

from typing import Literal

from hedgerow.configs.base import Config, config
from hedgerow.configs.values import Count, Fraction, NonNegative, Positive, ProperFraction
from hedgerow.errors import UserError


@config
class AccuracyAware(Config):
    """Trains `task.techniques` until the model is about as good as `task.init_checkpoint`."""

    mode: Literal["early_exit", "adaptive_compression_level"] = "early_exit"
    """Whether to stop at the first success, or go on to find how much can be pruned."""
    maximal_relative_accuracy_degradation: NonNegative | None = None
    """Percent of the main metric that may be lost."""
    maximal_absolute_accuracy_degradation: Fraction | None = None
    """In place of that percentage, how much may be lost, as a fraction like the metric itself."""
    maximal_total_epochs: Count = 10_000
    """Most epochs of an adaptive run, over all its levels."""
    patience_epochs: Count = 3
    """Epochs that each later level gets. The first gets the trainer's length."""
    initial_compression_rate_step: ProperFraction = 0.1
    """How far the level moves at first."""
    minimal_compression_rate_step: Positive = 0.025
    """The search ends when the move is smaller than this."""
    compression_rate_step_reduction_factor: ProperFraction = 0.5
    """Multiplies the move whenever it turns round."""
    lr_reduction_factor: Fraction = 0.5
    """Multiplies the learning rate whenever the level turns round."""

    def check(self) -> None:
        relative = self.maximal_relative_accuracy_degradation
        if (relative is None) == (self.maximal_absolute_accuracy_degradation is None):
            raise UserError("set one of the relative and the absolute accuracy degradation.")
        if self.mode != "early_exit":
            return
        plain = AccuracyAware()
        for key, value in self.items():
            if not key.endswith("degradation") and value != getattr(plain, key):
                raise UserError(
                    f"{key} acts only under adaptive_compression_level. Remove it; early_exit "
                    "trains for the trainer's length at most."
                )

    def floor(self, baseline: float) -> float:
        """Returns the lowest acceptable score, given the `baseline` model's."""
        lost = baseline * (self.maximal_relative_accuracy_degradation or 0) / 100
        return baseline - lost - (self.maximal_absolute_accuracy_degradation or 0)
