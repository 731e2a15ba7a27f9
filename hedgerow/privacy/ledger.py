"""The record, inside each checkpoint, of every private step that has shaped its weights."""

import secrets
from pathlib import Path
from typing import Any

import tensorflow as tf

from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.core.privacy import LEDGER
from hedgerow.errors import UserError
from hedgerow.privacy import accounting
from hedgerow.privacy.accounting import Stretch
from hedgerow.runs import notes


class Ledger(notes.Notes):
    """Counts private steps, in one entry with a random name for each process that trained.

    A run that reaches one ancestor twice, as its first weights and as its teacher, thus counts it
    once, and two runs that went on from one checkpoint count apart.
    """

    def __init__(self, config: DifferentialPrivacy) -> None:
        super().__init__(entries={}, delta=config.delta, private=config.test_key is None, own=None)
        self._name, self._first_step = secrets.token_hex(8), 0
        with tf.init_scope():
            first = tf.VariableAggregation.ONLY_FIRST_REPLICA
            self.steps = tf.Variable(0, dtype=tf.int64, trainable=False, aggregation=first)
        """The steps of this run, over all its processes."""

    @property
    def latest(self) -> Stretch | None:
        """The entry that this run made last."""
        own = self.values["own"]
        return own and Stretch(*self.values["entries"][own])

    def open(self, sampling_rate: float, noise_multiplier: float) -> None:
        """Starts the entry that the coming steps count towards."""
        self.values["entries"][self._name] = [sampling_rate, noise_multiplier, 0]
        self.values["own"] = self._name

    def include(self, other: dict[str, Any]) -> None:
        """Merges in the entries of another checkpoint's ledger."""
        entries = self.values["entries"]
        for name, entry in other["entries"].items():
            entries[name] = max(entry, entries.get(name, entry))
        self.values["private"] &= other["private"]

    def stretches(self) -> list[Stretch]:
        """Lists every step counted so far."""
        self.values["steps"] = int(self.steps.numpy())
        if self._name in self.values["entries"]:
            self.values["entries"][self._name][2] = self.values["steps"] - self._first_step
        return _stretches(self.values)

    def serialize(self) -> str:
        self.stretches()
        return super().serialize()

    def deserialize(self, string_value: str) -> None:
        if self._name in self.values["entries"]:
            raise UserError(
                "this task has taken private steps, which a restore would leave uncounted. "
                "Restore into a new task, and publish only one of the two models."
            )
        super().deserialize(string_value)
        self._first_step = self.values["steps"]
        self.steps.assign(self._first_step)


def report(prefix: Path) -> dict[str, Any]:
    """Returns the `privacy` key of results and reports, or nothing if the run is not private."""
    values = notes.read(prefix, LEDGER)
    if values is None:
        return {}
    stretches = _stretches(values)
    rate, noise, _ = values["entries"].get(values["own"], (None, None, 0))
    figures = {
        "epsilon": accounting.epsilon(stretches, values["delta"]),
        "delta": values["delta"],
        "noise_multiplier": noise,
        "sampling_rate": rate,
        "steps": sum(stretch.steps for stretch in stretches),
        "private": values["private"],
    }
    return {"privacy": figures}


def spent_by(prefixes: list[Path]) -> list[Stretch]:
    """Lists the private steps that the checkpoints have been trained with."""
    found = (notes.read(prefix, LEDGER) for prefix in prefixes)
    return [stretch for values in found if values for stretch in _stretches(values)]


def _stretches(values: dict[str, Any]) -> list[Stretch]:
    return [Stretch(*entry) for entry in values["entries"].values()]
