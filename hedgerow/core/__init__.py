"""The step, the loop and the run directory, which know no particular model or data."""
