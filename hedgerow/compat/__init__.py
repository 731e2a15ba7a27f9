"""Translates the configs of Model Garden, SparseML and NNCF into our keys."""
