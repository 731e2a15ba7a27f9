"""PyTorch as a contender. These modules run in a Python that has no hedgerow."""
