"""The interfaces between tasks, techniques and the trainer, and the one training step."""
