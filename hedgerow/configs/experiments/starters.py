"""Experiments that run as they are, or with nothing but the data's path."""

from typing import Any

from hedgerow.configs.classification import ImageClassificationConfig
from hedgerow.configs.detection import RetinaNetConfig
from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig, RuntimeConfig, TrainerConfig
from hedgerow.configs.optimization import MovingAverage
from hedgerow.configs.segmentation import SemanticSegmentationConfig
from hedgerow.configs.task import TaskConfig

FASHION_CLASSES = [
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
]


def adamw(rate: float, decay: float, **keys: Any) -> TrainerConfig:
    optimization = {
        "optimizer": {
            "adamw": {
                "weight_decay_rate": decay,
                "exclude_from_weight_decay": ["bias", "gamma", "beta"],
            }
        },
        "learning_rate": {"cosine": {"initial_learning_rate": rate}},
        "warmup": {"linear": {"warmup_steps": "10%"}},
    }
    return TrainerConfig.parse({"optimizer_config": optimization, **keys})


def _small_classifier(
    *, side: int, widths: list[int], train_data: dict[str, Any], **keys: Any
) -> ImageClassificationConfig:
    return ImageClassificationConfig.parse(
        {
            "model": {
                "input_size": [side, side, 1],
                "pixel_range": None,
                "backbone": {"small_cnn": {"widths": widths}},
                "norm_activation": {"norm_momentum": 0.9},
            },
            "losses": {"label_smoothing": 0.1},
            "train_data": {"aug_crop": False, **train_data},
            "validation_data": {
                "global_batch_size": 256,
                "aug_crop": True,
                "center_crop_fraction": 1.0,
            },
            **keys,
        }
    )


def _fine_tuning(task: TaskConfig, trainer: TrainerConfig) -> ExperimentConfig:
    task.init_checkpoint = "hf://timm/resnet18.a1_in1k"
    task.freeze_to_level = 2
    task.validation_fraction = 0.2
    task.model.override(
        {
            "backbone": {"resnet": {"model_id": 18, "layout": "torch"}},
            "norm_activation": {"norm_momentum": 0.9, "norm_epsilon": 1e-5},
        }
    )
    trainer.validation_interval = "20%"
    runtime = RuntimeConfig(mixed_precision_dtype="auto")
    return ExperimentConfig(task=task, trainer=trainer, runtime=runtime)


@register_config_factory("digits")
def digits() -> ExperimentConfig:
    """A small CNN on scikit-learn's 8x8 handwritten digits, with nothing to download."""
    task = _small_classifier(
        side=8,
        widths=[32, 64],
        train_data={"input_path": "builtin://digits", "aug_rand_hflip": False},
        validation_fraction=0.2,
    )
    return ExperimentConfig(task=task, trainer=adamw(0.005, 0.05, train_steps=600))


@register_config_factory("fashion_mnist")
def fashion_mnist() -> ExperimentConfig:
    """A CNN of under 100,000 parameters on Fashion-MNIST."""
    task = _small_classifier(
        side=28,
        widths=[16, 48, 64],
        train_data={
            "input_path": "builtin://fashion_mnist",
            "global_batch_size": 128,
            "aug_rand_hflip": True,
            "aug_translate": 0.04,
        },
        validation_fraction=0.05,
        class_names=FASHION_CLASSES,
    )
    return ExperimentConfig(task=task, trainer=adamw(0.005, 0.05, train_epochs=15))


@register_config_factory("fashion_mnist_dp")
def fashion_mnist_dp() -> ExperimentConfig:
    """Fashion-MNIST under differential privacy, at ε = 3 (Tramèr and Boneh, 2021)."""
    config = fashion_mnist()
    config.task.override(
        {
            "model": {
                "backbone": {"type": "tanh_cnn"},
                "num_classes": 10,
                "pixel_mean": 0,
                "pixel_deviation": 255,
            },
            "losses": {"label_smoothing": 0},
            "train_data": {"global_batch_size": 2048, "aug_rand_hflip": False, "aug_translate": 0},
            "validation_fraction": 0.02,
            "differential_privacy_config": {"clipping_norm": 0.1, "target_epsilon": 3},
        }
    )
    optimization = {
        "optimizer": {"sgd": {"momentum": 0.9}},
        "learning_rate": {"constant": {"learning_rate": 4}},
        "ema": {"average_decay": 0.98},
    }
    config.trainer = TrainerConfig.parse({"train_epochs": 40, "optimizer_config": optimization})
    return config


@register_config_factory("classification")
def classification() -> ExperimentConfig:
    """Fine-tunes a pretrained ResNet-18 on your labelled images."""
    task = ImageClassificationConfig.parse(
        {"losses": {"label_smoothing": 0.1}, "train_data": {"global_batch_size": 16}}
    )
    trainer = adamw(0.003, 0.05)
    trainer.optimizer_config.ema = MovingAverage()
    return _fine_tuning(task, trainer)


@register_config_factory("segmentation")
def segmentation() -> ExperimentConfig:
    """Fine-tunes an FPN on a pretrained ResNet-18 on your images and masks."""
    task = SemanticSegmentationConfig.parse(
        {
            "model": {
                "decoder": {"fpn": {"num_filters": 64}},
                "min_level": 2,
                "max_level": 5,
                "head": {
                    "level": 2,
                    "feature_fusion": "pyramid_fusion",
                    "num_convs": 1,
                    "num_filters": 64,
                },
            },
            "losses": {"class_weights": "balanced"},
            "train_data": {
                "global_batch_size": 4,
                "aug_scale_min": 0.75,
                "aug_scale_max": 1.5,
                "color_jitter": 0.2,
            },
        }
    )
    return _fine_tuning(task, adamw(0.001, 0.05))


@register_config_factory("detection")
def detection() -> ExperimentConfig:
    """Fine-tunes a RetinaNet on a pretrained ResNet-18 on your images and boxes."""
    task = RetinaNetConfig.parse(
        {
            "model": {
                "decoder": {"fpn": {"num_filters": 64}},
                "head": {"num_convs": 2, "num_filters": 64},
            },
            "train_data": {
                "global_batch_size": 4,
                "parser": {
                    "unmatched_threshold": 0.4,
                    "aug_scale_min": 0.7,
                    "aug_scale_max": 1.4,
                    "aug_rand_hflip": "auto",
                    "color_jitter": 0.2,
                },
            },
        }
    )
    return _fine_tuning(task, adamw(0.002, 0.05))
