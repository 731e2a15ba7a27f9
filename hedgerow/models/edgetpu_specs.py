"""The published shapes of the EdgeTPU backbones.

A block is written as its kind and kernel, `e` and its expansion, `/2` if it is strided, and `>`
and its width; then `x3` for three such blocks, or `!` for one with no residual.
"""

import dataclasses
import re

_BLOCK = re.compile(r"([DFGP])(\d)?(?: e(\d))?( /2)? >(\d+)(?: x(\d))?( !)?")


@dataclasses.dataclass(frozen=True)
class Block:
    kind: str
    """D (expansion, then depthwise), F (one fused convolution), G (F in groups) or P (neither)."""
    kernel: int
    expansion: int
    stride: int
    width: int
    repeats: int
    residual: bool


@dataclasses.dataclass(frozen=True)
class Spec:
    text: str
    drop_connect_rate: float
    stem_kernel: int = 3
    stem_width: int = 32
    top_width: int = 1280
    width_coefficient: float = 1.0
    group_size: int = 64
    divisor: int = 8
    is_autoseg: bool = False

    def blocks(self) -> list[Block]:
        return [self._block(*found) for found in _BLOCK.findall(self.text)]

    def _block(
        self, kind: str, kernel: str, e: str, strided: str, width: str, repeats: str, bare: str
    ) -> Block:
        size, expansion = int(kernel or 1), int(e or 1)
        residual = not bare and not (self.is_autoseg and 1 in (size, expansion))
        return Block(
            kind, size, expansion, 2 if strided else 1, int(width), int(repeats or 1), residual
        )


_V1 = """P >16; F3 e8 /2 >32; F3 e4 >32 x3; F3 e8 /2 >48; F3 e4 >48 x3; D3 e8 /2 >96; D3 e4 >96 x3;
    D3 e8 >96 !; D3 e4 >96 x3; D5 e8 /2 >160; D5 e4 >160 x3; D3 e8 >192"""
_V2 = """P >{0}; F3 e8 /2 >{1}; G3 e4 >{1}; {F}3 e8 /2 >{2}; G3 e4 >{2}; {F}3 e4 >{2}; G3 e4 >{2};
    {F}3 e8 /2 >{3}; D3 e4 >{3} x3; D3 e8 >{4}; D3 e4 >{4} x3; D{k} e8 /2 >{5}; D{k} e4 >{5} x3;
    D{k} e8 >{6}"""
_AUTOSEG = {
    "xs": """P >12; F3 e6 /2 >24; D3 e3 >24; F3 e3 /2 >60; D3 e6 >40; D5 e3 /2 >40; D3 e6 >40;
        F3 e6 >120; D3 e6 >168; D5 e6 >84; D5 e3 >84; D5 e1 /2 >84; F1 e6 >288; D5 e1 >288;
        F1 e3 >96; D5 e1 >96; F1 e6 >96; D5 e1 >96; F1 e6 >96; D5 e3 >480""",
    "s": """P >12; F3 e6 /2 >36; D5 e3 >18; F5 e6 /2 >60; D3 e3 >60; D5 e6 /2 >120; D3 e3 >120;
        D5 e6 >120; D3 e6 >112; D5 e6 >112 x2; D5 e1 /2 >112; F1 e6 >192; D5 e1 >192; F1 e6 >96;
        D5 e3 >96; D5 e1 >96; F1 e6 >192; D5 e1 >192; F1 e3 >160""",
    "m": """D5 e1 >16; F3 e6 /2 >36; D3 e3 >36; F3 e6 /2 >60; D3 e6 >60; F5 e6 /2 >120; D5 e6 >120;
        F3 e6 >80; D3 e6 >168; D5 e6 >168; D5 e1 >168; F1 e6 >168; D3 e1 /2 >168; F1 e3 >192;
        D5 e1 >192; F1 e6 >288; D5 e1 >288; F1 e6 >96; D5 e1 >96; F1 e3 >192; D5 e1 >192;
        F1 e3 >320""",
}


def _v2(*widths: int, fused: str = "F", late_kernel: int = 3) -> str:
    return _V2.format(*widths, F=fused, k=late_kernel)


_SMALL = 24, 48, 64, 128, 160, 192, 256
SPECS: dict[str | None, Spec] = {
    "mobilenet_edgetpu": Spec(_V1, 0.1),
    **{
        f"mobilenet_edgetpu_dm{width}".replace(".", "p"): Spec(_V1, 0.1, width_coefficient=width)
        for width in (0.75, 1.25, 1.5, 1.75)
    },
    None: Spec(_v2(*_SMALL, late_kernel=5), 0.1, 5, 64),
    "mobilenet_edgetpu_v2": Spec(_v2(*_SMALL), 0.1, 5, 64),
    "mobilenet_edgetpu_v2_tiny": Spec(_v2(16, 32, 48, 80, 112, 160, 192, fused="G"), 0.05, 5, 32),
    "mobilenet_edgetpu_v2_xs": Spec(_v2(16, 32, 48, 96, 144, 160, 192), 0.05, 5, 32),
    "mobilenet_edgetpu_v2_s": Spec(_v2(*_SMALL), 0.1, 5, 64),
    "mobilenet_edgetpu_v2_m": Spec(_v2(32, 64, 80, 160, 192, 240, 320), 0.1, 5, 64, 1344),
    "mobilenet_edgetpu_v2_l": Spec(
        _v2(32, 64, 96, 192, 240, 256, 384), 0.1, 7, 64, 1408, group_size=128
    ),
    **{
        f"autoseg_edgetpu_backbone_{size}": Spec(
            text, 0.3 if size == "m" else 0.2, divisor=4, is_autoseg=True
        )
        for size, text in _AUTOSEG.items()
    },
}
