"""Loops that make several candidates and keep the best."""
