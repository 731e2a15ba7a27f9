"""Random weights that both timm and hedgerow can be given, and a record of timm's outputs.

Run this file where PyTorch and timm are installed to rewrite `tests/golden/timm.json`.
"""

import json
import zlib
from pathlib import Path

import numpy as np

RECORD = Path(__file__).parents[1] / "golden" / "timm.json"
PIXELS = np.random.default_rng(0).integers(256, size=(1, 64, 64, 3), dtype=np.uint8)
MODELS = (
    *("mobilenetv4_conv_small", "mobilenetv3_large_100", "mobilenetv3_small_100"),
    *("mobilenetv2_100", "efficientnet_lite0", "efficientnet_b0"),
    *("tf_mobilenetv3_large_100", "tf_mobilenetv3_small_100", "tf_efficientnet_lite0"),
    "tf_efficientnet_b0",
)


def tensors(shapes):
    def draw(name, shape):
        values = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            return values * np.sqrt(4 / np.prod(shape[1:]))
        return 1 + values / 4 if name.endswith(("weight", "running_var")) else values / 4

    return {name: draw(name, shape).astype(np.float32) for name, shape in shapes.items()}


def save(name, folder):
    """Writes the files that the hub has for such a model, and returns timm's logits on `PIXELS`."""
    import safetensors.numpy

    records = json.loads(RECORD.read_text())
    folder.mkdir(parents=True, exist_ok=True)
    shapes = records[name.removeprefix("tf_")]["shapes"]
    safetensors.numpy.save_file(tensors(shapes), folder / "model.safetensors")
    config = {"architecture": name, "pretrained_cfg": records[name]["pixels"]}
    (folder / "config.json").write_text(json.dumps(config))
    return records[name]["logits"]


def _record(name):
    import timm
    import torch

    model = timm.create_model(name, num_classes=8).eval()
    shapes = {key: list(value.shape) for key, value in model.state_dict().items() if value.ndim}
    model.load_state_dict({k: torch.tensor(v) for k, v in tensors(shapes).items()}, strict=False)
    pixels = {key: model.pretrained_cfg[key] for key in ("mean", "std")}
    normalized = (PIXELS / 255 - pixels["mean"]) / pixels["std"]
    logits = model(torch.tensor(normalized, dtype=torch.float32).permute(0, 3, 1, 2))
    return {"logits": logits[0].tolist(), "pixels": pixels, "shapes": shapes}


def _record_all():
    records = {name: _record(name) for name in MODELS}
    for name in filter(lambda name: name.startswith("tf_"), MODELS):
        assert records[name].pop("shapes") == records[name.removeprefix("tf_")]["shapes"]
    return records


if __name__ == "__main__":
    RECORD.write_text(json.dumps(_record_all(), separators=(",", ":")) + "\n")
