"""Whole detectors that `task.init_checkpoint` can name. Each family is one module, listed here."""

from hedgerow.models.zoo import yolox  # noqa: F401
