"""Counts a model's size and arithmetic, layer by layer."""

import math
from pathlib import Path
from typing import Any

from hedgerow.errors import UserError
from hedgerow.evaluation import file_costs
from hedgerow.graph import cost, quantizers
from hedgerow.graph.rounding import Rounding
from hedgerow.inference import exports, outside
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks import resolving

_BITS = 32
_SHOWN = ("name", "kind", "shape", "parameters", "nonzero", "macs")


def analyze(model_dir: Path, checkpoint: str | None = None) -> dict[str, Any]:
    """Counts the `layers` of a run or a model's file, and their `total`, for one image."""
    if model_dir.is_file():
        if checkpoint:
            raise UserError(f"{model_dir} has one set of weights. Remove --checkpoint.")
        return _of_file(model_dir)
    run = RunDirectory.of_model(model_dir)
    config = run.config()
    model = opening.load_model(resolving.task_of(config), run.find_checkpoint(checkpoint)[1])
    costs = cost.by_layer(model)
    quantized = any(isinstance(layer, Rounding) for layer in model.layers)
    layers = []
    for each in costs:
        rounded = (
            quantizers.grid_bits(model.get_layer(each.name))
            if quantized and each.kernel_size
            else None
        )
        bits = each.kernel_size * (rounded or _BITS) + (each.parameters - each.kernel_size) * _BITS
        shown = {key: getattr(each, key) for key in _SHOWN}
        layers.append(shown | {"bits": rounded or _BITS, "bytes": math.ceil(bits / 8)})
    total = cost.totals(costs) | {"bytes": sum(layer["bytes"] for layer in layers)}
    return {"input_size": list(model.input_shape[1:]), "layers": layers, "total": total}


def _of_file(path: Path) -> dict[str, Any]:
    is_outside = exports.is_outside(path)
    runtime = (outside.OutsideClassifier if is_outside else exports.open_runtime)(path, 1)
    shape = [side or 1 for side in runtime.shape]
    layers = list(file_costs.by_operator(path, shape))
    counted = ("parameters", "nonzero", "macs", "bytes")
    total = {key: sum(layer[key] for layer in layers) for key in counted}
    total["sparsity"] = (total["parameters"] - total["nonzero"]) / max(total["parameters"], 1)
    size = [*shape[2:], shape[1]] if runtime.is_channels_first else shape[1:]
    return {"input_size": size, "layers": layers, "total": total}
