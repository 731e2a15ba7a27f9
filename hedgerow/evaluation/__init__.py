"""Scores and measures any model on any data."""
