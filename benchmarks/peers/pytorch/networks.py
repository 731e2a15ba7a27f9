"""The mobile starters' networks on timm's backbone, each with a loss of the starter's kind."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


def frozen_part(network: nn.Module) -> nn.Module:
    """The layers down to a stride of 4, which the starters do not train."""
    backbone = network.backbone
    return nn.ModuleList([backbone.conv_stem, backbone.bn1, backbone.blocks[0]])


class Classifier(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = timm.create_model(BACKBONE, True, num_classes=classes, drop_rate=0.2)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.backbone(images), labels, label_smoothing=0.1)


class Segmenter(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = _Levels(finest=2)
        given = self.backbone.widths
        widths = [32 * (number + 1) for number in range(len(given))]
        self.lateral = nn.ModuleList(map(_conv, given, widths))
        self.narrow = nn.ModuleList(map(_conv, widths[1:], widths))
        self.mix = nn.ModuleList(_conv(width, width, 3) for width in widths)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, images: Tensor, masks: Tensor) -> Tensor:
        x = None
        for level, features in reversed(list(enumerate(self.backbone(images)))):
            joined = self.lateral[level](features)
            if x is not None:
                joined = joined + _doubled(self.narrow[level](x), "bilinear")
            x = self.mix[level](joined)
        logits, masks = self.head(x).float(), masks[:, 2::4, 2::4].long()
        classes = logits.shape[1]
        truth = functional.one_hot(masks, classes + 1)[..., :classes].movedim(-1, 1)
        found = logits.softmax(1) * (masks < classes)[:, None]
        dice = 2 * (found * truth).sum((2, 3)) / ((found + truth).sum((2, 3)) + 1)
        return functional.cross_entropy(logits, masks, ignore_index=classes) + 1 - dice.mean()


class Detector(nn.Module):
    _WIDTH = 64

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = _Levels(finest=3)
        given, width = self.backbone.widths, self._WIDTH
        self.lateral = nn.ModuleList(_conv(each, width) for each in given)
        self.down, self.shrink, self.up = (
            nn.ModuleList(_conv(width, width, 3, stride) for _ in given[1:]) for stride in (1, 2, 1)
        )
        self.heads = nn.ModuleList(
            nn.Sequential(_conv(width, width, 3), nn.Conv2d(width, classes + 4, 1)) for _ in given
        )

    def forward(self, images: Tensor, labels: Tensor, distances: Tensor) -> Tensor:
        """Each cell has a class or -1, and the distances to its box's sides in strides."""
        maps = [conv(x) for conv, x in zip(self.lateral, self.backbone(images), strict=True)]
        for level in reversed(range(len(maps) - 1)):
            maps[level] = self.down[level](maps[level] + _doubled(maps[level + 1], "nearest"))
        for level in range(len(maps) - 1):
            maps[level + 1] = self.up[level](maps[level + 1] + self.shrink[level](maps[level]))
        cells = [head(x).flatten(2) for head, x in zip(self.heads, maps, strict=True)]
        outputs = torch.cat(cells, 2).mT.float()
        logits, signs = outputs[..., 4:], torch.tensor([-1, -1, 1, 1])
        found, positive = outputs[..., :4].clamp(max=4).exp(), labels >= 0
        apart = _box_loss(signs * found, signs * distances)
        truth = functional.one_hot(labels + 1, logits.shape[-1] + 1)[..., 1:].float()
        focal = ops.sigmoid_focal_loss(logits, truth, reduction="sum")
        return (focal + (apart * positive).sum()) / (positive.sum() + 1)


def _box_loss(found: Tensor, wanted: Tensor) -> Tensor:
    """Generalized IoU. torchvision's picks boxes by a mask, which would break a compiled graph."""

    def area(boxes: Tensor) -> Tensor:
        width, height = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).unbind(-1)
        return width * height

    low, high = torch.minimum(found, wanted), torch.maximum(found, wanted)
    shared = area(torch.cat([high[..., :2], low[..., 2:]], -1))
    union = area(found) + area(wanted) - shared
    return 2 - shared / union - union / area(torch.cat([low[..., :2], high[..., 2:]], -1))


class _Levels(nn.Module):
    """As in hedgerow, level 5 is the last block's output, and not the wide layer's after it."""

    def __init__(self, finest: int) -> None:
        super().__init__()
        whole, self._skipped = timm.create_model(BACKBONE, True), finest - 2
        self.conv_stem, self.bn1, self.blocks = whole.conv_stem, whole.bn1, whole.blocks[:-1]
        self.widths = [32, 64, 96, 128][self._skipped :]

    def forward(self, images: Tensor) -> list[Tensor]:
        x, found = self.bn1(self.conv_stem(images)), []
        for stage in self.blocks:
            found.append(x := stage(x))
        return found[self._skipped :]


def _conv(given: int, width: int, size: int = 1, stride: int = 1) -> nn.Module:
    return ops.Conv2dNormActivation(given, width, size, stride)


def _doubled(x: Tensor, mode: str) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode=mode)
