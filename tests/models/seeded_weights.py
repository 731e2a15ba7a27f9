"""Random weights that both timm and hedgerow can be given, and a record of timm's outputs.

Run this file where PyTorch and timm are installed to rewrite `tests/golden/timm.json`.
"""

import json
import zlib
from pathlib import Path

import numpy as np

RECORD = Path(__file__).parents[1] / "golden" / "timm.json"
PIXELS = np.random.default_rng(0).integers(256, size=(1, 64, 64, 3), dtype=np.uint8)
MODELS = ("mobilenetv2_100", "mobilenetv3_large_100", "tf_mobilenetv3_small_100")


def tensors(shapes):
    def draw(name, shape):
        values = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            return values * np.sqrt(4 / np.prod(shape[1:]))
        return 1 + values / 4 if name.endswith(("weight", "running_var")) else values / 4

    return {name: draw(name, shape).astype(np.float32) for name, shape in shapes.items()}


def _record(name):
    import timm
    import torch

    model = timm.create_model(name, num_classes=8).eval()
    shapes = {key: list(value.shape) for key, value in model.state_dict().items() if value.ndim}
    model.load_state_dict({k: torch.tensor(v) for k, v in tensors(shapes).items()}, strict=False)
    normalized = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    logits = model(torch.tensor(normalized, dtype=torch.float32).permute(0, 3, 1, 2))
    return {"logits": logits[0].tolist(), "shapes": shapes}


if __name__ == "__main__":
    RECORD.write_text(json.dumps({name: _record(name) for name in MODELS}) + "\n")
