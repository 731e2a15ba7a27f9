"""Translates SparseML's recipes, as YAML or as Markdown with YAML at its head, into our keys."""

import itertools
import logging
import math
import re
from pathlib import Path
from typing import Any

from hedgerow.compat.fields import Fields
from hedgerow.compat.sparseml import learning_rates, modifiers
from hedgerow.compat.sparseml.arithmetic import Variables
from hedgerow.compat.sparseml.context import Context
from hedgerow.configs import yaml_text
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError, suggest

logger = logging.getLogger(__name__)

_FENCE = re.compile(r"^(?:---|\+\+\+)\s*$", re.MULTILINE)
_OTHERS = ("EpochRange", "SetWeightDecay")


def translate(path: Path, config: ExperimentConfig) -> dict[str, Any]:
    """Returns the overrides of `config` that do what the recipe at `path` says."""
    listed = _modifiers(_parsed(path), {}, path)
    if not listed:
        raise UserError(f"{path} has no modifier. List them under a key such as `modifiers`.")
    ends = (keys.get("end_epoch") for keys in listed)
    last = max((e for e in ends if isinstance(e, int | float) and math.isfinite(e)), default=0)
    context = Context(config, math.ceil(last) if last > 0 else None)
    techniques, rates, decays = [], [], []
    for keys in listed:
        tag = keys.pop(yaml_text.TAG_KEY)
        name, fields = tag.removesuffix("Modifier"), Fields(keys, f"{path}: {tag}")
        # These only say what SparseML should log.
        fields.take("constant_logging", None)
        fields.take("log_types", None)
        if name in modifiers.TRANSLATORS:
            techniques += modifiers.TRANSLATORS[name](fields, context)
        elif name in learning_rates.TRANSLATORS:
            rates += learning_rates.TRANSLATORS[name](fields, context)
        elif name == "SetWeightDecay":
            decays.append((context.span(fields)[0], fields.number("weight_decay")))
        elif name == "EpochRange":
            context.span(fields)  # Its end has already set the length.
        else:
            known = (*modifiers.TRANSLATORS, *learning_rates.TRANSLATORS, *_OTHERS)
            hint = suggest(tag, (f"{each}Modifier" for each in known))
            raise UserError(f"{path}: {tag} is not supported. {hint}")
        fields.finish()
    overrides = {"task.techniques": techniques, **learning_rates.chained(rates, context)}
    if decays:
        overrides |= _weight_decay(decays, techniques, context)
    return overrides | ({"trainer.train_epochs": context.length} if context.length else {})


def _parsed(path: Path) -> Any:
    text = yaml_text.read_text(path)
    if path.suffix.lower() == ".md":
        before, *parts = _FENCE.split(text)
        if len(parts) < 2:
            raise UserError(f"{path} has no recipe. Put its YAML between two lines of `---`.")
        # Blank lines stand in for what precedes, so that a fault's line number is the file's.
        text = "\n" * before.count("\n") + parts[0]
    return yaml_text.parse(text, str(path), tagged=True).value


def _modifiers(block: Any, outer: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    """Collects the modifiers of a recipe and its stages, with their variables expanded."""
    if not isinstance(block, dict):
        return []
    values = outer | block
    variables, found = Variables(values, str(path)), []
    for key, value in block.items():
        if "modifiers" not in key:
            found += _modifiers(value, values, path)
        elif isinstance(value, list) and all(
            isinstance(m, dict) and yaml_text.TAG_KEY in m for m in value
        ):
            found += variables.expand(value)
        else:
            raise UserError(f"{path}: list only modifiers, as `- !NameModifier`, under {key}.")
    return found


def _weight_decay(
    changes: list[tuple[float, float]], techniques: list[dict[str, Any]], context: Context
) -> dict[str, Any]:
    """Adds a technique for each span of weight decay. Returns overrides that turn off any other."""
    config = context.config
    steps = [(0.0, config.task.losses.l2_weight_decay), *sorted(changes), (math.inf, 0.0)]
    for (start, rate), (end, _) in itertools.pairwise(steps):
        if rate and end > start:
            times = {"start": context.time(start), "end": context.time(end)}
            techniques.append({"type": "weight_decay", "rate": rate, **times})
    overrides = {"task.losses.l2_weight_decay": 0.0}
    optimizer = config.trainer.optimizer_config.optimizer
    if getattr(optimizer.get(), "weight_decay_rate", 0):
        logger.warning(
            "The recipe sets the weight decay, so %s's own is turned off.", optimizer.type
        )
        overrides[f"trainer.optimizer_config.optimizer.{optimizer.type}.weight_decay_rate"] = 0.0
    return overrides
