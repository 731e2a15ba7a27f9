"""Importing this registers the built-in techniques."""

from hedgerow.compression import distillation, filter_pruning, freezing, quantization, sparsity

__all__ = ["distillation", "filter_pruning", "freezing", "quantization", "sparsity"]
