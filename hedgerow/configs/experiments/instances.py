"""Starters that add a mask or keypoints to each box of the mobile detector."""

from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.experiments.mobile import mobile_detection
from hedgerow.configs.instances import InstanceSegmentationConfig, KeypointConfig

# Masks and points are slow to label, so their data sets are small. Their steps cost more, too.
_SIZING = {"max_area": 512 * 512, "training_pixels": 1.2e9, "max_epochs": 100}
# A mask and points come from one position, and belong to that position's own box.
_MODEL = {"detection_generator": {"box_voting": False}}


@register_config_factory("instance_segmentation")
def instance_segmentation() -> ExperimentConfig:
    """Fine-tunes the mobile detector, with a mask for each object, on your images and outlines."""
    config = mobile_detection()
    config.task = InstanceSegmentationConfig.parse(config.task.as_dict()).replace(
        model=_MODEL, sizing=_SIZING
    )
    return config


@register_config_factory("keypoints")
def keypoints() -> ExperimentConfig:
    """Fine-tunes the mobile detector, with named points on each object, on your images."""
    config = mobile_detection()
    # A small data set shows few kinds of light.
    parser = {"aug_rand_turn": "auto", "color_jitter": 0.5, "color_cast": 0.25}
    config.task = KeypointConfig.parse(config.task.as_dict()).replace(
        model=_MODEL, sizing=_SIZING, train_data={"parser": parser}
    )
    return config
