"""Model Garden's classification experiments."""

from typing import Any

from hedgerow.compat.garden.experiments.builders import (
    SGD,
    cosine,
    experiment,
    share,
    stepwise,
    warmup,
)
from hedgerow.configs.classification import ImageClassificationConfig
from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig

IMAGENET_EXAMPLES = 1_281_167
_RESNET_NORM = {"norm_momentum": 0.9, "norm_epsilon": 1e-5}


def _task() -> ImageClassificationConfig:
    return ImageClassificationConfig.parse(
        {
            "model": {"kernel_initializer": "random_uniform"},
            "train_data": {
                "crop_area_range": [0.08, 1.0],
                "aug_rand_hflip": True,
                "aug_crop": True,
            },
            "validation_data": {"aug_crop": True, "center_crop_fraction": 0.875},
        }
    )


def imagenet(side: int = 224, batch: int = 4096, **keys: Any) -> ImageClassificationConfig:
    shared = {
        # Garden's ImageNet records count their labels from 1.
        "model": {"num_classes": 1001, "input_size": [side, side, 3]},
        "train_data": {"input_path": "imagenet-2012-tfrecord/train*", "global_batch_size": batch},
        "validation_data": {"input_path": "imagenet-2012-tfrecord/valid*"},
    }
    return _task().override(shared).override(keys)


def _vit(**keys: Any) -> dict[str, Any]:
    return {
        "kernel_initializer": "zeros",
        "backbone": {"vit": {"representation_size": 768, **keys}},
    }


def _adamw(decay: float) -> dict[str, Any]:
    keys = {"include_in_weight_decay": ".*(kernel|weight):0$", "gradient_clip_norm": 0}
    return {"adamw": {"weight_decay_rate": decay, **keys}}


def _ninety_epochs(model: dict[str, Any], rate: float) -> ExperimentConfig:
    task = imagenet(
        model={"norm_activation": _RESNET_NORM, **model}, losses={"l2_weight_decay": 1e-4}
    )
    schedule = stepwise([30, 60, 80], 90, rate)
    return experiment(
        task, "90 epochs", optimizer=SGD, learning_rate=schedule, warmup=warmup(5, 90)
    )


@register_config_factory("image_classification")
def image_classification() -> ExperimentConfig:
    """Classification with no recipe: a base for your own YAML."""
    return experiment(_task())


@register_config_factory("resnet_imagenet", train_examples=IMAGENET_EXAMPLES)
def resnet_imagenet() -> ExperimentConfig:
    """ResNet-50 on ImageNet, 90 epochs of SGD."""
    return _ninety_epochs({}, 1.6)


@register_config_factory("revnet_imagenet", train_examples=IMAGENET_EXAMPLES)
def revnet_imagenet() -> ExperimentConfig:
    """RevNet-56 on ImageNet, 90 epochs of SGD."""
    return _ninety_epochs({"backbone": {"type": "revnet"}, "add_head_batch_norm": True}, 0.8)


@register_config_factory("resnet_rs_imagenet", train_examples=IMAGENET_EXAMPLES)
def resnet_rs_imagenet() -> ExperimentConfig:
    """ResNet-RS-50 on ImageNet, 350 epochs with RandAugment."""
    resnet = {
        "stem_type": "v1",
        "resnetd_shortcut": True,
        "replace_stem_max_pool": True,
        "se_ratio": 0.25,
    }
    task = imagenet(
        side=160,
        model={
            "backbone": {"resnet": resnet},
            "dropout_rate": 0.25,
            "norm_activation": {"norm_momentum": 0, "norm_epsilon": 1e-5, "activation": "swish"},
        },
        losses={"l2_weight_decay": 4e-5, "label_smoothing": 0.1},
        train_data={"aug_type": {"type": "randaug"}},
    )
    ema = {"average_decay": 0.9999, "trainable_weights_only": False}
    return experiment(
        task, "350 epochs", optimizer=SGD, learning_rate=cosine(1.6), warmup=warmup(5, 350), ema=ema
    )


@register_config_factory("mobilenet_imagenet", train_examples=IMAGENET_EXAMPLES)
def mobilenet_imagenet() -> ExperimentConfig:
    """MobileNetV2 on ImageNet, 500 epochs of RMSprop."""
    task = imagenet(
        model={
            "backbone": {"type": "mobilenet"},
            "norm_activation": {"norm_momentum": 0.997},
            "dropout_rate": 0.2,
        },
        losses={"l2_weight_decay": 1e-5, "label_smoothing": 0.1},
    )
    decay = {"decay_steps": share(2.5, 500), "decay_rate": 0.98, "staircase": True}
    return experiment(
        task,
        "500 epochs",
        optimizer={"rmsprop": {"momentum": 0.9, "epsilon": 0.002}},
        learning_rate={"exponential": {"initial_learning_rate": 0.256, **decay}},
        warmup=warmup(5, 500),
    )


@register_config_factory("vit_imagenet_pretrain", train_examples=IMAGENET_EXAMPLES)
def vit_imagenet_pretrain() -> ExperimentConfig:
    """ViT-B/16 on ImageNet, 300 epochs of AdamW."""
    return experiment(
        imagenet(model=_vit()),
        "300 epochs",
        optimizer=_adamw(0.3),
        learning_rate=cosine(0.003),
        warmup=warmup(10_000, 300 * 312),
    )


@register_config_factory("vit_imagenet_finetune", train_examples=IMAGENET_EXAMPLES)
def vit_imagenet_finetune() -> ExperimentConfig:
    """Fine-tunes ViT-B/16 on ImageNet at 384 pixels."""
    task = imagenet(side=384, batch=512, model={"backbone": {"type": "vit"}})
    optimizer = {"sgd": {"momentum": 0.9, "global_clipnorm": 1}}
    return experiment(task, 20_000, optimizer=optimizer, learning_rate=cosine(0.003))


@register_config_factory("deit_imagenet_pretrain", train_examples=IMAGENET_EXAMPLES)
def deit_imagenet_pretrain() -> ExperimentConfig:
    """DeiT-B on ImageNet, 300 epochs with RandAugment, mixup and cutmix."""
    task = imagenet(
        model=_vit(init_stochastic_depth_rate=0.1, original_init=False),
        losses={"label_smoothing": 0.1, "one_hot": False},
        train_data={
            "aug_type": {"randaug": {"magnitude": 9, "exclude_ops": ["Cutout"]}},
            "mixup_and_cutmix": {},
        },
    )
    return experiment(
        task,
        "300 epochs",
        optimizer=_adamw(0.05),
        learning_rate=cosine(0.004),
        warmup=warmup(5, 300),
    )
