"""Fetches the weights that `task.init_checkpoint` names, under this project's layer names."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
import tensorflow as tf
import tf_keras

from hedgerow.configs.models import Model
from hedgerow.core.task import Task
from hedgerow.core.task_factory import get_task
from hedgerow.errors import UserError
from hedgerow.graph import narrowing
from hedgerow.io import storage
from hedgerow.models import garden_checkpoints, torch_weights
from hedgerow.runs import checkpoints, opening, weights
from hedgerow.runs.directory import RunDirectory

HUB = "hf://"
_WITHOUT = "or set task.init_checkpoint=null to train from scratch"

Values = dict[str, np.ndarray]


def read(
    source: str,
    config: Model,
    model: tf_keras.Model,
    build: Callable[[], tf_keras.Model],
    modules: Collection[str],
) -> Values:
    """The weights in a run directory, a checkpoint, a safetensors file or a hub repository.

    They are for `modules` of `model`, which `build` makes anew from `config`.
    """
    if _is_torchs(source):
        torch_weights.check_computes_alike(source, config)
        path = _download(source) if source.startswith(HUB) else storage.locate(source)
        return torch_weights.convert(source, _load(path), config, model)
    prefix = _prefix(source)
    if garden_checkpoints.is_gardens(prefix):
        if config.backbone.type == "mobilenet_edgetpu":
            raise UserError(
                f"{prefix}: Model Garden's EdgeTPU checkpoints cannot be read. Give a run, "
                f"{_WITHOUT}."
            )
        return garden_checkpoints.read(prefix, build, modules)
    if (task := _compressing_task(prefix)) is None:
        return checkpoints.read_weights(prefix)
    return {name: w.numpy() for name, w in weights.named(opening.load_model(task, prefix)).items()}


def checkpoints_of(source: str | None) -> list[Path]:
    """The checkpoint that `source` stands for, if it is one."""
    return [_prefix(source)] if source and not _is_torchs(source) else []


def widths(source: str) -> dict[str, int]:
    """The layers of the model at `source` that are narrower than its architecture makes them."""
    # One that is missing is reported when it is read, which a resumed run never does.
    if _is_torchs(source) or not any(
        storage.locate(f"{source}{ending}").exists() for ending in ("", ".index")
    ):
        return {}
    if (task := _compressing_task(prefix := _prefix(source))) is None:
        return {}
    narrow = narrowing.widths(opening.load_model(task, prefix))
    task.config.model.widths = {}
    whole = narrowing.widths(task.build_model())
    return {name: width for name, width in narrow.items() if width < whole[name]}


def _is_torchs(source: str) -> bool:
    return source.startswith(HUB) or source.endswith(".safetensors")


def _prefix(source: str) -> Path:
    path = storage.locate(source.removesuffix(".index"))
    if path.is_dir():
        run = RunDirectory.finished(path)
        # Model Garden's folders may name their checkpoints otherwise, as `best_ckpt-7`.
        if not run.checkpoints.steps() and (latest := tf.train.latest_checkpoint(str(path))):
            return storage.locate(latest)
        return run.find_checkpoint()[1]
    if not storage.locate(f"{path}.index").exists():
        raise UserError(
            f"task.init_checkpoint is {source}, where there is nothing. Give a run directory, a "
            f"checkpoint, a .safetensors file or {HUB}NAME, {_WITHOUT}."
        )
    return path


def _compressing_task(prefix: Path) -> Task | None:
    """The task of the checkpoint's run, if its finished model is not simply what is stored."""
    run = RunDirectory.of_checkpoint(prefix)
    config = run.config().task if run.is_ours() else None
    return get_task(config) if config and (config.techniques or config.model.widths) else None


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
