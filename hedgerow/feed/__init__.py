"""Turns records into batches: order, augmentation and pseudo-labels."""
