"""A model's size and arithmetic, layer by layer."""

import dataclasses
from pathlib import Path
from typing import Any

from hedgerow.core.run_directory import RunDirectory
from hedgerow.graph import cost
from hedgerow.workflows import resolving, trained

_BITS = 32


def analyze(model_dir: Path, checkpoint: str | None = None) -> dict[str, Any]:
    """`layers` and their `total`, for one image."""
    run = RunDirectory(model_dir)
    config = run.config()
    model = trained.load_model(resolving.task_of(config), run.find_checkpoint(checkpoint)[1])
    costs = cost.by_layer(model)
    shown = ("name", "kind", "shape", "parameters", "nonzero", "macs")
    layers = [
        {key: dataclasses.asdict(layer)[key] for key in shown} | _storage(layer.parameters)
        for layer in costs
    ]
    total = cost.totals(costs)
    return {
        "input_size": list(model.input_shape[1:]),
        "layers": layers,
        "total": total | _storage(int(total["parameters"])),
    }


def _storage(parameters: int) -> dict[str, int]:
    return {"bits": _BITS, "bytes": parameters * _BITS // 8}
