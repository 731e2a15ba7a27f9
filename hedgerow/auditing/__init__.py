"""Finds what is likely wrong in a data set."""
