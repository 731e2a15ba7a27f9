"""What a task may need to know of the run around it."""

import dataclasses
from pathlib import Path


@dataclasses.dataclass
class RunContext:
    """The run's seed, position and folder. With the defaults, a task works outside a run."""

    seed: int = 0
    first_step: int = 0
    """The step whose batch comes first: more than 0 after a resume."""
    train_steps: int | None = None
    directory: Path | None = None
    """The run's folder, for what a resume needs and a checkpoint cannot hold."""
