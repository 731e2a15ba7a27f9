"""Starters that add a mask or keypoints to each box of the mobile detector."""

from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.experiments.mobile import mobile_detection
from hedgerow.configs.instances import InstanceSegmentationConfig, KeypointConfig


@register_config_factory("instance_segmentation")
def instance_segmentation() -> ExperimentConfig:
    """Fine-tunes the mobile detector, with a mask for each object, on your images and outlines."""
    config = mobile_detection()
    config.task = InstanceSegmentationConfig.parse(config.task.as_dict()).replace(
        sizing={"max_area": 512 * 512},
    )
    return config


@register_config_factory("keypoints")
def keypoints() -> ExperimentConfig:
    """Fine-tunes the mobile detector, with named points on each object, on your images."""
    config = mobile_detection()
    # Points are slow to label, so their data sets are small and show few kinds of light.
    config.task = KeypointConfig.parse(config.task.as_dict()).replace(
        sizing={"training_pixels": 6e8, "max_epochs": 200},
        train_data={"parser": {"aug_rand_turn": "auto", "color_jitter": 0.5, "color_cast": 0.25}},
    )
    return config
