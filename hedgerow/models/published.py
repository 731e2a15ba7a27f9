"""Finds and describes PyTorch's weights: on the Hugging Face hub, or in a local copy."""

import collections
import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors

from hedgerow.errors import UserError
from hedgerow.inference.images import IMAGENET_DEVIATION, IMAGENET_MEAN
from hedgerow.io import storage
from hedgerow.models import download_failure, mobile_specs

HUB = "hf://"
WITHOUT = "or set task.init_checkpoint=null to train from scratch"
UNKNOWN, DINOV2 = "unknown", "dinov2"

WEIGHTS, CONFIG = "model.safetensors", "config.json"
_AS_CHECKPOINT = f"that folder's or that file's path as task.init_checkpoint, {WITHOUT}"
_COMMIT = re.compile(r"[\da-f]{40}")
_FLOATS = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
# By the number of 3x3 convolutions in the blocks, and whether those are bottlenecks.
_RESNETS = {(16, False): 18, (32, False): 34, (16, True): 50, (33, True): 101, (50, True): 152}
_DINOV2_SIZES = {
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
}
_VIT_SIZES = {192: "ti", 384: "s", 768: "b", 1024: "l", 1280: "h"}

Values = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Description:
    """What a model's publisher says of it. The pixels' statistics are from 0 to 1."""

    architecture: str
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    is_guess: bool = False
    """Whether only the tensors' shapes told the architecture."""
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    """The backbone's keys, for an architecture that comes in several sizes."""

    @classmethod
    def usual(cls, architecture: str, is_guess: bool = False) -> "Description":
        """Describes an architecture with the pixel statistics that it is usually trained with."""
        if architecture.startswith(("tf_mobilenet", "tf_efficientnet_lite")):
            return cls(architecture, (0.5,) * 3, (0.5,) * 3, is_guess)
        return cls(architecture, IMAGENET_MEAN, IMAGENET_DEVIATION, is_guess)


def is_published(source: str) -> bool:
    """Whether `source` names PyTorch's weights, and not a run or a checkpoint."""
    if source.startswith(HUB) or source.endswith(".safetensors"):
        return True
    folder = storage.locate(source)
    if not folder.is_dir() or any((folder / n).exists() for n in ("params.yaml", "checkpoint")):
        return False
    return (folder / CONFIG).exists() or any(folder.glob("*.safetensors"))


def describe(source: str) -> Description:
    """Describes the weights from their `config.json`, or else their name or their shapes."""
    path = _config_file(source)
    if path and (described := from_config(path)):
        return described
    if described := by_name(source):
        return described
    architecture = _by_shapes(tensors(source))
    if named := re.search(r"tf_(mobilenet|efficientnet)\w*", source):
        return Description.usual(named[0] if architecture == UNKNOWN else f"tf_{architecture}")
    return Description.usual(architecture, is_guess=architecture not in source)


def by_name(source: str) -> Description | None:
    """Describes timm's weights from their name, `ARCHITECTURE.RECIPE`, with no download."""
    match = re.match(rf"{HUB}timm/(\w+)", source)
    return Description.usual(match[1]) if match else None


def pinned(source: str) -> str:
    """Returns `hf://NAME@COMMIT`, for the commit that `source` stands for now."""
    name, _, revision = source.partition("@")
    if not source.startswith(HUB) or _COMMIT.fullmatch(revision):
        return source
    # The hub's client keeps each file in a folder that is named for its commit.
    commit = weights_file(source).parent.name
    return f"{name}@{commit}" if _COMMIT.fullmatch(commit) else source


def tensors(source: str) -> Values:
    """Reads the weights as float32, without batch norm's integer counters."""
    path = weights_file(source)
    try:
        stored = dict(safetensors.deserialize(path.read_bytes()))
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{path} is not a readable safetensors file ({error}). Give another, {WITHOUT}."
        ) from None
    for name, view in stored.items():
        if name.endswith(".weight") and view["dtype"] not in _FLOATS:
            raise UserError(
                f"{path} stores {name} as {view['dtype']}. Give weights of 16 bits or more."
            )
    return {
        name: np.frombuffer(view["data"], kind).astype(np.float32).reshape(view["shape"])
        for name, view in stored.items()
        if (kind := _FLOATS.get(view["dtype"]))
    }


def weights_file(source: str) -> Path:
    if source.startswith(HUB):
        return download(source, WEIGHTS)
    path = storage.locate(source)
    if not path.is_dir():
        return path
    found = [path / WEIGHTS] if (path / WEIGHTS).exists() else list(path.glob("*.safetensors"))
    if len(found) != 1:
        raise UserError(
            f"{source} has no {WEIGHTS}. Fetch that file too, or give the path of one "
            ".safetensors file. PyTorch's .bin and .pth files can run code, and are not read."
        )
    return found[0]


def _config_file(source: str) -> Path | None:
    if source.startswith(HUB):
        from huggingface_hub.errors import EntryNotFoundError

        try:
            return download(source, CONFIG)
        except UserError as error:
            # Not every model has one, and with no network the cache may hold only the weights.
            if isinstance(error.__context__, EntryNotFoundError):
                return None
            raise
    weights = weights_file(source)
    path = weights.with_name(CONFIG)
    # In a folder of several models there is no telling whose config it is.
    is_own = weights.name == WEIGHTS or len(list(weights.parent.glob("*.safetensors"))) == 1
    return path if is_own and path.exists() else None


def download(source: str, file: str, cure: str = _AS_CHECKPOINT) -> Path:
    """Fetches a file of `hf://NAME[@REVISION]`. `cure` says what to give if that fails."""
    import huggingface_hub

    name, _, revision = source.removeprefix(HUB).partition("@")
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision or None))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise UserError(
            f"{source} could not be downloaded: {download_failure.explain(error)} Or copy its "
            f"{WEIGHTS} and {CONFIG} into a folder, and give {cure}."
        ) from None


def from_config(path: Path) -> Description | None:
    """Reads timm's or DINOv2's `config.json`, or returns None for any other."""
    try:
        config: Any = json.loads(path.read_bytes())
        if config.get("model_type") == DINOV2 and not config.get("use_swiglu_ffn"):
            sizes = {ours: int(config[theirs]) for ours, theirs in _DINOV2_SIZES.items()}
            return dataclasses.replace(Description.usual(DINOV2), sizes=sizes)
        if "architecture" not in config:
            return None
        usual = Description.usual(config["architecture"])
        # timm's older configs have these keys at the top.
        pixels = config.get("pretrained_cfg", config)
        mean, deviation = (
            tuple(np.broadcast_to(np.float64(pixels.get(key, default)), 3).tolist())
            for key, default in (("mean", usual.mean), ("std", usual.deviation))
        )
        if not (min(mean) >= 0 and max(mean) <= 1 and min(deviation) > 0):
            raise ValueError("mean must be from 0 to 1, and std above 0")
    except (OSError, ValueError, TypeError, AttributeError, KeyError) as error:
        raise UserError(f"{path} is not a readable config ({error}). Fetch it again.") from None
    return Description(usual.architecture, mean, deviation)


def _by_shapes(values: Values) -> str:
    if (patches := values.get("vit.embeddings.patch_embeddings.projection.weight")) is not None:
        return f"vit-{_VIT_SIZES.get(len(patches), '?')}{patches.shape[-1]}"
    kernels = {name: value.shape[:3] for name, value in values.items() if value.ndim == 4}
    if "conv1.weight" in kernels and not any(".se." in name for name in kernels):
        depth = sum(shape[2] == 3 for shape in kernels.values())
        if number := _RESNETS.get((depth, "layer1.0.conv3.weight" in kernels)):
            return f"resnet{number}"
    for name, network in mobile_specs.NETWORKS.items():
        if collections.Counter(network.kernel_shapes()) == collections.Counter(kernels.values()):
            return name
    return UNKNOWN
