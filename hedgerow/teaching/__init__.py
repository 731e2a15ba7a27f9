"""Distillation, its teachers and their pseudo-labels."""
