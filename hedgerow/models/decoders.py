"""Builds the decoder, or neck, between a backbone and a segmentation or detection head."""

import math

from hedgerow.configs.detection import Detector
from hedgerow.configs.segmentation import SegmentationModel
from hedgerow.configs.values import resolved
from hedgerow.errors import UserError
from hedgerow.graph import flatten
from hedgerow.graph.flat import Tensor
from hedgerow.models import autoseg, garden, pyramids, yolox
from hedgerow.models.style import Style

Features = dict[str, Tensor]


def decode(config: SegmentationModel | Detector, features: Features, style: Style) -> Features:
    """Applies the config's decoder to the backbone's features."""
    match config.decoder.type:
        case "identity":
            return features
        case "bifpn":
            return autoseg.bifpn(config, features, style)  # type: ignore[arg-type]
        case "pan" | "csp_pan" | "tapered":
            return _light(config, features, style)
        case "aspp":
            return _atrous_pooling(config, features, style)
        case _:
            return _pyramid(config, features, style)


def levels(config: SegmentationModel | Detector) -> range:
    """Returns the pyramid's levels, from `min_level` to `max_level`."""
    low = resolved(config.min_level, "task.model.min_level")
    return range(low, resolved(config.max_level, "task.model.max_level") + 1)


def require_level(features: Features, level: int | str, key: str, part: str) -> None:
    if str(level) not in features:
        raise UserError(
            f"task.model.{key} is {level}, but the {part} has levels {', '.join(features)}. "
            "Choose one of those."
        )


def require_multiple(size: list[int], stride: int) -> None:
    if any(side % stride for side in size):
        rounded = [max(1, round(side / stride)) * stride for side in size]
        raise UserError(
            f"this model needs the sides of task.model.input_size to be multiples of {stride}. "
            f"The nearest to {list(size)} are {rounded}."
        )


def _pyramid_levels(config: SegmentationModel | Detector, features: Features) -> Features:
    """Picks the backbone's features that a pyramid takes, and checks their strides."""
    low, high = levels(config).start, levels(config).stop - 1
    require_level(features, low, "min_level", "backbone")
    size = resolved(config.input_size, "task.model.input_size")[:2]

    def fits(level: str) -> bool:
        return features[level].shape[1] == math.ceil(size[0] / 2 ** int(level))

    # A MobileNet's last entry is its classifier's input, and no level of the pyramid.
    is_spinenet = "spinenet" in str(config.backbone.type)
    wanted = range(low, (high if is_spinenet else min(high, 5)) + 1)
    found = {str(level): features[str(level)] for level in wanted if str(level) in features}
    require_multiple(size, 2 ** (high if config.decoder.type == "nasfpn" else max(map(int, found))))
    if level := next((level for level in found if not fits(level)), None):
        raise UserError(
            f"a pyramid needs the backbone's level {level} at stride {2 ** int(level)}. Set the "
            "backbone's output_stride to null, or choose another backbone or decoder."
        )
    return found


def _light(config: SegmentationModel | Detector, features: Features, style: Style) -> Features:
    known = {int(level): x for level, x in _pyramid_levels(config, features).items()}
    keys = config.decoder.get()
    if config.decoder.type == "tapered":
        maps = pyramids.tapered(keys, known, style)
    elif config.decoder.type == "csp_pan":
        maps = yolox.neck(keys, known, style)
    else:
        maps = pyramids.pan(keys, known, levels(config), style)
    return {str(level): maps[level] for level in sorted(maps)}


def _pyramid(config: SegmentationModel | Detector, features: Features, style: Style) -> Features:
    inputs = _pyramid_levels(config, features)
    shapes = {level: tensor.shape for level, tensor in inputs.items()}
    return flatten.inline(lambda: garden.decoder(config, shapes, style), inputs, "decoder")


def _atrous_pooling(
    config: SegmentationModel | Detector, features: Features, style: Style
) -> Features:
    level = config.decoder.get().level
    require_level(features, level, "decoder.aspp.level", "backbone")
    x, config = features[str(level)], config.replace()
    if window := config.decoder.aspp.pool_kernel_size:
        # A window that was chosen for a larger input takes in the whole of this one.
        sides = (
            min(side * 2**level, wanted) for side, wanted in zip(x.shape[1:3], window, strict=True)
        )
        config.decoder.aspp.pool_kernel_size = [max(side, 2**level) for side in sides]
    return flatten.inline(lambda: garden.decoder(config, {}, style), x, "decoder")
