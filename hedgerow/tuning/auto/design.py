"""The designs that `auto` chooses among: a backbone's weights, at an input size."""

import dataclasses
from pathlib import Path

from hedgerow.configs import kinds
from hedgerow.io import outputs
from hedgerow.models import dinov2

V4 = "hf://timm/mobilenetv4_conv_small.e2400_r224_in1k"
B0 = "hf://timm/tf_efficientnet_b0.ns_jft_in1k"
LITE0 = "hf://timm/efficientnet_lite0.ra_in1k"
YOLOX = "yolox_nano"
SMALLEST = "hf://timm/mobilenetv3_small_100.lamb_in1k"
LARGE = dinov2.SMALL

BACKBONES: dict[kinds.TaskKind, tuple[str, ...]] = {
    kinds.CLASSIFICATION: (B0, LITE0, V4),
    kinds.SEGMENTATION: (YOLOX, B0, V4),
}
"""The small backbones to try, the likeliest to win first. Other tasks have only their starter's."""

LARGER_INPUT = 1.6
"""The area of the next larger input, over a design's own."""

STEP_COST = {B0: 2.7}
"""How many times as long a segmenter's step takes as on the other backbones."""

MOST_MEGABYTES = {YOLOX: 2.0, SMALLEST: 3.0, V4: 4.0, LITE0: 5.0, B0: 6.0}
"""Above the size of each one's 8-bit file, with a head for `MOST_POOLED_CLASSES`."""

LEAST_MEGABYTES = {LITE0: 3.5, B0: 4.3}
"""Below the size of any of their classifiers' and segmenters' files."""

MOST_POOLED_CLASSES = 50
"""With more, a head on every block would outweigh a tenth of its backbone."""

USUAL_MEGABYTES = 6.0
"""A larger file is shipped only if the user allows it."""


@dataclasses.dataclass(frozen=True)
class Design:
    """What decides a model's latency and size."""

    weights: str | None
    height: int
    width: int

    @property
    def area(self) -> int:
        return self.height * self.width

    @property
    def backbone(self) -> str:
        if self.weights and outputs.has_params(folder := Path(self.weights)):
            return outputs.top_of(folder).name
        return (self.weights or "own").rpartition("/")[2].partition(".")[0]

    def __str__(self) -> str:
        return f"{self.backbone} at {self.width}x{self.height}"
