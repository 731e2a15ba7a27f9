"""Importing this registers the built-in experiments, in the order in which they are listed."""

# isort: off
from hedgerow.configs.experiments import mobile  # noqa: F401
from hedgerow.configs.experiments import instances  # noqa: F401
from hedgerow.configs.experiments import starters  # noqa: F401
