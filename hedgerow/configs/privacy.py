"""The keys of differential privacy."""

from typing import Annotated

from pydantic import Field

from hedgerow.configs.base import Config, config
from hedgerow.configs.times import Span
from hedgerow.configs.values import Positive
from hedgerow.errors import UserError

# Less noise than this protects nobody, and the accountant's time and memory grow without bound.
LEAST_NOISE = 0.3


@config
class DifferentialPrivacy(Config):
    """DP-SGD. `train_data.global_batch_size` becomes the expected size of a batch."""

    clipping_norm: Positive = 1.0
    """Each example's gradient is shrunk to at most this L2 norm."""
    delta: Annotated[float, Field(ge=1e-12, lt=1)] = 1e-5
    """The δ of (ε, δ). It should be well below one over the number of examples."""
    noise_multiplier: Annotated[float, Field(ge=LEAST_NOISE)] | None = None
    """The noise's deviation over `clipping_norm`. Give this or `target_epsilon`."""
    target_epsilon: Positive | None = None
    """The budget. The noise is solved so that the run ends at no more than this."""
    budget_steps: Span | None = None
    """The time that `target_epsilon` is spread over, after which training stops; by default the
    run's length."""
    test_key: Annotated[int, Field(ge=0, lt=2**64)] | None = None
    """Makes noise and sampling repeat, for tests. The results are then marked as not private."""

    def check(self) -> None:
        if self.noise_multiplier is None and self.target_epsilon is None:
            raise UserError("set target_epsilon, or noise_multiplier.")
        if self.noise_multiplier is not None and self.target_epsilon is not None:
            raise UserError("noise_multiplier and target_epsilon are both set. Set one to null.")
        if self.budget_steps is not None and self.target_epsilon is None:
            raise UserError("budget_steps acts only with target_epsilon. Set it to null.")
