"""Techniques that make a model smaller or faster. Each works on any flat model and any task."""
