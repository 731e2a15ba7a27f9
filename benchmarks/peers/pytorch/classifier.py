"""PyTorch with timm as a contender: its usual eager loop, channels last, on the same photos."""

import itertools
import json
import sys

import timm
import torch
from torchvision import datasets, transforms


def main(name: str, folder: str, side: int, batch_size: int, bfloat16: bool, workers: int) -> None:
    steps = [transforms.RandomResizedCrop(side), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize([0.45] * 3, [0.225] * 3)]
    photos = datasets.ImageFolder(folder, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        photos,
        batch_size,
        True,
        num_workers=workers,
        persistent_workers=workers > 0,
        drop_last=True,
    )
    model = timm.create_model(name, num_classes=len(photos.classes))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for number, (images, labels) in enumerate(batches):
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits = model(images.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(number * batch_size)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
