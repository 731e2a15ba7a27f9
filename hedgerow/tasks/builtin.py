"""Importing this registers the built-in tasks."""

from hedgerow.tasks.classification.task import ImageClassificationTask
from hedgerow.tasks.detection.task import RetinaNetTask
from hedgerow.tasks.segmentation.task import SemanticSegmentationTask

__all__ = ["ImageClassificationTask", "RetinaNetTask", "SemanticSegmentationTask"]
