"""The trainer, its loop, its evaluator and what watches it."""
