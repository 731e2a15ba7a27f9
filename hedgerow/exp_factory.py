"""Named experiments."""

import hedgerow.loader  # noqa: F401 (registers the built-in experiments)
from hedgerow.configs.exp_factory import get_exp_config, register_config_factory

__all__ = ["get_exp_config", "register_config_factory"]
