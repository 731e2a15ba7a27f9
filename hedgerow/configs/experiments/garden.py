"""Experiments with TensorFlow Model Garden's names and recipes."""

from typing import Any

from hedgerow.configs.classification import ImageClassificationConfig
from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig, TrainerConfig

IMAGENET_EXAMPLES = 1_281_167


def _imagenet(model: dict[str, Any], losses: dict[str, Any]) -> ImageClassificationConfig:
    return ImageClassificationConfig.parse(
        {
            # Garden's ImageNet records count their labels from 1.
            "model": {"num_classes": 1001, "input_size": [224, 224, 3], **model},
            "losses": losses,
            "train_data": {
                "global_batch_size": 4096,
                "crop_area_range": [0.08, 1.0],
                "aug_rand_hflip": True,
            },
            "validation_data": {"center_crop_fraction": 0.875},
        }
    )


def _by_epochs(epochs: int, **optimization: Any) -> TrainerConfig:
    return TrainerConfig.parse(
        {
            "train_epochs": epochs,
            "steps_per_loop": "1 epoch",
            "checkpoint_interval": "1 epoch",
            "validation_interval": "1 epoch",
            "optimizer_config": optimization,
        }
    )


def _share(epochs: float, total: int) -> str:
    """A time of Garden's as a share of the run, so that it follows a change of length."""
    return f"{100 * epochs / total:.6f}%"


@register_config_factory("image_classification")
def image_classification() -> ExperimentConfig:
    """Classification with no recipe: a base for your own YAML."""
    return ExperimentConfig(task=ImageClassificationConfig())


@register_config_factory("resnet_imagenet", train_examples=IMAGENET_EXAMPLES)
def resnet_imagenet() -> ExperimentConfig:
    """ResNet-50 on ImageNet, 90 epochs of SGD."""
    model = {
        "backbone": {"resnet": {"model_id": 50, "layout": "garden"}},
        "norm_activation": {"norm_momentum": 0.9, "norm_epsilon": 1e-5},
    }
    trainer = _by_epochs(
        90,
        optimizer={"sgd": {"momentum": 0.9}},
        learning_rate={
            "stepwise": {
                "boundaries": [_share(epoch, 90) for epoch in (30, 60, 80)],
                "values": [1.6, 0.16, 0.016, 0.0016],
            }
        },
        warmup={"linear": {"warmup_steps": _share(5, 90)}},
    )
    return ExperimentConfig(task=_imagenet(model, {"l2_weight_decay": 1e-4}), trainer=trainer)


@register_config_factory("mobilenet_imagenet", train_examples=IMAGENET_EXAMPLES)
def mobilenet_imagenet() -> ExperimentConfig:
    """MobileNetV2 on ImageNet, 500 epochs of RMSprop."""
    model = {
        "backbone": {"type": "mobilenet"},
        "norm_activation": {"norm_momentum": 0.997},
        "dropout_rate": 0.2,
    }
    trainer = _by_epochs(
        500,
        optimizer={"rmsprop": {"momentum": 0.9, "epsilon": 0.002}},
        learning_rate={
            "exponential": {
                "initial_learning_rate": 0.256,
                "decay_steps": _share(2.5, 500),
                "decay_rate": 0.98,
                "staircase": True,
            }
        },
        warmup={"linear": {"warmup_steps": _share(5, 500)}},
    )
    losses = {"l2_weight_decay": 1e-5, "label_smoothing": 0.1}
    return ExperimentConfig(task=_imagenet(model, losses), trainer=trainer)
