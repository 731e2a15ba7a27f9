"""Optimizers, learning-rate schedules, warm-up and the moving average."""

import itertools
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from hedgerow.configs.base import Config, OneOf, config
from hedgerow.configs.times import Span, Time
from hedgerow.configs.values import Count, Fraction, NonNegative, Positive, ProperFraction
from hedgerow.errors import UserError


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"Give regular expressions: {error}") from None
    return text


VariablePatterns = Annotated[
    list[Annotated[str, AfterValidator(_regex)]] | None,
    BeforeValidator(lambda one: [one] if isinstance(one, str) else one),
]


@config
class Clipping(Config):
    """The keys that every optimizer has. Gradients are clipped once summed over replicas."""

    clipnorm: Positive | None = None
    """Largest norm of each variable's gradient."""
    clipvalue: Positive | None = None
    """Largest magnitude of each element of a gradient."""
    global_clipnorm: Positive | None = None
    """Largest norm of all the gradients together."""


@config
class SGD(Clipping):
    """Stochastic gradient descent."""

    momentum: ProperFraction = 0.0
    """Share of the last update that carries over."""
    nesterov: bool = False
    """Whether to use Nesterov's momentum."""


@config
class Moments(Clipping):
    """The keys of optimizers that track the gradient's first two moments."""

    beta_1: ProperFraction = 0.9
    """Decay of the gradient's mean."""
    beta_2: ProperFraction = 0.999
    """Decay of the gradient's mean square."""
    epsilon: Positive = 1e-7
    """Added to the divisor."""


@config
class Adam(Moments):
    """Adam."""

    amsgrad: bool = False
    """Whether to divide by the largest mean square so far."""


@config
class AdamW(Adam):
    """Adam with decoupled weight decay."""

    weight_decay_rate: NonNegative = 0.0
    """Each step shrinks weights by this times the learning rate."""
    include_in_weight_decay: VariablePatterns = None
    """Regular expressions for variables that decay even if excluded."""
    exclude_from_weight_decay: VariablePatterns = None
    """Regular expressions for variables that do not decay."""
    gradient_clip_norm: NonNegative = 1.0
    """Largest norm of all the gradients together; 0 for no limit."""


@config
class Muon(AdamW):
    """Momentum with nearly orthogonal updates for wide kernels, and AdamW for other variables."""

    exclude_from_muon: VariablePatterns = None
    """Regular expressions for wide kernels that AdamW updates, as suits a model's last layers."""


@config
class LAMB(Moments):
    """Adam with a trust ratio for each layer."""

    epsilon: Positive = 1e-6
    """Added to the divisor."""
    weight_decay_rate: NonNegative = 0.0
    """Weight decay, applied before the trust ratio."""
    exclude_from_weight_decay: VariablePatterns = None
    """Regular expressions for variables that do not decay."""
    exclude_from_layer_adaptation: VariablePatterns = None
    """Regular expressions for variables with no trust ratio; by default those that do not decay."""


@config
class LARS(Clipping):
    """Momentum with a trust ratio for each layer."""

    momentum: ProperFraction = 0.9
    """Share of the last update that carries over."""
    eeta: Positive = 0.001
    """Scale of the trust ratio."""
    weight_decay_rate: NonNegative = 0.0
    """Weight decay, applied before the trust ratio."""
    nesterov: bool = False
    """Whether to use Nesterov's momentum."""
    classic_momentum: bool = True
    """Whether the learning rate applies before the momentum, or after."""
    exclude_from_weight_decay: VariablePatterns = None
    """Regular expressions for variables that do not decay."""
    exclude_from_layer_adaptation: VariablePatterns = None
    """Regular expressions for variables with no trust ratio; by default those that do not decay."""


@config
class RMSprop(Clipping):
    """RMSprop."""

    rho: ProperFraction = 0.9
    """Decay of the gradient's mean square."""
    momentum: ProperFraction = 0.0
    """Share of the last update that carries over."""
    epsilon: Positive = 1e-7
    """Added to the divisor."""
    centered: bool = False
    """Whether to divide by the gradient's deviation in place of its root mean square."""


@config
class Adagrad(Clipping):
    """Adagrad."""

    initial_accumulator_value: NonNegative = 0.1
    """Where the sum of squared gradients starts."""
    epsilon: Positive = 1e-7
    """Added to the divisor."""


class Optimizer(OneOf):
    """The update rule."""

    choices = {
        "sgd": SGD,
        "adam": Adam,
        "adamw": AdamW,
        "muon": Muon,
        "rmsprop": RMSprop,
        "adagrad": Adagrad,
        "lamb": LAMB,
        "lars": LARS,
    }


@config
class Constant(Config):
    """One rate throughout."""

    learning_rate: NonNegative = 0.1
    """The rate."""


@config
class Stepwise(Config):
    """A rate that is constant between boundaries."""

    boundaries: list[Time] = []
    """The last step of each rate but the final one."""
    values: list[NonNegative] = []
    """The rates: one more than the boundaries."""
    offset: Time = 0
    """Delays the whole schedule."""

    def check(self) -> None:
        if not self.boundaries or len(self.values) != len(self.boundaries) + 1:
            raise UserError("give at least one boundary, and one more value than boundaries.")
        _check_rising(self.boundaries)


@config
class Decay(Config):
    """The key of every schedule that falls from a first rate."""

    initial_learning_rate: NonNegative | None = None
    """The rate at the start. Required."""

    def check(self) -> None:
        if self.initial_learning_rate is None:
            raise UserError("set initial_learning_rate.")


@config
class TimedDecay(Decay):
    """The keys of every schedule that falls over a stated time."""

    decay_steps: Span = "100%"
    """How long the decay takes."""
    offset: Time = 0
    """Delays the decay. The curve runs on backwards before it, so make the warm-up as long."""


@config
class Exponential(TimedDecay):
    """A rate that falls by a factor every `decay_steps`."""

    decay_rate: Positive = 0.1
    """What the rate is multiplied by every `decay_steps`."""
    staircase: bool | None = False
    """Whether the rate falls in jumps."""


@config
class Polynomial(TimedDecay):
    """A rate that follows a power of the time left."""

    end_learning_rate: NonNegative = 0.0001
    """The rate at the end."""
    power: Positive = 1.0
    """The exponent; 1 gives a straight line."""
    cycle: bool = False
    """Whether to rise and fall again after `decay_steps`."""


@config
class Cosine(TimedDecay):
    """Half a cosine wave."""

    alpha: Fraction = 0.0
    """The last rate, as a share of the first."""


@config
class CosineRestarts(Decay):
    """Half a cosine wave, again and again."""

    first_decay_steps: Span = "25%"
    """Length of the first wave."""
    t_mul: Positive = 1.0
    """Each wave's length over that of the one before."""
    m_mul: Positive = 1.0
    """Each wave's height over that of the one before."""
    alpha: Fraction = 0.0
    """The lowest rate, as a share of the first."""


@config
class Power(Decay):
    """The first rate times a power of the step."""

    power: float = -0.5
    """The exponent."""


@config
class Plateau(Decay):
    """A rate that falls whenever validation stops improving."""

    metric: str = ""
    """The validation figure to watch; by default the task's main one."""
    mode: Literal["higher", "lower"] | None = None
    """Which way is better; by default lower for a loss and higher otherwise."""
    patience: Count = 3
    """Validations in a row with no improvement before the rate falls."""
    min_delta: NonNegative = 0.0
    """A smaller gain than this is no improvement."""
    factor: ProperFraction = 0.1
    """What each fall multiplies the rate by."""
    min_learning_rate: NonNegative = 0.0
    """The lowest rate."""


class Piece(OneOf):
    """A schedule that depends on the step alone."""

    choices = {
        "constant": Constant,
        "stepwise": Stepwise,
        "exponential": Exponential,
        "polynomial": Polynomial,
        "cosine": Cosine,
        "cosine_restarts": CosineRestarts,
        "power": Power,
    }


@config
class Chained(Config):
    """Schedules one after another. Each counts steps from its own start."""

    schedules: list[Piece] = []
    """The schedules, in order."""
    boundaries: list[Time] = []
    """The first step of each schedule after the first."""

    def check(self) -> None:
        if len(self.schedules) != len(self.boundaries) + 1:
            raise UserError("give one more schedule than boundaries.")
        _check_rising(self.boundaries)


class LearningRate(OneOf):
    """The learning-rate schedule."""

    choices = {**Piece.choices, "chained": Chained, "plateau": Plateau}


@config
class LinearWarmup(Config):
    """A straight line up to the schedule."""

    warmup_steps: Time = "5%"
    """When the line meets the schedule."""
    warmup_learning_rate: NonNegative = 0.0
    """The rate at step 0."""


@config
class PolynomialWarmup(Config):
    """A power of the time, from zero up to the schedule."""

    warmup_steps: Time = "5%"
    """When the curve meets the schedule."""
    power: Positive = 1.0
    """The exponent; 1 gives a straight line."""


class Warmup(OneOf):
    """How the rate rises at the start; `type: null` for not at all."""

    choices = {"linear": LinearWarmup, "polynomial": PolynomialWarmup}
    optional = True


@config
class MovingAverage(Config):
    """An exponential moving average of the weights, which evaluation and export then use."""

    average_decay: Fraction = 0.99
    """Share of the average that each step keeps."""
    start_step: Time = 0
    """Until then the average is a copy of the weights."""
    dynamic_decay: bool = True
    """Whether the decay starts low, so that the first weights are soon forgotten."""
    trainable_weights_only: bool = True
    """Whether to leave batch norm's statistics out of the average."""


@config
class OptimizationConfig(Config):
    """How gradients become updates.

    Example:
        OptimizationConfig.parse({"optimizer": {"sgd": {"momentum": 0.9}}})
    """

    optimizer: Optimizer = Optimizer("sgd")
    learning_rate: LearningRate = LearningRate("constant")
    warmup: Warmup = Warmup()
    ema: MovingAverage | None = None


def _check_rising(boundaries: list[int | str]) -> None:
    known = [boundary for boundary in boundaries if isinstance(boundary, int)]
    if any(later < earlier for earlier, later in itertools.pairwise(known)):
        raise UserError(f"put the boundaries {known} in rising order.")
