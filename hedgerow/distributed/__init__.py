"""Strategies, and what the workers of one run tell each other."""
