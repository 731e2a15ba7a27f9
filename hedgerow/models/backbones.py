"""The registry of backbones, and those that Model Garden supplies as they are."""

from collections.abc import Callable, Sequence
from typing import Any

import tf_keras

from hedgerow.configs import models as configs
from hedgerow.configs.base import Config
from hedgerow.errors import UserError
from hedgerow.graph import flatten
from hedgerow.graph.flat import Tensor
from hedgerow.models import resnet, scattering, small_networks
from hedgerow.models.style import Style

Builder = Callable[[Any, Sequence[int], Style], tf_keras.Model]


def register_backbone(name: str, config_class: type[Config]) -> Callable[[Builder], Builder]:
    """Makes `name` a `type` of `task.model.backbone`, with `config_class` as its block.

    The function gets that block, the input's `[height, width, channels]` and a `Style`. It returns
    a Keras model from normalized images to features by level: `{"3": stride 8, "4": stride 16}`.
    """

    def register(builder: Builder) -> Builder:
        if name in _BUILDERS:
            raise UserError(f"there is already a backbone named {name}. Choose another name.")
        configs.Backbone.choices[name] = config_class
        _BUILDERS[name] = builder
        return builder

    return register


def features(config: configs.Backbone, images: Tensor, style: Style) -> dict[str, Tensor]:
    """The backbone's features by level, as part of a flat graph."""
    builder = _BUILDERS[str(config.type)]
    shape = list(images.shape[1:])
    try:
        return flatten.inline(lambda: builder(config.get(), shape, style), images, "backbone")
    except ValueError as error:
        if "Negative dimension" not in str(error):
            raise
        raise UserError(
            f"an input of {shape[0]}x{shape[1]} is too small for this {config.type}. "
            "Raise task.model.input_size."
        ) from None


def _mobilenet(config: configs.MobileNet, shape: Sequence[int], style: Style) -> tf_keras.Model:
    from official.vision.modeling.backbones import mobilenet

    arguments = style.garden_arguments() | config.as_dict()
    del arguments["activation"]
    return mobilenet.MobileNet(
        input_specs=tf_keras.layers.InputSpec(shape=[None, *shape]), **arguments
    )


def _efficientnet(
    config: configs.EfficientNet, shape: Sequence[int], style: Style
) -> tf_keras.Model:
    from official.vision.modeling.backbones import efficientnet

    arguments = style.garden_arguments() | config.as_dict()
    return efficientnet.EfficientNet(
        input_specs=tf_keras.layers.InputSpec(shape=[None, *shape]), **arguments
    )


_BUILDERS: dict[str, Builder] = {
    "small_cnn": small_networks.small_cnn,
    "tanh_cnn": small_networks.tanh_cnn,
    "scattering": scattering.build,
    "squeezenet": small_networks.squeezenet,
    "resnet": resnet.build,
    "mobilenet": _mobilenet,
    "efficientnet": _efficientnet,
}
