"""What a run is asked to do. Nothing here imports TensorFlow."""

# Registers the built-in types of `task.techniques`.
from hedgerow.configs import compression

__all__ = ["compression"]
