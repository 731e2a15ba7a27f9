"""The EdgeTPU project's `task.model.model_params`, as our keys."""

from collections.abc import Mapping
from typing import Any

from hedgerow.configs.base import ConfigError, Key
from hedgerow.configs.overrides import nest, unnest
from hedgerow.errors import suggest

_BACKBONE = "backbone.mobilenet_edgetpu"
_RENAMED = {
    "model_name": f"{_BACKBONE}.model_id",
    "overrides.width_coefficient": f"{_BACKBONE}.width_coefficient",
    "overrides.depth_coefficient": f"{_BACKBONE}.depth_coefficient",
    "overrides.drop_connect_rate": f"{_BACKBONE}.drop_connect_rate",
    "overrides.num_classes": "num_classes",
    "overrides.dropout_rate": "dropout_rate",
    "overrides.activation": "norm_activation.activation",
    "overrides.bn_momentum": "norm_activation.norm_momentum",
    "overrides.bn_epsilon": "norm_activation.norm_epsilon",
}
_FIXED = {
    "model_weights_path": (("", None), "Give a run as task.init_checkpoint"),
    "checkpoint_format": (("tf_checkpoint", "keras_checkpoint"), "Remove it"),
    "overrides.batch_norm": (("tpu", "default"), "Set task.model.norm_activation.use_sync_bn"),
    "overrides.rescale_input": ((False,), "Set task.model.pixel_mean and pixel_deviation"),
    "overrides.dtype": (("bfloat16",), "Set runtime.mixed_precision_dtype"),
    "overrides.backbone_only": ((True,), "Remove it; the task decides"),
    "overrides.resolution": ((224, 512), "Set task.model.input_size"),
    "overrides.input_channels": ((3,), "Set task.model.input_size"),
    "overrides.weight_decay": ((5e-6,), "Set task.losses.l2_weight_decay to twice that"),
}


def model_keys(values: Any, at: Key) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise ConfigError(f"{'.'.join(at)} is {values!r:.80}, but takes a block of keys.", at)
    keys = {}
    for name, value in unnest(dict(values)).items():
        key = (*at, *name.split("."))
        if name in _RENAMED:
            keys[_RENAMED[name]] = value
        elif name not in _FIXED:
            hint = suggest(name, [*_RENAMED, *_FIXED])
            raise ConfigError(f"unknown key {'.'.join(key)}. {hint}", key)
        elif value not in _FIXED[name][0]:
            raise ConfigError(f"{'.'.join(key)} is not supported. {_FIXED[name][1]}.", key)
    return nest(keys)
