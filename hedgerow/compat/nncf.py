"""Translates NNCF's JSON configs into our keys."""

import functools
import json
import math
import re
from pathlib import Path
from typing import Any

from hedgerow.compat.fields import REQUIRED, Fields
from hedgerow.configs import yaml_text
from hedgerow.configs.accuracy_aware import AccuracyAware
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError

Keys = dict[str, Any]

# NNCF reads JSON with comments. A string is matched first, so that a `//` inside one survives.
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//.*')


def translate(path: Path, config: ExperimentConfig) -> Keys:
    """Returns the overrides of `config` that do what the NNCF config at `path` says."""
    text = yaml_text.read_text(path)
    try:
        top = Fields(json.loads(_COMMENT.sub(lambda match: match[1] or "", text)), str(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}. Mend the JSON there.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Simplify it.") from None
    overrides: Keys = {"task.techniques": []}
    algorithms = {
        "magnitude_sparsity": _magnitude,
        "rb_sparsity": _learned,
        "filter_pruning": _filters,
        "quantization": functools.partial(_quantization, config.task.train_data.global_batch_size),
    }
    entries = top.take("compression", kinds=(dict, list))
    for entry in entries if isinstance(entries, list) else [entries]:
        fields = Fields(entry, f"{path}: compression")
        algorithm = fields.choice("algorithm", REQUIRED, algorithms)
        overrides["task.techniques"].append(algorithm(fields))
        fields.finish()
    if "input_info" in top:
        info = top.block("input_info")
        size = info.numbers("sample_size")[1:]
        overrides["task.model.input_size"] = (
            size if size[-1:] in ([1], [3]) else [*size[1:], *size[:1]]
        )
        info.finish()
    if "epochs" in top:
        overrides["trainer.train_epochs"] = top.number("epochs")
    if "batch_size" in top:
        overrides["task.train_data.global_batch_size"] = top.number("batch_size")
    if "accuracy_aware_training" in top:
        overrides |= _accuracy_aware(top.block("accuracy_aware_training"))
    top.one_of("target_device", "ANY", ("ANY", "CPU", "TRIAL"))
    top.finish()
    return overrides


def _accuracy_aware(fields: Fields) -> Keys:
    # Each mode has its own name for the length of its first phase.
    lengths = {
        "early_exit": "maximal_total_epochs",
        "adaptive_compression_level": "initial_training_phase_epochs",
    }
    mode, params = fields.one_of("mode", REQUIRED, lengths), fields.block("params")
    epochs = params.number(lengths[mode])
    known = [k for k in AccuracyAware.schema() if k.endswith("degradation") or mode != "early_exit"]
    keys = {key: params.number(key) for key in known if key in params}
    params.finish()
    fields.finish()
    return {"accuracy_aware": {"mode": mode, **keys}, "trainer.train_epochs": epochs}


def _epochs(count: float) -> int | str:
    return f"{count:f}".rstrip("0").rstrip(".") + " epochs" if count else 0


def _scopes(fields: Fields) -> Keys:
    def patterns(key: str) -> list[str]:
        return [re.sub(r"^\{re\}(.*)", r"re:.*(?:\1)", name) for name in fields.names(key)]

    fields.only(validate_scopes=True)
    return {"layers": patterns("target_scopes") or ["*"], "exclude": patterns("ignored_scopes")}


def _sparsity(fields: Fields, params: Fields, default_schedule: str) -> Keys:
    kinds = "polynomial", "exponential", "multistep"
    keys: Keys = {"schedule": params.one_of("schedule", default_schedule, kinds), "start": 0}
    first = fields.number("sparsity_init", 0)
    if keys["schedule"] == "multistep":
        levels = params.numbers("multistep_sparsity_levels", [0.1, 0.5])
        turns = [*map(_epochs, params.numbers("multistep_steps", [90]))]
        if not turns or len(levels) != len(turns) + 1:
            raise params.refusal("multistep_steps", turns, "Give one level more than steps.")
        first, last, end = levels[0], levels[-1], turns[-1]
        keys |= {"levels": levels[1:-1], "boundaries": turns[:-1]}
    else:
        params.only(concave=True)
        last = params.number("sparsity_target", 0.5)
        end = _epochs(params.number("sparsity_target_epoch", 90))
        keys["power"] = params.number("power", 0.9)
    if "sparsity_freeze_epoch" in params:
        keys["freeze_at"] = _epochs(params.number("sparsity_freeze_epoch"))
    return keys | {"initial_sparsity": first, "final_sparsity": last, "end": end, **_scopes(fields)}


def _magnitude(fields: Fields) -> Keys:
    params = fields.block("params")
    keys = {
        "type": "magnitude_pruning",
        "scope": "global",
        "importance": params.take("weight_importance", "normed_abs"),
        "update_interval": 1 if params.take("update_per_optimizer_step", False) else "1 epoch",
        **_sparsity(fields, params, "polynomial"),
    }
    params.finish()
    return keys


def _learned(fields: Fields) -> Keys:
    params = fields.block("params")
    keys = {"type": "learned_sparsity", **_sparsity(fields, params, "exponential")}
    params.finish()
    return keys


def _filters(fields: Fields) -> Keys:
    params, scopes = fields.block("params"), _scopes(fields)
    fields.only(pruning_init=0)
    params.only(prune_batch_norms=True, prune_downsample_convs=True)
    start, rounds = params.number("num_init_steps", 0), params.number("pruning_steps", 100)
    if params.choice("schedule", "exponential", {"exponential": False, "baseline": True}):
        rounds = 1
    if not params.take("prune_first_conv", False, bool):
        scopes["exclude"].append(r"re:backbone/(conv1|block1/conv0)$")
    measures = {"L1": "l1", "L2": "l2", "geometric_median": "geometric_median"}
    flops = params.number("pruning_flops_target", None)
    if flops is None:
        amount = {"ratio": params.number("pruning_target", 0.5)}
    else:
        amount = {"keep_macs": 1 - flops}
    keys = {
        "type": "filter_pruning",
        **amount,
        "importance": params.choice("filter_importance", "L2", measures),
        "scope": "global" if params.take("all_weights", False, bool) else "layer",
        "start": _epochs(start),
        "end": _epochs(start + rounds - 1),
        "rounds": rounds,
    }
    params.finish()
    return keys | scopes


def _quantization(batch_size: int | None, fields: Fields) -> Keys:
    weights, activations = fields.block("weights"), fields.block("activations")
    weights.only(mode="symmetric", per_channel=True)
    activations.only(per_channel=False)
    fields.only(quantize_inputs=True, overflow_fix="disable")
    preset = fields.choice(
        "preset", "performance", {"performance": "symmetric", "mixed": "asymmetric"}
    )
    keys = {
        "type": "quantization",
        "ranges": "learned",
        "freeze_ranges_at": None,
        "weight_bits": weights.number("bits", 8),
        "activation_bits": activations.number("bits", 8),
        "symmetric_activations": activations.choice(
            "mode", preset, {"symmetric": True, "asymmetric": False}
        ),
    }
    initializer = fields.block("initializer")
    ranges = initializer.block("range")
    ranges.one_of("type", "mixed_min_max", ("mixed_min_max", "mean_min_max"))
    if samples := ranges.number("num_init_samples", None):
        keys["calibration_batches"] = math.ceil(samples / (batch_size or 1))
    for block in (weights, activations, ranges, initializer):
        block.finish()
    return keys | _scopes(fields)
