"""Importing this registers the built-in tasks."""

from hedgerow.tasks import classification, retinanet, segmentation

__all__ = ["classification", "retinanet", "segmentation"]
