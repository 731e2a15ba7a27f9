"""Trains a starter on each labelled set, and has an outside scorer score the exported files."""
