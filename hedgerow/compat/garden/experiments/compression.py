"""Model Garden's pruning and quantization experiments: each is its base, plus a technique."""

from hedgerow.configs import exp_factory
from hedgerow.configs.experiment import ExperimentConfig

_ENDINGS = {"quantization": "qat", "pruning": "pruning"}


def _register(base: str, key: str) -> None:
    plain = exp_factory.experiments()[base]

    def factory() -> ExperimentConfig:
        config = plain.factory().override({"task": {key: {}}})
        if config.task.model.backbone.type == "spinenet_mobile":
            config.task.model.backbone.spinenet_mobile.use_keras_upsampling_2d = True
        return config

    factory.__doc__ = f"{base}, with {key}."
    name = f"{base}_{_ENDINGS[key]}"
    exp_factory.register_config_factory(name, train_examples=plain.train_examples)(factory)


for _base in ("resnet_imagenet", "mobilenet_imagenet"):
    _register(_base, "pruning")
for _base in (
    *("resnet_imagenet", "mobilenet_imagenet", "retinanet_mobile_coco"),
    *("mnv2_deeplabv3_pascal", "mnv2_deeplabv3_cityscapes", "mnv2_deeplabv3plus_cityscapes"),
):
    _register(_base, "quantization")
