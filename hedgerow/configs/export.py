"""What an export is asked to be."""

import dataclasses
from collections.abc import Sequence

from hedgerow.errors import UserError, suggest

PRECISIONS = {
    "saved_model": ("float32",),
    "litert": ("float32", "float16", "int8"),
    "onnx": ("float32", "float16", "int8"),
    "weights": ("float32",),
}
CALIBRATIONS = ("percentile", "minmax", "mse")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The flags of `hedgerow export`, which document them."""

    format: str
    precision: str = "float32"
    max_drop: float | None = None
    batch_size: int | None = None
    raw_outputs: bool = False
    calibration: str | None = None
    calibration_images: int | None = None
    calibration_data: str | None = None
    float_layers: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.format not in PRECISIONS:
            raise UserError(f"there is no format {self.format}. {suggest(self.format, PRECISIONS)}")
        if self.precision not in PRECISIONS[self.format]:
            formats = [name for name, known in PRECISIONS.items() if self.precision in known]
            raise UserError(
                f"{self.format} has no {self.precision} form. Use --precision=float32, or "
                f"--format={' or '.join(formats)}."
            )
        for name in ("calibration", "calibration_images", "calibration_data", "float_layers"):
            if getattr(self, name) and self.precision != "int8":
                raise UserError(f"--{name} acts only on int8. Add --precision=int8, or remove it.")
        for name in ("batch_size", "raw_outputs"):
            if getattr(self, name) and self.format == "weights":
                raise UserError(f"--{name} does not act on weights alone. Remove it.")
