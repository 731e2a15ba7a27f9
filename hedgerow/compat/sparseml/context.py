"""How a SparseML recipe's epochs and parameter names map onto this run."""

import dataclasses
import math
import re

from hedgerow.compat.fields import Fields
from hedgerow.configs.experiment import ExperimentConfig

_BLOCKS_BY_DEPTH = {
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    26: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
_RESNET_BLOCK = re.compile(
    r"(sections\.|layer)([0-4])\.(\d+)\.(conv\d|identity\.conv|downsample\.0)"
)
_FIXED_NAMES = {
    "input": "backbone/conv1",
    "input.conv": "backbone/conv1",
    "conv1": "backbone/conv1",
    "sections": "backbone/block*",
    "classifier": "head",
    "classifier.fc": "head/logits",
    "fc": "head/logits",
}


@dataclasses.dataclass(frozen=True)
class Context:
    """The config that a recipe is applied to, and the recipe's length."""

    config: ExperimentConfig
    length: int | None
    """In epochs, if the recipe names any."""

    def span(self, fields: Fields) -> tuple[float, float]:
        """Takes a modifier's first and last epoch. A negative one means at once, or never."""
        start, end = fields.number("start_epoch", -1), fields.number("end_epoch", -1)
        return max(start, 0), math.inf if end < 0 else end

    def time(self, epochs: float) -> int | str:
        """Turns epochs into a share of the run, so that they follow a change of its length."""
        if not epochs:
            return 0
        if math.isinf(epochs):
            return "100%"
        amount = 100 * epochs / self.length if self.length else epochs
        text = f"{amount:.6f}".rstrip("0").rstrip(".")
        return f"{text}%" if self.length else f"{text} epochs"

    def layers(self, names: list[str]) -> list[str]:
        """Turns parameter names into layer patterns, translating those of PyTorch's ResNets."""
        if not names or names[0] in ("__ALL__", "__ALL_PRUNABLE__"):
            return ["*"]
        return list(dict.fromkeys(map(self._layer, names)))

    def _layer(self, name: str) -> str:
        if name.startswith("re:"):
            return re.sub(r"(\\?\.)?weight\$?$", "", name)
        name = re.sub(r"[./](weight|bias|kernel(:0)?)$", "", name)
        backbone = self.config.task.model.backbone
        if backbone.type == "resnet" and (match := _RESNET_BLOCK.fullmatch(name)):
            stage = int(match[2]) - (match[1] == "layer")
            number = sum(_BLOCKS_BY_DEPTH[backbone.get().model_id][:stage]) + int(match[3]) + 1
            layer = match[4] if match[4].startswith("conv") else "shortcut"
            return f"backbone/block{number}/{layer}"
        return _FIXED_NAMES.get(name, name.replace(".", "/"))
