"""Model Garden's experiments, and the keys that its configs have beyond ours."""
