"""Importing this registers the built-in tasks, detection heads and techniques, and privacy."""

# ruff: noqa: F401
from hedgerow.compression import filter_pruning, freezing, quantization, sparsity
from hedgerow.privacy import dp_sgd
from hedgerow.tasks.classification.task import ImageClassificationTask
from hedgerow.tasks.detection import anchor_free, keypoints, masks, retinanet
from hedgerow.tasks.detection.task import DetectionTask as RetinaNetTask
from hedgerow.tasks.segmentation.task import SemanticSegmentationTask
from hedgerow.teaching import distillation
