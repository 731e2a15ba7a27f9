"""Differentially private training: sampling, per-example gradients and accounting."""
