"""The blocks of the mobile networks, and the shapes of those whose weights timm publishes."""

import dataclasses
from collections.abc import Iterator, Sequence


@dataclasses.dataclass(frozen=True)
class Conv:
    """One convolution, with its norm and activation."""

    width: int
    kernel: int = 1
    stride: int = 1
    activation: str = "relu"


@dataclasses.dataclass(frozen=True)
class Bottleneck:
    """An inverted bottleneck. It is MobileNetV4's universal block, which covers the others'."""

    inner: int | None
    """Channels after the expansion; None for no expansion."""
    width: int
    kernel: int | None = 3
    """Of the depthwise convolution after the expansion, which takes the stride."""
    stride: int = 1
    activation: str = "relu"
    first_kernel: int | None = None
    """Of a depthwise convolution before the expansion."""
    squeezed: int | None = None
    """Channels inside squeeze-excite."""
    fused_groups: int | None = None
    """If set, the expansion has the kernel and the stride, in so many groups, with no depthwise."""
    residual: bool = True
    """Whether the input is added to an output of its own shape."""
    drop_rate: float = 0.0
    """Of stochastic depth."""


@dataclasses.dataclass(frozen=True)
class Network:
    stem: Conv
    stages: Sequence[Sequence[Conv | Bottleneck]]
    top: Conv
    """The wide 1x1 convolution, which only classifiers have."""
    pooled: Conv | None = None
    """A further layer after the pooling."""
    pooled_has_norm: bool = False

    def kernel_shapes(self) -> Iterator[tuple[int, int, int]]:
        """Each convolution's output channels, input channels of one group, and side."""
        blocks = [block for stage in self.stages for block in stage]
        width = 3
        for block in (self.stem, *blocks, self.top, *filter(None, [self.pooled])):
            if isinstance(block, Conv):
                yield block.width, width, block.kernel
            else:
                inner, squeezed = block.inner or width, block.squeezed
                if block.first_kernel:
                    yield width, 1, block.first_kernel
                if block.inner:
                    yield inner, width, 1
                if block.kernel:
                    yield inner, 1, block.kernel
                if squeezed:
                    yield from [(squeezed, inner, 1), (inner, squeezed, 1)]
                yield block.width, inner, 1
            width = block.width


def _universal(width: int, *blocks: tuple[int, int, int]) -> list[Bottleneck]:
    """A stage that halves the size. A block is its two kernels, or 0, and its inner channels."""
    return [
        Bottleneck(inner, width, second or None, 1 if number else 2, first_kernel=first or None)
        for number, (first, second, inner) in enumerate(blocks)
    ]


def _v3(width: int, kernel: int, stride: int, act: str, *blocks: tuple) -> list[Bottleneck]:
    """Makes a MobileNetV3 stage. A block is its inner channels, and its squeeze-excite's."""
    return [
        Bottleneck(inner, width, kernel, 1 if number else stride, act, squeezed=squeezed)
        for number, (inner, squeezed) in enumerate(blocks)
    ]


def _sixfold(*stages: tuple[int, int, int, int], act: str = "relu6", squeeze: float = 0) -> Network:
    """MobileNetV2's plan. A stage is its width, kernel, stride and number of blocks.

    Squeeze-excite has `squeeze` times the channels that enter its block.
    """
    built = [[Bottleneck(None, 16, activation=act, squeezed=round(squeeze * 32))]]
    for width, kernel, stride, depth in stages:
        entering = [(built[-1][-1].width, stride), *[(width, 1)] * (depth - 1)]
        built.append(
            [
                Bottleneck(6 * size, width, kernel, step, act, squeezed=round(squeeze * size))
                for size, step in entering
            ]
        )
    return Network(Conv(32, 3, 2, act), built, Conv(1280, activation=act))


_EFFICIENTNET = (
    (24, 3, 2, 2), (40, 5, 2, 2), (80, 3, 2, 3), (112, 5, 1, 3), (192, 5, 2, 4), (320, 3, 1, 1)
)  # fmt: skip
_HARD = "hard_swish"

NETWORKS = {
    "mobilenetv4_conv_small": Network(
        Conv(32, 3, 2),
        [
            [Conv(32, 3, 2), Conv(32)],
            [Conv(96, 3, 2), Conv(64)],
            _universal(96, (5, 5, 192), *[(0, 3, 192)] * 4, (3, 0, 384)),
            _universal(128, (3, 3, 576), (5, 5, 512), (0, 5, 512), (0, 5, 384), *[(0, 3, 512)] * 2),
        ],
        Conv(960),
        Conv(1280),
        pooled_has_norm=True,
    ),
    "mobilenetv3_large_100": Network(
        Conv(16, 3, 2, _HARD),
        [
            _v3(16, 3, 1, "relu", (None, None)),
            _v3(24, 3, 2, "relu", (64, None), (72, None)),
            _v3(40, 5, 2, "relu", (72, 24), (120, 32), (120, 32)),
            _v3(80, 3, 2, _HARD, (240, None), (200, None), (184, None), (184, None)),
            _v3(112, 3, 1, _HARD, (480, 120), (672, 168)),
            _v3(160, 5, 2, _HARD, (672, 168), (960, 240), (960, 240)),
        ],
        Conv(960, activation=_HARD),
        Conv(1280, activation=_HARD),
    ),
    "mobilenetv3_small_100": Network(
        Conv(16, 3, 2, _HARD),
        [
            _v3(16, 3, 2, "relu", (None, 8)),
            _v3(24, 3, 2, "relu", (72, None), (88, None)),
            _v3(40, 5, 2, _HARD, (96, 24), (240, 64), (240, 64)),
            _v3(48, 5, 1, _HARD, (120, 32), (144, 40)),
            _v3(96, 5, 2, _HARD, (288, 72), (576, 144), (576, 144)),
        ],
        Conv(576, activation=_HARD),
        Conv(1024, activation=_HARD),
    ),
    "mobilenetv2_100": _sixfold(
        (24, 3, 2, 2), (32, 3, 2, 3), (64, 3, 2, 4), (96, 3, 1, 3), (160, 3, 2, 3), (320, 3, 1, 1)
    ),
    "efficientnet_lite0": _sixfold(*_EFFICIENTNET),
    "efficientnet_b0": _sixfold(*_EFFICIENTNET, act="swish", squeeze=0.25),
}
"""A name with `tf_` before it has the same shape, and TensorFlow's padding."""
