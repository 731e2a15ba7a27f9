"""Chooses which unlabelled images to label next."""
