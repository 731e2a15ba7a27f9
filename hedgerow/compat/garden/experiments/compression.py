"""Model Garden's pruning and quantization experiments: each is its base, plus a technique."""

from hedgerow.compat.garden.experiments.builders import register
from hedgerow.configs import exp_factory
from hedgerow.configs.experiment import ExperimentConfig

_PRUNED = "resnet_imagenet", "mobilenet_imagenet"
_DEEPLABS = "mnv2_deeplabv3_pascal", "mnv2_deeplabv3_cityscapes", "mnv2_deeplabv3plus_cityscapes"
_QUANTIZED = *_PRUNED, "retinanet_mobile_coco", *_DEEPLABS


def _compressed(base: exp_factory.Experiment, key: str) -> ExperimentConfig:
    config = base.factory().override({"task": {key: {}}})
    if config.task.model.backbone.type == "spinenet_mobile":
        config.task.model.backbone.spinenet_mobile.use_keras_upsampling_2d = True
    return config


def _register(names: tuple[str, ...], key: str, ending: str) -> None:
    for name in names:
        base, text = exp_factory.experiments()[name], f"{name}, with {key}."
        register(f"{name}_{ending}", text, base.train_examples, _compressed, base, key)


_register(_PRUNED, "pruning", "pruning")
_register(_QUANTIZED, "quantization", "qat")
