"""Model Garden's RetinaNet experiments."""

from typing import Any

from hedgerow.compat.garden.experiments.builders import SGD, experiment, stepwise, warmup
from hedgerow.configs.detection import RetinaNetConfig
from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.overrides import nest

COCO_EXAMPLES = 118_287
_STEPS_PER_EPOCH = COCO_EXAMPLES // 256

_MODEL = {
    "min_level": 3,
    "max_level": 7,
    "anchor": {"anchor_size": 4, "aspect_ratios": [0.5, 1, 2]},
    "norm_activation": {"use_sync_bn": True},
    "detection_generator": {"pre_nms_top_k": 5000, "max_num_detections": 100},
}
_COCO = {
    # COCO's ids run from 1 to 90, with gaps.
    "model": {**_MODEL, "num_classes": 91, "input_size": [640, 640, 3]},
    "annotation_file": "coco/instances_val2017.json",
    "train_data": {
        "input_path": "coco/train*",
        "global_batch_size": 256,
        "parser": {"aug_rand_hflip": True},
    },
    "validation_data": {"input_path": "coco/val*", "global_batch_size": 8},
}


def _coco(
    keys: dict[str, Any], epochs: int, falls: list[int], warmup_steps: int, dtype: str
) -> ExperimentConfig:
    config = experiment(
        RetinaNetConfig.parse(_COCO).override(nest(keys)),
        f"{epochs} epochs",
        optimizer=SGD,
        learning_rate=stepwise(falls, epochs, 0.32),
        warmup=warmup(warmup_steps, epochs * _STEPS_PER_EPOCH, first=0.0067),
    )
    return config.override({"runtime": {"mixed_precision_dtype": dtype}})


def _spinenet(backbone: str, decay: float) -> dict[str, Any]:
    return {
        f"model.backbone.{backbone}.stochastic_depth_drop_rate": 0.2,
        "model": {
            "decoder.type": "identity",
            "anchor.anchor_size": 3,
            "norm_activation.activation": "swish",
        },
        "losses.l2_weight_decay": decay,
        "train_data.parser": {"aug_scale_min": 0.1, "aug_scale_max": 2},
    }


@register_config_factory("retinanet")
def retinanet() -> ExperimentConfig:
    """RetinaNet with no recipe: a base for your own YAML."""
    return experiment(RetinaNetConfig.parse({"model": _MODEL}))


@register_config_factory("retinanet_resnetfpn_coco", train_examples=COCO_EXAMPLES)
def retinanet_resnetfpn_coco() -> ExperimentConfig:
    """RetinaNet on a ResNet-50, for COCO."""
    keys = {
        "model.norm_activation.use_sync_bn": False,
        "init_checkpoint_modules": "backbone",
        "losses.l2_weight_decay": 1e-4,
        "train_data.parser": {"aug_scale_min": 0.8, "aug_scale_max": 1.2},
    }
    return _coco(keys, 72, [57, 67], 500, "auto")


@register_config_factory("retinanet_spinenet_coco", train_examples=COCO_EXAMPLES)
def retinanet_spinenet_coco() -> ExperimentConfig:
    """RetinaNet on a SpineNet-49, for COCO."""
    return _coco(_spinenet("spinenet", 4e-5), 500, [475, 490], 2000, "float32")


@register_config_factory("retinanet_mobile_coco", train_examples=COCO_EXAMPLES)
def retinanet_mobile_coco() -> ExperimentConfig:
    """RetinaNet on a mobile SpineNet-49, for COCO."""
    keys = {
        **_spinenet("spinenet_mobile", 3e-5),
        "model.input_size": [384, 384, 3],
        "model.head": {"num_filters": 48, "use_separable_conv": True},
    }
    return _coco(keys, 600, [575, 590], 2000, "float32")
