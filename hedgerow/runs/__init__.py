"""A run's directory: its checkpoints, history and notes."""
