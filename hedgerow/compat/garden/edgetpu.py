"""Translates the EdgeTPU project's `task.model.model_params` into our keys."""

from collections.abc import Mapping
from typing import Any

from hedgerow.configs.base import ConfigError, Key
from hedgerow.configs.overrides import nest, unnest
from hedgerow.errors import suggest

DROPOUT = {
    **{
        f"mobilenet_edgetpu{width}": 0.1
        for width in ("", "_dm0p75", "_dm1p25", "_dm1p5", "_dm1p75")
    },
    **{f"mobilenet_edgetpu_v2_{size}": 0.05 for size in ("tiny", "xs")},
    **{f"mobilenet_edgetpu_v2_{size}": 0.2 for size in ("s", "m", "l")},
    **{f"autoseg_edgetpu_backbone_{size}": 0.2 for size in ("xs", "s")},
    "autoseg_edgetpu_backbone_m": 0.3,
}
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
    "overrides.bn_epsilon": f"{_BACKBONE}.norm_epsilon",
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


def model_keys(values: Any, at: Key, is_classifier: bool) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise ConfigError(f"{'.'.join(at)} is {values!r:.80}, but takes a block of keys.", at)
    variant = str(values.get("model_name"))
    keys = {"dropout_rate": DROPOUT[variant]} if variant in DROPOUT and is_classifier else {}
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
