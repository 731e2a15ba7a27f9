"""Measures hedgerow beside Model Garden and PyTorch. `make bench` runs it."""
