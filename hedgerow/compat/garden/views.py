"""Model Garden's `task.pruning` and `task.quantization`, as views of our techniques."""

import logging
from collections.abc import Mapping
from typing import Any, ClassVar

from hedgerow.configs.base import ConfigError, Key
from hedgerow.errors import suggest

logger = logging.getLogger(__name__)

_SCHEDULES = {"PolynomialDecay": "polynomial", "ConstantSparsity": "one_shot"}


class View:
    """A Model Garden block whose keys read and set a technique, which it adds if need be."""

    technique: ClassVar[str]
    renamed: ClassVar[dict[str, str]]
    special: ClassVar[tuple[str, ...]]

    def __init__(self, task: Any) -> None:
        vars(self)["_task"] = task

    def first_keys(self) -> dict[str, Any]:
        """Returns Model Garden's defaults, where the technique's own differ."""
        return {}

    def translate(self, name: str, values: Mapping[str, Any], block: Any) -> dict[str, Any]:
        """Returns the technique's keys that stand for the `special` key `name`."""
        raise NotImplementedError

    def assign(self, values: Any, at: Key) -> None:
        task = self._task
        if values is None:
            task.techniques = [each for each in task.techniques if each.type != self.technique]
            return
        if not isinstance(values, Mapping):
            raise ConfigError(f"{'.'.join(at)} is {values!r:.80}, but takes a block of keys.", at)
        if self._block() is None:
            task.techniques = [*task.techniques, {"type": self.technique, **self.first_keys()}]
        known = ["pretrained_original_checkpoint", *self.renamed, *self.special]
        if unknown := [name for name in values if name not in known]:
            key = (*at, unknown[0])
            raise ConfigError(f"unknown key {'.'.join(key)}. {suggest(key[-1], known)}", key)
        for name in (name for name in known if name in values):
            try:
                self._assign_one(name, values)
            except ConfigError as error:
                raise ConfigError(f"{'.'.join((*at, name))}: {error}", (*at, name)) from None

    def _assign_one(self, name: str, values: Mapping[str, Any]) -> None:
        if name in self.special:
            self._block().override(self.translate(name, values, self._block()))
        elif name in self.renamed:
            self._block().override({self.renamed[name]: values[name]})
        elif values[name]:
            self._task.override({"init_checkpoint": values[name], "init_checkpoint_modules": "all"})
        elif list(values) == [name]:
            # Alone it undoes a file's value. In a whole block it is Model Garden's default.
            self._task.init_checkpoint = None

    def _block(self) -> Any:
        return next((each for each in self._task.techniques if each.type == self.technique), None)

    def __bool__(self) -> bool:
        return self._block() is not None

    def __setattr__(self, name: str, value: Any) -> None:
        self.assign({name: value}, ("task", type(self).__name__.lower()))

    def __getattr__(self, name: str) -> Any:
        if name == "pretrained_original_checkpoint":
            return self._task.init_checkpoint
        if name not in self.renamed or self._block() is None:
            raise AttributeError(name)
        return getattr(self._block(), self.renamed[name])


class Pruning(View):
    technique = "magnitude_pruning"
    renamed: ClassVar = {
        "begin_step": "start",
        "frequency": "update_interval",
        "initial_sparsity": "initial_sparsity",
        "final_sparsity": "final_sparsity",
    }
    special = ("end_step", "pruning_schedule", "sparsity_m_by_n")

    def first_keys(self) -> dict[str, Any]:
        times = {"start": 0, "end": 1000, "freeze_at": 1000, "update_interval": 100}
        return {**times, "final_sparsity": 0.1}

    def translate(self, name: str, values: Mapping[str, Any], block: Any) -> dict[str, Any]:
        value = values[name]
        if name == "end_step":
            return dict.fromkeys(("end", "freeze_at"), "100%" if value == -1 else value)
        if name == "pruning_schedule":
            if str(value) not in _SCHEDULES:
                raise ConfigError(suggest(str(value), _SCHEDULES))
            return {"schedule": _SCHEDULES[value]}
        if not value:
            return {"n_of_m": None}
        # Model Garden counts the zeros, and we the weights that stay.
        zeros, run = block.replace(block_size=value).block_size
        return {"n_of_m": [run - zeros, run], "schedule": "one_shot"}


class Quantization(View):
    technique = "quantization"
    renamed: ClassVar = {"num_bits_weight": "weight_bits", "num_bits_activation": "activation_bits"}
    special = (
        "version",
        "change_num_bits",
        "quantize_detection_decoder",
        "quantize_detection_head",
    )

    def assign(self, values: Any, at: Key) -> None:
        super().assign(values, at)
        has_bits = values and any(values.get(name, 8) != 8 for name in self.renamed)
        if has_bits and "change_num_bits" not in values:
            logger.warning("The bits in task.quantization apply, even without change_num_bits.")

    def first_keys(self) -> dict[str, Any]:
        return {"layers": _modules(set())} if self._is_detector else {}

    def translate(self, name: str, values: Mapping[str, Any], block: Any) -> dict[str, Any]:
        value = values[name]
        if name == "version":
            if value not in ("v2", "v3"):
                raise ConfigError("Give v2 or v3, which are the same here.")
            return {}
        if not isinstance(value, bool):
            raise ConfigError("Give true or false.")
        if name == "change_num_bits":
            return {} if value else {"weight_bits": 8, "activation_bits": 8}
        if not self._is_detector:
            if value:
                raise ConfigError("This is for RetinaNet only. Remove it.")
            return {}
        chosen = {part for part in ("decoder", "head") if part in block.layers[0]}
        part = name.rpartition("_")[2]
        return {"layers": _modules(chosen | {part} if value else chosen - {part})}

    @property
    def _is_detector(self) -> bool:
        return "detection_generator" in self._task.model.schema()


def _modules(more: set[str]) -> list[str]:
    # One pattern, since a SpineNet has no decoder for a pattern of its own to match.
    return [f"re:{'|'.join(['normalize', 'backbone', *sorted(more)])}"]


VIEWS = {"pruning": Pruning, "quantization": Quantization}
