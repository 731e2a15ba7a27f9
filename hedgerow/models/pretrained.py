"""Fetches the weights that `task.init_checkpoint` names, under this project's layer names."""

import re
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from hedgerow.configs.models import Model
from hedgerow.core import checkpoints, opening, storage, weights
from hedgerow.core.run_directory import RunDirectory
from hedgerow.core.task import Task
from hedgerow.core.task_factory import get_task
from hedgerow.errors import UserError
from hedgerow.graph import narrowing

HUB = "hf://"
_WITHOUT = "or set task.init_checkpoint=null to train from scratch"
_ROLES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}
_BLOCK = re.compile(r"layer(\d)\.(\d+)\.(.+)")

Values = dict[str, np.ndarray]


def read(source: str, config: Model) -> Values:
    """The weights in a run directory, a checkpoint, a safetensors file or a hub repository."""
    if _is_timms(source):
        _require_timm_layout(source, config)
        path = _download(source) if source.startswith(HUB) else storage.locate(source)
        return _from_timm(_load(path), config)
    prefix = _prefix(source)
    if (task := _compressing_task(prefix)) is None:
        return checkpoints.read_weights(prefix)
    return {name: w.numpy() for name, w in weights.named(opening.load_model(task, prefix)).items()}


def checkpoints_of(source: str | None) -> list[Path]:
    """The checkpoint that `source` stands for, if it is one."""
    return [_prefix(source)] if source and not _is_timms(source) else []


def widths(source: str) -> dict[str, int]:
    """The layers of the model at `source` that are narrower than its architecture makes them."""
    # One that is missing is reported when it is read, which a resumed run never does.
    if _is_timms(source) or not any(
        storage.locate(f"{source}{ending}").exists() for ending in ("", ".index")
    ):
        return {}
    if (task := _compressing_task(prefix := _prefix(source))) is None:
        return {}
    narrow = narrowing.widths(opening.load_model(task, prefix))
    task.config.model.widths = {}
    whole = narrowing.widths(task.build_model())
    return {name: width for name, width in narrow.items() if width < whole[name]}


def _is_timms(source: str) -> bool:
    return source.startswith(HUB) or source.endswith(".safetensors")


def _prefix(source: str) -> Path:
    path = storage.locate(source.removesuffix(".index"))
    if path.is_dir():
        return RunDirectory.finished(path).find_checkpoint()[1]
    if not storage.locate(f"{path}.index").exists():
        raise UserError(
            f"task.init_checkpoint is {source}, where there is nothing. Give a run directory, a "
            f"checkpoint, a .safetensors file or {HUB}NAME, {_WITHOUT}."
        )
    return path


def _compressing_task(prefix: Path) -> Task | None:
    """The task of the checkpoint's run, if its finished model is not simply what is stored."""
    run = RunDirectory.of_checkpoint(prefix)
    config = run.config().task if run.params.exists() else None
    return get_task(config) if config and (config.techniques or config.model.widths) else None


def _require_timm_layout(source: str, config: Model) -> None:
    if config.backbone.type != "resnet":
        raise UserError(
            f"{source} is read as timm's ResNet weights, but the backbone is a "
            f"{config.backbone.type}. Start from one of your own runs, {_WITHOUT}."
        )
    norm = config.norm_activation
    if (config.backbone.get().layout, norm.norm_epsilon, norm.activation) != (
        "torch",
        1e-5,
        "relu",
    ):
        raise UserError(
            f"{source} would load, but compute something else. Under task.model, set "
            "backbone.resnet.layout=torch, norm_activation.norm_epsilon=1e-5 and "
            "norm_activation.activation=relu."
        )


def _download(source: str) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(source.removeprefix(HUB), "model.safetensors"))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise UserError(
            f"{source} could not be downloaded ({type(error).__name__}). Check the name and the "
            "network, or fetch its model.safetensors elsewhere and give that file's path as "
            f"task.init_checkpoint, {_WITHOUT}."
        ) from None


def _load(path: Path) -> Values:
    try:
        return safetensors.numpy.load(path.read_bytes())
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{path} is not a readable safetensors file ({error}). Give another, {_WITHOUT}."
        ) from None


def _from_timm(tensors: Values, config: Model) -> Values:
    matches = filter(None, map(_BLOCK.fullmatch, tensors))
    blocks = sorted({(int(match[1]), int(match[2])) for match in matches})
    values = {}
    for key, tensor in tensors.items():
        layer, _, role = key.rpartition(".")
        if role not in _ROLES:
            continue
        if match := _BLOCK.fullmatch(layer):
            layer = f"block{blocks.index((int(match[1]), int(match[2]))) + 1}/{match[3]}"
        layer = layer.replace("downsample.0", "shortcut").replace("downsample.1", "norm0")
        if layer == "fc":
            values["head/logits/kernel" if role == "weight" else "head/logits/bias"] = tensor.T
        elif tensor.ndim == 4:
            values[f"backbone/{layer}/kernel"] = tensor.transpose(2, 3, 1, 0)
        else:
            values[f"backbone/{layer.replace('bn', 'norm')}/{_ROLES[role]}"] = tensor
    stem = "backbone/conv1/kernel"
    if config.input_size and config.input_size[2] == 1 and stem in values:
        # A grey image is a colour one with three equal channels.
        values[stem] = values[stem].sum(axis=2, keepdims=True)
    return values
