"""The keys of the built-in techniques."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from hedgerow.configs.base import Config, Key, config
from hedgerow.configs.task import TechniqueConfig
from hedgerow.configs.times import Span, Time
from hedgerow.configs.values import (
    Count,
    Fraction,
    Location,
    NonNegative,
    Pair,
    Patterns,
    Positive,
    ProperFraction,
    Whole,
)
from hedgerow.errors import UserError

Bits = Annotated[int, Field(ge=2, le=8)]


@config
class LayerChoice(TechniqueConfig):
    """The keys of every technique that acts on some layers."""

    layers: Patterns = ["*"]
    """Names or patterns of the layers to act on. Each must match at least one."""
    exclude: Patterns = []
    """Names or patterns of the layers to leave alone all the same."""


@config
class Window(TechniqueConfig):
    """The keys of every technique that applies for a span of the run."""

    start: Time = 0
    """When the technique begins to apply."""
    end: Time = "100%"
    """When the technique stops."""

    def check(self) -> None:
        check_order(self.start, self.end)


@config
class SparsitySchedule(LayerChoice):
    """The keys of every technique whose sparsity rises over time."""

    final_sparsity: ProperFraction = 0.8
    """Share of the chosen kernels that is zero at the end."""
    initial_sparsity: ProperFraction = 0.0
    """The sparsity at `start`."""
    schedule: Literal["polynomial", "exponential", "multistep", "one_shot"] = "polynomial"
    """How the sparsity rises to the final one. `one_shot` does it all at `start`."""
    power: Positive = 3.0
    """A polynomial schedule follows this power of the time left."""
    start: Time = "10%"
    """When pruning begins."""
    end: Time = "70%"
    """When `final_sparsity` is reached."""
    levels: list[ProperFraction] = []
    """For `multistep`, the shares between the initial one and the final one."""
    boundaries: list[Time] = []
    """When each of `levels` begins."""
    freeze_at: Time | None = None
    """From then on the same weights stay zero; by default from `end`."""

    def check(self) -> None:
        if len(self.levels) != len(self.boundaries):
            raise UserError("give as many boundaries as levels.")
        if self.levels and self.schedule != "multistep":
            raise UserError("levels and boundaries need `schedule: multistep`.")
        end = self.start if self.schedule == "one_shot" else self.end
        check_order(self.start, *self.boundaries, end, self.freeze_at)


@config
class MagnitudePruning(SparsitySchedule):
    """Zeroes the smallest weights."""

    type = "magnitude_pruning"
    update_interval: Span = "1%"
    """Time between choices of the weights to zero."""
    scope: Literal["layer", "global"] = "layer"
    """Whether each layer gets the share, or all of them together."""
    importance: Literal["abs", "normed_abs"] = "abs"
    """For `global`: plain magnitudes, or each over its kernel's norm."""
    block_size: Pair | None = None
    """Zeroes blocks of [input, output] channels together."""
    n_of_m: Pair | None = None
    """Keeps [N, M]: N in every M input channels. `final_sparsity` is then 1 - N/M."""

    def check(self) -> None:
        super().check()
        if self.n_of_m is None:
            return
        if self.block_size or self.scope == "global":
            raise UserError("n_of_m goes with neither block_size nor a global scope. Remove one.")
        implied = 1 - self.n_of_m[0] / self.n_of_m[1]
        if implied <= 0 or abs(self.final_sparsity - implied) > 1e-3:
            raise UserError(f"n_of_m is {self.n_of_m}, so set final_sparsity to {implied:.4g}.")

    def override(self, values: Mapping[str, Any], at: Key = ()) -> Self:
        super().override(values, at)
        if self.n_of_m and "n_of_m" in values and "final_sparsity" not in values:
            self.final_sparsity = max(0.0, 1 - self.n_of_m[0] / self.n_of_m[1])
        return self


@config
class ConstantSparsity(LayerChoice):
    """Keeps at zero the weights that `init_checkpoint` has at zero."""

    type = "constant_sparsity"


@config
class LearnedSparsity(SparsitySchedule):
    """Learns which weights to drop, with a gate on each and a loss on their density."""

    type = "learned_sparsity"
    gate_speed: Positive = 100.0
    """How many times faster than the weights the gates move."""


@config
class FilterPruning(LayerChoice):
    """Removes whole channels, so that the finished model is narrower and faster."""

    type = "filter_pruning"
    keep_macs: Annotated[float, Field(gt=0, le=1)] | None = None
    """Share of the multiply-accumulates that remains; 0.5 unless `ratio` is given."""
    ratio: ProperFraction | None = None
    """Share of the channels to remove, in place of `keep_macs`."""
    ratios: dict[str, ProperFraction] = {}
    """In place of both, that share for each layer's name or pattern. Others lose none, and
    none loses its last few."""
    importance: Literal["l1", "l2", "geometric_median", "taylor", "reconstruction"] = "l2"
    """What marks a channel as worth keeping. `reconstruction` also refits the layers after it."""
    scope: Literal["layer", "global"] = "layer"
    """Whether every layer loses about the same share, or the weakest go wherever they are."""
    round_to: Count = 8
    """Widths become multiples of this, or of a smaller power of two in a narrow layer."""
    start: Time = "10%"
    """The first round of pruning."""
    end: Time = "40%"
    """The last round."""
    rounds: Count = 4
    """Rounds from `start` to `end`; a single one is at `start`."""
    batches: Whole = 16
    """Batches for the last two importances, and to refresh batch norm after each round."""

    @property
    def reads_data(self) -> bool:
        return self.importance in ("taylor", "reconstruction")

    def check(self) -> None:
        if (self.keep_macs is not None) + (self.ratio is not None) + bool(self.ratios) > 1:
            raise UserError("give only one of keep_macs, ratio and ratios.")
        if self.reads_data and not self.batches:
            raise UserError(f"the importance `{self.importance}` needs data. Raise `batches`.")
        if self.rounds > 1:
            check_order(self.start, self.end)


@config
class QuantizationOverride(Config):
    """Other bits or symmetry for some layers."""

    layers: Patterns = ["*"]
    """Names or patterns of the layers."""
    weight_bits: Bits | None = None
    """Bits of their kernels."""
    activation_bits: Bits | None = None
    """Bits of their outputs."""
    symmetric_activations: bool | None = None
    """Whether their outputs' ranges are symmetric."""


@config
class Quantization(LayerChoice):
    """Trains with the rounding of an integer model. The int8 export uses the trained ranges."""

    type = "quantization"
    weight_bits: Bits = 8
    """Bits of each kernel, which is symmetric with a scale for each output channel."""
    activation_bits: Bits = 8
    """Bits of each activation."""
    symmetric_activations: bool = False
    """Whether a range that has negative values is made symmetric about zero."""
    overrides: list[QuantizationOverride] = []
    """Exceptions by layer; the last that matches wins."""
    ranges: Literal["tracked", "learned", "pact"] = "tracked"
    """Moving averages of the extremes; trained by gradient; or trained, and pulled inwards."""
    pact_decay: NonNegative = 1e-4
    """Under `pact`, the loss for each unit of a range's squared ends."""
    start: Time = 0
    """When the ranges are calibrated and rounding begins."""
    calibration_batches: Count = 8
    """Batches to calibrate on."""
    freeze_ranges_at: Time | None = "90%"
    """From then on the ranges stay as they are."""
    freeze_batch_norm_at: Time | None = None
    """From then on batch norm uses its moving statistics, as the export will."""


@config
class Distillation(Window):
    """Learns from a trained model's outputs as well as from the labels."""

    type = "distillation"
    teacher: Location = ""
    """A run, `stage://NAME` for an earlier stage, an export, another program's ONNX or LiteRT
    classifier, `hf://facebook/dinov2-small`, or what a teacher of your own accepts. Required."""
    teacher_labels: Location = ""
    """For another program's file, its classes, one a line. By default those inside it, or the
    `labels.txt` beside it."""
    store_answers: bool = False
    """Whether the teacher sees each image once, before training, and not each batch. It is turned
    on for unlabelled images, and for an export, a file or a foundation model."""
    min_confidence: Fraction | None = None
    """The least score of a stored answer: by default 0.7 for an image, 0.6 for a pixel, and for a
    box the threshold that was chosen for the teacher."""
    until_beaten: bool = True
    """Whether stored answers stop counting once the student outscores the teacher on validation
    data. That is checked after a fifth and after half of the steps."""
    hardness: Fraction = 0.5
    """Weight of the teacher's loss; the labels' losses get the rest. With stored answers, their
    share of a batch, which unlabelled images raise."""
    temperature: Positive = 2.0
    """Softens both models' outputs. Stored masks and boxes have none."""
    features: dict[str, str] = {}
    """Layers whose outputs should look alike: the teacher's name by the student's."""
    feature_weight: NonNegative = 1.0
    """Weight of the loss on `features`."""

    @property
    def needs_every_layer(self) -> bool:
        return not self.store_answers

    def check(self) -> None:
        if not self.teacher:
            raise UserError("set `teacher` to a run directory.")
        super().check()


@config
class Freeze(LayerChoice):
    """Keeps layers' weights and statistics as they start."""

    type = "freeze"
    layers: Patterns = ["backbone"]
    """Names or patterns of the layers to freeze."""


@config
class LearningRateMultiplier(Window, LayerChoice):
    """Scales the updates of some layers."""

    type = "learning_rate_multiplier"
    layers: Patterns = ["backbone"]
    """Names or patterns of the layers."""
    multiplier: NonNegative = 0.1
    """The factor; 0 holds the weights still."""


@config
class WeightDecay(Window, LayerChoice):
    """An L2 loss on some kernels, for some of the run."""

    type = "weight_decay"
    rate: NonNegative = 1e-4
    """Adds half this times the kernels' sum of squares to the loss."""


def check_order(*times: int | str | None) -> None:
    known = [time for time in times if isinstance(time, int)]
    if any(later < earlier for earlier, later in itertools.pairwise(known)):
        raise UserError(f"its times come to the steps {known}. Put them in rising order.")
