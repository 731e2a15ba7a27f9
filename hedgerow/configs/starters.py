"""The built-in experiments, which run as they are or with nothing but the data's path."""

from typing import Any

from hedgerow.configs.classification import ImageClassificationConfig
from hedgerow.configs.detection import AnchorFreeConfig, RetinaNetConfig
from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig, RuntimeConfig, TrainerConfig
from hedgerow.configs.instances import InstanceSegmentationConfig, KeypointConfig
from hedgerow.configs.optimization import MovingAverage
from hedgerow.configs.segmentation import SemanticSegmentationConfig
from hedgerow.configs.task import TaskConfig

FASHION_CLASSES = [
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
]
# The batch and the epochs grow alike, so a GPU takes the steps that the rates were tuned for.
_GPU_FACTOR = 4
# Masks and points are slow to label, so their data sets are small. Their steps cost more, too.
_INSTANCE_SIZING = {
    "max_area": 512 * 512,
    "training_pixels": 1.2e9,
    "max_epochs": 100,
    "gpu_factor": _GPU_FACTOR,
}
# A mask and points come from one position, and belong to that position's own box.
_INSTANCE_MODEL = {"detection_generator": {"box_voting": False}}


def _adamw(rate: float, decay: float, **keys: Any) -> TrainerConfig:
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


def _fine_tuning(
    task: TaskConfig, trainer: TrainerConfig, weights: str, backbone: dict[str, Any]
) -> ExperimentConfig:
    task.init_checkpoint = weights
    task.freeze_to_level = 2
    task.validation_fraction = 0.2
    task.sizing.gpu_factor = _GPU_FACTOR
    task.train_data.gpu_batch_size = _GPU_FACTOR * (task.train_data.global_batch_size or 1)
    norm = {"norm_momentum": 0.9, "norm_epsilon": 1e-5}
    task.model.override({"backbone": backbone, "norm_activation": norm})
    trainer.validation_interval = "20%"
    runtime = RuntimeConfig(mixed_precision_dtype="auto")
    return ExperimentConfig(task=task, trainer=trainer, runtime=runtime)


def _on_resnet(task: TaskConfig, trainer: TrainerConfig) -> ExperimentConfig:
    backbone = {"resnet": {"model_id": 18, "layout": "torch"}}
    return _fine_tuning(task, trainer, "hf://timm/resnet18.a1_in1k", backbone)


def _on_mobilenet(task: TaskConfig, trainer: TrainerConfig) -> ExperimentConfig:
    # This network's weights are small, so the rate that suits new layers would wash them out.
    task.backbone_rate_factor = 0.2
    weights = "hf://timm/mobilenetv4_conv_small.e2400_r224_in1k"
    return _fine_tuning(task, trainer, weights, {"timm": {"model_id": "mobilenetv4_conv_small"}})


def _on_yolox(task: TaskConfig, trainer: TrainerConfig, last_layers: str) -> ExperimentConfig:
    """Starts from YOLOX-Nano, or else from MobileNetV4. Muon trains all but the `last_layers`."""
    optimizer = trainer.optimizer_config.optimizer
    optimizer.override({"muon": optimizer.adamw.as_dict() | {"exclude_from_muon": [last_layers]}})
    config = _on_mobilenet(task, trainer)
    task.backbone_rate_factor = 0.5
    config.runtime.threads_per_operation = "auto"
    task.override({"init_checkpoint": "yolox_nano", "fallback_checkpoint": task.init_checkpoint})
    return config


def _averaged(trainer: TrainerConfig, decay: float) -> TrainerConfig:
    # Batch norm's statistics too, since those of a few small batches are noisy.
    trainer.optimizer_config.ema = MovingAverage(average_decay=decay, trainable_weights_only=False)
    return trainer


@register_config_factory("digits")
def digits() -> ExperimentConfig:
    """A small CNN on scikit-learn's 8x8 handwritten digits, with nothing to download."""
    task = _small_classifier(
        side=8,
        widths=[32, 64],
        train_data={"input_path": "builtin://digits", "aug_rand_hflip": False},
        validation_fraction=0.2,
    )
    return ExperimentConfig(task=task, trainer=_adamw(0.005, 0.05, train_steps=600))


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
    return ExperimentConfig(task=task, trainer=_adamw(0.005, 0.05, train_epochs=15))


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
    trainer = _adamw(0.003, 0.05)
    trainer.optimizer_config.ema = MovingAverage()
    return _on_resnet(task, trainer)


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
    return _on_resnet(task, _adamw(0.001, 0.05))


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
    return _on_resnet(task, _adamw(0.002, 0.05))


@register_config_factory("mobile_classification")
def mobile_classification() -> ExperimentConfig:
    """Fine-tunes a pretrained MobileNetV4 on your labelled images."""
    task = ImageClassificationConfig.parse(
        {
            "model": {"dropout_rate": 0.2},
            "losses": {"label_smoothing": 0.1},
            "sizing": {"training_pixels": 7.2e8},
        }
    )
    return _on_mobilenet(task, _averaged(_adamw(0.001, 0.05), 0.99))


@register_config_factory("mobile_segmentation")
def mobile_segmentation() -> ExperimentConfig:
    """Fine-tunes a light decoder on YOLOX-Nano's backbone, from COCO, on your images and masks."""
    task = SemanticSegmentationConfig.parse(
        {
            "model": {
                "decoder": {"type": "tapered"},
                "min_level": 2,
                "max_level": 5,
                "head": {"level": 2, "num_convs": 0},
            },
            "losses": {
                "class_weights": "balanced",
                "dice_weight": 1.0,
                "use_groundtruth_dimension": False,
                "soft_edges": True,
            },
            "sizing": {"max_area": 352 * 480, "training_pixels": 2.4e9, "max_epochs": 150},
            "train_data": {
                "global_batch_size": 8,
                "crop_size": "auto",
                "aug_scale_min": 0.75,
                "aug_scale_max": 1.5,
                "color_jitter": 0.3,
            },
        }
    )
    return _on_yolox(task, _averaged(_adamw(0.006, 0.05), 0.99), last_layers="head/")


@register_config_factory("mobile_detection")
def mobile_detection() -> ExperimentConfig:
    """Fine-tunes YOLOX-Nano, which was trained on COCO, on your images and boxes."""
    generator = {
        "pre_nms_score_threshold": 0.01,
        "nms_iou_threshold": 0.6,
        "box_voting": True,
    }
    task = AnchorFreeConfig.parse(
        {
            "model": {"detection_generator": generator},
            "sizing": {"max_area": 512 * 640, "training_pixels": 2.6e9, "max_epochs": 50},
            "losses": {"box_loss_weight": 2.5},
            "train_data": {
                "global_batch_size": 4,
                "parser": {
                    "mosaic": 0.6,
                    "crop_size": "auto",
                    "rare_class_share": "auto",
                    "aug_scale_min": 0.6,
                    "aug_scale_max": 1.4,
                    "aug_rand_hflip": "auto",
                    "color_jitter": 0.3,
                },
            },
        }
    )
    trainer = _averaged(_adamw(0.006, 0.05), 0.998)
    trainer.optimizer_config.override({"warmup": {"linear": {"warmup_steps": "5%"}}})
    # The layers that give a level's outputs, such as `head/boxes3`.
    return _on_yolox(task, trainer, last_layers=r"head/[a-z_]+\d/(kernel|bias)")


@register_config_factory("instance_segmentation")
def instance_segmentation() -> ExperimentConfig:
    """Fine-tunes the mobile detector, with a mask for each object, on your images and outlines."""
    config = mobile_detection()
    config.task = InstanceSegmentationConfig.parse(config.task.as_dict()).replace(
        model=_INSTANCE_MODEL, sizing=_INSTANCE_SIZING
    )
    return config


@register_config_factory("keypoints")
def keypoints() -> ExperimentConfig:
    """Fine-tunes the mobile detector, with named points on each object, on your images."""
    config = mobile_detection()
    # A small data set shows few kinds of light.
    parser = {"aug_rand_turn": "auto", "color_jitter": 0.5, "color_cast": 0.25}
    config.task = KeypointConfig.parse(config.task.as_dict()).replace(
        model=_INSTANCE_MODEL, sizing=_INSTANCE_SIZING, train_data={"parser": parser}
    )
    return config
