"""Starters whose files are a few megabytes and take a few milliseconds."""

from hedgerow.configs.classification import ImageClassificationConfig
from hedgerow.configs.detection import AnchorFreeConfig
from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig, RuntimeConfig, TrainerConfig
from hedgerow.configs.experiments.starters import adamw
from hedgerow.configs.optimization import MovingAverage
from hedgerow.configs.segmentation import SemanticSegmentationConfig
from hedgerow.configs.task import TaskConfig


def _on_mobilenet(task: TaskConfig, trainer: TrainerConfig) -> ExperimentConfig:
    task.init_checkpoint = "hf://timm/mobilenetv4_conv_small.e2400_r224_in1k"
    task.freeze_to_level = 2
    # This network's weights are small, so the rate that suits new layers would wash them out.
    task.backbone_rate_factor = 0.2
    task.validation_fraction = 0.2
    task.model.override(
        {
            "backbone": {"timm": {"model_id": "mobilenetv4_conv_small"}},
            "norm_activation": {"norm_momentum": 0.9, "norm_epsilon": 1e-5},
        }
    )
    trainer.validation_interval = "20%"
    runtime = RuntimeConfig(mixed_precision_dtype="auto")
    return ExperimentConfig(task=task, trainer=trainer, runtime=runtime)


def _averaged(trainer: TrainerConfig, decay: float) -> TrainerConfig:
    # Batch norm's statistics too, since those of a few small batches are noisy.
    trainer.optimizer_config.ema = MovingAverage(average_decay=decay, trainable_weights_only=False)
    return trainer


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
    return _on_mobilenet(task, _averaged(adamw(0.001, 0.05), 0.99))


@register_config_factory("mobile_segmentation")
def mobile_segmentation() -> ExperimentConfig:
    """Fine-tunes a light decoder on a pretrained MobileNetV4 on your images and masks."""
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
            },
            "sizing": {"training_pixels": 1.8e9, "max_epochs": 100},
            "train_data": {
                "global_batch_size": 4,
                "aug_scale_min": 0.75,
                "aug_scale_max": 1.5,
                "color_jitter": 0.3,
            },
        }
    )
    return _on_mobilenet(task, adamw(0.004, 0.05))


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
    trainer = _averaged(adamw(0.006, 0.05), 0.998)
    trainer.optimizer_config.override({"warmup": {"linear": {"warmup_steps": "5%"}}})
    optimizer = trainer.optimizer_config.optimizer
    # The layers that give a level's outputs, such as `head/boxes3`.
    last_layers = {"exclude_from_muon": [r"head/[a-z_]+\d/(kernel|bias)"]}
    optimizer.override({"muon": optimizer.adamw.as_dict() | last_layers})
    config = _on_mobilenet(task, trainer)
    task.backbone_rate_factor = 0.5
    config.runtime.threads_per_operation = "auto"
    task.override({"init_checkpoint": "yolox_nano", "fallback_checkpoint": task.init_checkpoint})
    return config
