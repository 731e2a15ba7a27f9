"""Fine-tunes as a mobile starter does: the same frozen layers, optimizer, clipping and average."""

import itertools
import json
import pkgutil
import sys
from pathlib import Path

import torch

from . import examples

_STARTERS = {
    "mobile_classification": (examples.Flowers, "networks:Classifier"),
    "mobile_segmentation": (examples.CamVid, "segmenter:Segmenter"),
    "mobile_detection": (examples.BloodCells, "yolox:Detector"),
}


def main(
    name: str,
    folder: str,
    size: list[int],
    batch_size: int,
    *,
    bfloat16: bool,
    workers: int,
    compiled: bool,
) -> None:
    # TensorFlow does so too. Random weights can give many such numbers, which are slow.
    torch.set_flush_denormal(True)
    if not bfloat16:
        # Its Muon always computes in bfloat16. Without such instructions that is most of a step.
        torch.Tensor.bfloat16 = torch.Tensor.clone
    read, home = _STARTERS[name]
    # By name, so that the others do not wait for timm.
    build = pkgutil.resolve_name(f"{__package__}.{home}")
    loader = torch.utils.data.DataLoader(
        read(Path(folder), tuple(size)),
        batch_size,
        True,
        num_workers=workers,
        persistent_workers=workers > 0,
        drop_last=True,
    )
    network = build(read.classes).to(memory_format=torch.channels_last)
    network.frozen_part().eval().requires_grad_(False)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    averages = [weight.detach().clone() for weight in weights]
    matrices = [
        weight for weight in weights if weight.ndim == 2 and name != "mobile_classification"
    ]
    others = [weight for weight in weights if all(weight is not each for each in matrices)]
    optimizers = [torch.optim.AdamW(others, 1e-4, weight_decay=0.05, fused=True)]
    if matrices:
        optimizers.append(torch.optim.Muon(matrices, 1e-4, weight_decay=0.05, ns_steps=3))

    def loss_of(pixels: torch.Tensor, *targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return network((pixels.permute(0, 3, 1, 2).float() - 115) / 58, *targets)

    loss_of = torch.compile(loss_of, fullgraph=True) if compiled else loss_of
    for number, batch in enumerate(itertools.chain.from_iterable(itertools.repeat(loader))):
        network.zero_grad()
        loss_of(*batch).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        for optimizer in optimizers:
            optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(averages, weights, 0.01)
        print(number * batch_size)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
