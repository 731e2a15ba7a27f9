"""Frozen networks as feature extractors, and heads that are fitted on their features."""
