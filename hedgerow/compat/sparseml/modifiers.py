"""SparseML's modifiers that become techniques."""

import functools
import logging
import re
from collections.abc import Callable
from typing import Any

from hedgerow.compat.fields import Fields
from hedgerow.compat.sparseml.context import Context

logger = logging.getLogger(__name__)

Keys = dict[str, Any]


def _pruning(fields: Fields, context: Context, is_global: bool = False) -> list[Keys]:
    start, end = context.span(fields)
    first = fields.number("init_sparsity")
    final = fields.take("final_sparsity", kinds=(int, float, dict))
    names, every = fields.names("params"), fields.number("update_frequency", -1)
    fields.only(leave_enabled=True, phased=False, score_type="magnitude")
    powers = {"linear": 1, "cubic": 3, "inverse_cubic": 1 / 3}
    keys = {
        "type": "magnitude_pruning",
        "initial_sparsity": first,
        "start": context.time(start),
        "end": context.time(end),
        "update_interval": context.time(every) if every > 0 else 1,
        "power": fields.choice("inter_func", "cubic", powers),
        "scope": "global" if fields.take("global_sparsity", is_global, bool) else "layer",
        **_mask_shape(fields),
    }
    groups = {final: names} if not isinstance(final, dict) else _by_sparsity(fields, final, names)
    if first > min(groups):
        logger.warning("%s: the sparsity falls from %g to %g.", fields.place, first, min(groups))
    return [keys | {"final_sparsity": s, "layers": context.layers(n)} for s, n in groups.items()]


def _by_sparsity(fields: Fields, final: Keys, names: list[str]) -> dict[float, list[str]]:
    if names or not final or not all(re.fullmatch(r"\d*\.?\d+", level) for level in final):
        raise fields.refusal("final_sparsity", final, "Map sparsities to names, with `params: []`.")
    lists = Fields(final, fields.place)
    return {float(level): lists.names(level) for level in final}


def _mask_shape(fields: Fields) -> Keys:
    shape = fields.take("mask_type", "unstructured")
    shape = {"block4": [1, 4], "tensorrt": "2:4"}.get(str(shape), shape)
    if shape == "unstructured":
        return {}
    if isinstance(shape, list) and len(shape) == 2 and -1 not in shape:
        return {"block_size": shape[::-1]}
    if match := re.fullmatch(r"(\d+):(\d+)", str(shape)):
        return {"n_of_m": [int(match[1]), int(match[2])]}
    raise fields.refusal("mask_type", shape, "Use unstructured, block4, [out, in] or N:M.")


def _constant(fields: Fields, context: Context) -> list[Keys]:
    start, end = context.span(fields)
    if start or context.time(end) != "100%":
        raise fields.refusal(
            "its span", [start, end], "Keep the zeros throughout, or use `stages`."
        )
    return [{"type": "constant_sparsity", "layers": context.layers(fields.names("params"))}]


def _trainable(fields: Fields, context: Context) -> list[Keys]:
    start, end = map(context.time, context.span(fields))
    layers = context.layers(fields.names("params"))
    fields.only(params_strict=True)
    if fields.take("trainable", kinds=bool):
        if layers != ["*"]:
            raise fields.refusal("trainable", True, "Name the layers to hold still in its place.")
        return []
    keys = {"layers": layers, "multiplier": 0, "start": start, "end": end}
    return [{"type": "learning_rate_multiplier", **keys}]


def _distillation(fields: Fields, context: Context) -> list[Keys]:
    start, end = map(context.time, context.span(fields))
    teacher = context.config.task.init_checkpoint
    if not teacher or "://" in teacher:
        cure = "Set task.init_checkpoint to the teacher's run in a --config_file."
        raise fields.refusal("its teacher", teacher, cure)
    keys = {
        "hardness": fields.number("hardness", 0.5),
        "temperature": fields.number("temperature", 2),
    }
    return [{"type": "distillation", "teacher": teacher, "start": start, "end": end, **keys}]


def _quantization(fields: Fields, context: Context) -> list[Keys]:
    fields.only(end_epoch=-1, strict=True, reduce_range=False)
    scheme = {"deepsparse": False, "tensorrt": True}
    keys = {
        "type": "quantization",
        "start": context.time(context.span(fields)[0]),
        "layers": context.layers(fields.names("submodules")),
        "exclude": context.layers(names) if (names := fields.names("ignore")) else [],
        "symmetric_activations": fields.choice("scheme", "deepsparse", scheme),
        "weight_bits": fields.number("weight_bits", 8),
        "activation_bits": fields.number("activation_bits", 8),
    }
    if batches := fields.number("num_calibration_steps", None):
        keys["calibration_batches"] = batches
    for ours, theirs in (
        ("freeze_ranges_at", "disable_quantization_observer_epoch"),
        ("freeze_batch_norm_at", "freeze_bn_stats_epoch"),
    ):
        epoch = fields.number(theirs, -1)
        keys[ours] = context.time(epoch) if epoch >= 0 else None
    return [keys]


TRANSLATORS: dict[str, Callable[[Fields, Context], list[Keys]]] = {
    "GMPruning": _pruning,
    "MagnitudePruning": _pruning,
    "GlobalMagnitudePruning": functools.partial(_pruning, is_global=True),
    "ConstantPruning": _constant,
    "TrainableParams": _trainable,
    "Distillation": _distillation,
    "Quantization": _quantization,
}
