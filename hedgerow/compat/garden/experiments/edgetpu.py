"""The experiments of Model Garden's EdgeTPU project."""

from typing import Any

from hedgerow.compat.garden.edgetpu import DROPOUT
from hedgerow.compat.garden.experiments import classification, segmentation
from hedgerow.compat.garden.experiments.builders import (
    cosine,
    experiment,
    polynomial,
    register,
    share,
    warmup,
)
from hedgerow.configs.experiment import ExperimentConfig

ADE20K_EXAMPLES = 20_210

_PIXELS = {"pixel_mean": 127.5, "pixel_deviation": 127.5}
_DECAY = 1e-5


def _classifier(name: str) -> ExperimentConfig:
    task = classification.imagenet(
        model={
            **_PIXELS,
            "backbone": {"mobilenet_edgetpu": {"model_id": name}},
            "dropout_rate": DROPOUT[name],
            "kernel_initializer": "fan_out_uniform",
        },
        losses={"label_smoothing": 0.1, "l2_weight_decay": _DECAY},
        train_data={"aug_type": {"type": "autoaug"}, "crop_area_range": [0.05, 1]},
    )
    decay = {"decay_steps": share(748, 550 * 312), "decay_rate": 0.97, "staircase": True}
    return experiment(
        task,
        "550 epochs",
        optimizer={"rmsprop": {"momentum": 0.9, "epsilon": 0.001}},
        learning_rate={"exponential": {"initial_learning_rate": 0.256, **decay}},
        warmup=warmup(5, 550),
        ema={"trainable_weights_only": False},
    )


def _ade20k(backbone: str, classes: int, batch: int) -> dict[str, Any]:
    return {
        "model": {**_PIXELS, "num_classes": classes, "norm_activation.use_sync_bn": False},
        "model.backbone.mobilenet_edgetpu.model_id": backbone,
        "init_checkpoint_modules": "backbone",
        "losses": {"ignore_zero_and_unknown": True, "l2_weight_decay": _DECAY},
        "train_data": {"output_size": [512, 512], "global_batch_size": batch},
        "validation_data": {"output_size": [512, 512], "global_batch_size": 32},
    }


def _deeplab(size: str, classes: int) -> ExperimentConfig:
    few = classes == 32
    model = {
        "backbone.mobilenet_edgetpu.freeze_large_filters": 500,
        "decoder.aspp": {
            "num_filters": 128 if few else 160,
            "dilation_rates": [5, 10, 15],
            "use_depthwise_convolution": True,
            "dropout_rate": 0.3,
            "pool_kernel_size": [256, 256],
        },
        "head": {
            "level": 4,
            "feature_fusion": "deeplabv3plus",
            "low_level": 3,
            "low_level_num_filters": 48 if few else 64,
            "use_depthwise_convolution": True,
        },
        "norm_activation.norm_epsilon": 0.002,
    }
    task = segmentation.task_of(
        _ade20k(f"mobilenet_edgetpu_v2_{size}", classes, 128), {"model": model}
    )
    rate = polynomial(1e-4, 0.9 if few else 1.1)
    return experiment(
        task, "200 epochs", optimizer={"type": "adam"}, learning_rate=rate, warmup=warmup(4, 200)
    )


def _autoseg(size: str) -> ExperimentConfig:
    keys = {
        "model": {"decoder.type": "bifpn", "max_level": 8, "head.feature_fusion": "autoseg"},
        "train_data": {"aug_scale_min": 0.5, "aug_scale_max": 2},
    }
    return experiment(
        segmentation.task_of(_ade20k(f"autoseg_edgetpu_backbone_{size}", 32, 64), keys),
        "300 epochs",
        optimizer={"sgd": {"momentum": 0.9, "nesterov": True}},
        learning_rate=cosine(0.12),
        warmup=warmup(5, 300),
        ema={"average_decay": 0.9998, "trainable_weights_only": False},
    )


for _name in DROPOUT:
    _text = "An EdgeTPU classifier, for ImageNet."
    register(_name, _text, classification.IMAGENET_EXAMPLES, _classifier, _name)
for _size in ("xs", "s", "m"):
    _name = f"deeplabv3plus_mobilenet_edgetpuv2_{_size}_ade20k"
    _text = "DeepLabV3+ on MobileNet-EdgeTPU-V2, for {} of ADE20K's classes."
    register(_name, _text.format("all"), ADE20K_EXAMPLES, _deeplab, _size, 151)
    register(f"{_name}_32", _text.format(31), ADE20K_EXAMPLES, _deeplab, _size, 32)
    register(
        f"autoseg_edgetpu_{_size}", "Autoseg-EdgeTPU, for ADE20K.", ADE20K_EXAMPLES, _autoseg, _size
    )
