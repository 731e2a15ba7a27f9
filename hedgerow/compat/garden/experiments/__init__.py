"""Importing this registers Model Garden's experiments, in the order in which they are listed."""

# isort: off
from hedgerow.compat.garden.experiments import classification  # noqa: F401
from hedgerow.compat.garden.experiments import segmentation  # noqa: F401
from hedgerow.compat.garden.experiments import detection  # noqa: F401
from hedgerow.compat.garden.experiments import compression  # noqa: F401
from hedgerow.compat.garden.experiments import edgetpu  # noqa: F401
