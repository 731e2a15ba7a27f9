"""The built-in experiments. Importing a module registers its own."""

from hedgerow.configs.experiments import garden, starters

__all__ = ["garden", "starters"]
