"""Exports a run, and checks the file in its own runtime."""
