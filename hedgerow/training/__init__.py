"""The trainer, the training loop, validation, checkpointing and early stopping."""
