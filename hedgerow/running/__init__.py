"""Runs an experiment: its modes, its stages and its length."""
