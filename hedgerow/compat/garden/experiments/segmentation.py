"""Model Garden's semantic segmentation experiments."""

from typing import Any

from hedgerow.compat.garden.experiments.builders import SGD, experiment, polynomial, warmup
from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.overrides import nest
from hedgerow.configs.segmentation import SemanticSegmentationConfig

PASCAL_EXAMPLES, CITYSCAPES_EXAMPLES = 10_582, 2975

_SHARED = {"model.norm_activation.use_sync_bn": True, "train_data.aug_rand_hflip": True}
_JITTER = {"train_data.aug_scale_min": 0.5, "train_data.aug_scale_max": 2.0}
_PASCAL = {
    **_JITTER,
    "model.num_classes": 21,
    "train_data": {"output_size": [512, 512], "global_batch_size": 16},
    "validation_data.output_size": [512, 512],
}
_CITYSCAPES = {
    **_JITTER,
    "model.num_classes": 19,
    "model.decoder.aspp.pool_kernel_size": [512, 1024],
    "train_data": {
        "input_path": "cityscapes/train_fine**",
        "output_size": [1024, 2048],
        "crop_size": [512, 1024],
        "global_batch_size": 16,
    },
    "validation_data": {"input_path": "cityscapes/val_fine*", "output_size": [1024, 2048]},
}
_DEEPLAB = {
    "model.decoder.type": "aspp",
    "model.head": {"level": 4, "num_convs": 0},
    "init_checkpoint_modules": "backbone",
}
_RESNET = {
    "model.backbone.dilated_resnet": {"model_id": 101, "multigrid": [1, 2, 4], "stem_type": "v1"},
    "model.norm_activation.activation": "swish",
    "losses.l2_weight_decay": 1e-4,
}
_MOBILENET = {"model.backbone.mobilenet.output_stride": 16, "losses.l2_weight_decay": 4e-5}
_PLUS = {"model.head": {"num_convs": 2, "feature_fusion": "deeplabv3plus"}}


def task_of(*parts: dict[str, Any]) -> SemanticSegmentationConfig:
    task = SemanticSegmentationConfig()
    for part in (_SHARED, *parts):
        task.override(nest(part))
    return task


def _with_sgd(
    task: SemanticSegmentationConfig, length: int | str, rate: float, warm: dict[str, Any]
) -> ExperimentConfig:
    return experiment(task, length, optimizer=SGD, learning_rate=polynomial(rate), warmup=warm)


def _trained(task: SemanticSegmentationConfig, epochs: int, rate: float) -> ExperimentConfig:
    return _with_sgd(task, f"{epochs} epochs", rate, warmup(5, epochs))


def _resnet_on_pascal(rates: list[int], *more: dict[str, Any]) -> ExperimentConfig:
    own = {
        "model.decoder.aspp.dilation_rates": rates,
        "model.norm_activation.norm_momentum": 0.9997,
        "validation_data.global_batch_size": 8,
    }
    return _trained(task_of(_PASCAL, _DEEPLAB, _RESNET, own, *more), 45, 0.007)


def _mobilenet(
    task: SemanticSegmentationConfig, steps: int, rate: float, examples: int
) -> ExperimentConfig:
    config = _with_sgd(task, steps, rate, warmup(5 * (examples // 16), steps))
    config.trainer.best_checkpoint_eval_metric = "mean_iou"
    return config


@register_config_factory("semantic_segmentation")
def semantic_segmentation() -> ExperimentConfig:
    """Segmentation with no recipe: a base for your own YAML."""
    return experiment(task_of())


@register_config_factory("seg_deeplabv3_pascal", train_examples=PASCAL_EXAMPLES)
def seg_deeplabv3_pascal() -> ExperimentConfig:
    """DeepLabV3 on a ResNet-101, for Pascal VOC."""
    return _resnet_on_pascal([12, 24, 36])


@register_config_factory("seg_deeplabv3plus_pascal", train_examples=PASCAL_EXAMPLES)
def seg_deeplabv3plus_pascal() -> ExperimentConfig:
    """DeepLabV3+ on a ResNet-101, for Pascal VOC."""
    return _resnet_on_pascal([6, 12, 18], _PLUS)


@register_config_factory("seg_deeplabv3plus_cityscapes", train_examples=CITYSCAPES_EXAMPLES)
def seg_deeplabv3plus_cityscapes() -> ExperimentConfig:
    """DeepLabV3+ on a ResNet-101, for Cityscapes."""
    rates = {"model.decoder.aspp.dilation_rates": [6, 12, 18]}
    return _trained(task_of(_CITYSCAPES, _DEEPLAB, _RESNET, _PLUS, rates), 500, 0.01)


@register_config_factory("seg_resnetfpn_pascal", train_examples=PASCAL_EXAMPLES)
def seg_resnetfpn_pascal() -> ExperimentConfig:
    """An FPN on a ResNet-50, for Pascal VOC."""
    keys = {
        "model": {
            "num_classes": 21,
            "input_size": [512, 512, 3],
            "max_level": 7,
            "decoder.type": "fpn",
            "head.num_convs": 3,
            "norm_activation.activation": "swish",
        },
        "losses.l2_weight_decay": 1e-4,
        "train_data": {"global_batch_size": 256, "aug_scale_min": 0.2, "aug_scale_max": 1.5},
        "validation_data.global_batch_size": 32,
    }
    return _trained(task_of(keys), 450, 0.007)


@register_config_factory("mnv2_deeplabv3_pascal", train_examples=PASCAL_EXAMPLES)
def mnv2_deeplabv3_pascal() -> ExperimentConfig:
    """DeepLabV3 on a MobileNetV2, for Pascal VOC."""
    task = task_of(
        _PASCAL, _DEEPLAB, _MOBILENET, {"init_checkpoint_modules": ["backbone", "decoder"]}
    )
    return _mobilenet(task, 30_000, 0.007, PASCAL_EXAMPLES)


@register_config_factory("mnv2_deeplabv3_cityscapes", train_examples=CITYSCAPES_EXAMPLES)
def mnv2_deeplabv3_cityscapes() -> ExperimentConfig:
    """DeepLabV3 on a MobileNetV2, for Cityscapes."""
    return _mobilenet(
        task_of(_CITYSCAPES, _DEEPLAB, _MOBILENET), 100_000, 0.01, CITYSCAPES_EXAMPLES
    )


@register_config_factory("mnv2_deeplabv3plus_cityscapes", train_examples=CITYSCAPES_EXAMPLES)
def mnv2_deeplabv3plus_cityscapes() -> ExperimentConfig:
    """DeepLabV3+ on a MobileNetV2, for Cityscapes."""
    config = mnv2_deeplabv3_cityscapes()
    config.task.override(nest(_PLUS))
    head = {"use_depthwise_convolution": True, "low_level": "2/depthwise"}
    config.task.override({"model": {"head": head}})
    config.task.model.backbone.mobilenet.output_intermediate_endpoints = True
    return config
