"""What `hedgerow auto` is asked for."""

import dataclasses
from collections.abc import Sequence

from hedgerow.configs import overrides, roles
from hedgerow.configs.base import Role
from hedgerow.errors import UserError, some

_SET_BY_FLAGS = ("experiment", "task.train_data.input_path", "task.unlabelled_data.input_path")
# It lowers the rate by validations, which `auto` does not run while it trains.
_PLATEAU = "trainer.optimizer_config.learning_rate.plateau"


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutoOptions:
    """The flags of `hedgerow auto`, which document them."""

    data: Sequence[str]
    task: str | None = None
    start_from: str | None = None
    unlabelled: str | None = None
    format: str = "litert"
    max_latency_ms: float | None = None
    max_megabytes: float | None = None
    budget_minutes: float = 30.0
    params_override: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("max_latency_ms", "max_megabytes", "budget_minutes"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise UserError(f"--{name} is {value:g}. Give a number above 0.")
        if self.format not in ("litert", "onnx"):
            raise UserError(f"--format is {self.format}. `auto` writes litert or onnx.")
        given = overrides.keys_in(self.params_override)
        taken = [*roles.having(Role.LENGTH, given)]
        if taken := taken + [key for key in given if key.startswith((*_SET_BY_FLAGS, _PLATEAU))]:
            raise UserError(f"`auto` decides {some(taken)} itself. Remove that, or use `train`.")
        if self.start_from and "task.init_checkpoint" in given:
            raise UserError("--start_from gives the first weights. Remove task.init_checkpoint.")

    def is_fast_enough(self, latency_ms: float) -> bool:
        return self.max_latency_ms is None or latency_ms <= self.max_latency_ms

    def is_small_enough(self, size: int) -> bool:
        return self.max_megabytes is None or size <= 1e6 * self.max_megabytes
