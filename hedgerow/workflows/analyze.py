"""A model's size and arithmetic, layer by layer."""

import math
from pathlib import Path
from typing import Any

from hedgerow.graph import cost, quantizers
from hedgerow.graph.rounding import Rounding
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.workflows import resolving

_BITS = 32
_SHOWN = ("name", "kind", "shape", "parameters", "nonzero", "macs")


def analyze(model_dir: Path, checkpoint: str | None = None) -> dict[str, Any]:
    """`layers` and their `total`, for one image."""
    run = RunDirectory.finished(model_dir)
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
