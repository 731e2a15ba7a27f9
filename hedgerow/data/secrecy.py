"""Tells whether a task's data is private, so that nothing of it may be stored or scored."""

from hedgerow.configs.task import TaskConfig
from hedgerow.data.readers import builtin


def has_private_data(config: TaskConfig) -> bool:
    """Whether it trains with differential privacy, on other data than the public built-in sets."""
    is_built_in = str(config.train_data.input_path).startswith(builtin.SCHEME)
    return config.differential_privacy_config is not None and not is_built_in
