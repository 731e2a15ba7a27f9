"""Named experiments."""

from hedgerow.configs.exp_factory import get_exp_config, register_config_factory

__all__ = ["get_exp_config", "register_config_factory"]
