"""Importing this registers the built-in tasks."""

from hedgerow.tasks.classification import ImageClassificationTask
from hedgerow.tasks.retinanet import RetinaNetTask
from hedgerow.tasks.segmentation import SemanticSegmentationTask

__all__ = ["ImageClassificationTask", "RetinaNetTask", "SemanticSegmentationTask"]
