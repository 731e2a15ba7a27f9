"""SparseML's learning-rate modifiers, which become one chained schedule."""

import math
from typing import Any

from hedgerow.compat.fields import REQUIRED, Fields
from hedgerow.compat.sparseml.context import Context
from hedgerow.errors import UserError

Piece = tuple[float, dict[str, Any]]
"""A first epoch, and the schedule from then on."""


def chained(pieces: list[Piece], context: Context) -> dict[str, Any]:
    """Joins the pieces into one schedule. The experiment's own holds until the first of them."""
    if not pieces:
        return {}
    keys = context.config.trainer.optimizer_config
    # Where one modifier ends just as the next begins, the next one wins.
    by_start = dict(sorted(pieces, key=lambda piece: (piece[0], "held" not in piece[1])))
    schedules = {start: piece.get("held", piece) for start, piece in by_start.items()}
    overrides: dict[str, Any] = {"warmup": {"type": None}} if 0 in schedules else {}
    if 0 not in schedules:
        if keys.learning_rate.type in ("chained", "plateau"):
            raise UserError(
                "the recipe sets no learning rate at epoch 0. Add a modifier that does."
            )
        schedules = {0: keys.learning_rate.as_dict(), **schedules}
    block = {
        "schedules": list(schedules.values()),
        "boundaries": [*map(context.time, schedules)][1:],
    }
    return {"trainer.optimizer_config": {"learning_rate": {"chained": block}, **overrides}}


def _constant(rate: float) -> dict[str, Any]:
    return {"constant": {"learning_rate": rate}}


def _set_rate(fields: Fields, context: Context) -> list[Piece]:
    return [(context.span(fields)[0], _constant(fields.number("learning_rate")))]


def _by_class(fields: Fields, context: Context) -> list[Piece]:
    start, end = context.span(fields)
    first, keys = fields.number("init_lr"), fields.block("lr_kwargs")
    fields.only(update_frequency=-1)
    kinds = ("StepLR", "ExponentialLR", "MultiStepLR", "CosineAnnealingWarmRestarts")
    kind = fields.one_of("lr_class", REQUIRED, kinds)
    # The rate is held at `last` from the modifier's end on, if it has one.
    length = end - start if math.isfinite(end) else 1
    if kind == "MultiStepLR":
        gamma, turns = keys.number("gamma"), [epoch - start for epoch in keys.numbers("milestones")]
        values = [first * gamma**count for count in range(len(turns) + 1)]
        boundaries = list(map(context.time, turns))
        block: dict[str, Any] = {"stepwise": {"boundaries": boundaries, "values": values}}
        last = values[-1]
    elif kind == "CosineAnnealingWarmRestarts":
        least, cycle = keys.number("lr_min"), keys.number("cycle_epochs") or 1
        own = {"first_decay_steps": context.time(cycle), "alpha": least / (first or 1)}
        block = {"cosine_restarts": {"initial_learning_rate": first, **own}}
        angle = math.pi / 2 * (length % cycle or cycle) / cycle
        last = least + (first - least) * math.cos(angle) ** 2
    else:
        gamma, period = keys.number("gamma"), keys.number("step_size") if kind == "StepLR" else 1
        own = {"decay_steps": context.time(period), "decay_rate": gamma, "staircase": True}
        block = {"exponential": {"initial_learning_rate": first, **own}}
        last = first * gamma ** (math.ceil(length / (period or 1)) - 1)
    keys.finish()
    ends_early = context.length is not None and end < context.length
    return [(start, block), (end, {"held": _constant(last)})] if ends_early else [(start, block)]


def _by_function(fields: Fields, context: Context) -> list[Piece]:
    start, end = context.span(fields)
    first, last = fields.number("init_lr"), fields.number("final_lr")
    is_cosine = fields.choice("lr_func", REQUIRED, {"linear": False, "cosine": True})
    fields.only(cycle_epochs=1)
    keys = {"initial_learning_rate": first, "decay_steps": context.time(end - start)}
    if not is_cosine:
        return [(start, {"polynomial": keys | {"end_learning_rate": last}})]
    if last > first or not first:
        raise fields.refusal("final_lr", last, "A cosine can only fall; use lr_func: linear.")
    return [(start, {"cosine": keys | {"alpha": last / first}})]


TRANSLATORS = {
    "SetLearningRate": _set_rate,
    "LearningRate": _by_class,
    "LearningRateFunction": _by_function,
}
