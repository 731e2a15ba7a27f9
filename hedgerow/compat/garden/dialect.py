"""Lets our blocks take Model Garden's keys, in YAML and in Python alike."""

import functools
import re
from collections.abc import Callable
from typing import Any

from hedgerow.compat.garden import edgetpu, keys
from hedgerow.compat.garden.views import VIEWS
from hedgerow.configs.base import Config, ConfigError, Dialect, Key, OneOf
from hedgerow.configs.models import Model
from hedgerow.configs.task import TaskConfig
from hedgerow.errors import UserError

_GARDEN_ONLY = re.compile(
    "rcnn|video|movinet|panoptic|yolo|detr|centernet|simclr|pix2seq|maxvit|mosaic|pointpillars|"
    "unet3d|basnet|yt8m|assemblenet|edgetpu_search|bert|electra|wmt_|transformer|bigbird|longformer"
)


class Garden(Dialect):
    """Translates the keys that have a counterpart here, and reports or refuses the others."""

    def assign(self, block: Config, name: str, value: Any, at: Key) -> bool:
        if not _is_built_on_ours(type(block)):
            return False
        key = (*at, name)
        _refuse_unsupported(block, name, value, at)
        if name in block.schema():
            return False
        if isinstance(block, TaskConfig) and name in VIEWS:
            VIEWS[name](block).assign(value, key)
        elif isinstance(block, Model) and name == "model_params":
            block.override(edgetpu.model_keys(value, key, "dropout_rate" in block.schema()), at)
        elif keys.entry(keys.NO_MEANING, type(block), name):
            # Kept until it has been reported.
            vars(block)[name] = value
        elif not (fixed := keys.entry(keys.ONLY_DEFAULT, type(block), name)):
            return False
        elif not keys.asks_for_nothing(value, fixed[0]):
            raise ConfigError(f"{'.'.join(key)}={value!r:.80} is not supported. {fixed[1]}.", key)
        return True

    def attribute(self, block: Config, name: str) -> Any:
        if isinstance(block, TaskConfig) and name in VIEWS:
            return VIEWS[name](block)
        if name in keys.BLOCKS and _is_built_on_ours(type(block)):
            return _Forwarder(functools.partial(block.assign, name))
        return super().attribute(block, name)

    def refuse_experiment(self, name: str) -> None:
        if _GARDEN_ONLY.search(name):
            raise UserError(
                f"Model Garden's {name} is not supported. "
                "`hedgerow experiments` lists what there is."
            )

    def comes_last(self, name: str) -> bool:
        """Whether `name` is a view, which must be set after `techniques` and `init_checkpoint`."""
        return name in VIEWS


class _Forwarder:
    """Stands in for a Model Garden block that we lack, so that Python code can set its keys."""

    def __init__(self, assign: Callable[[Any], None]) -> None:
        vars(self)["_assign"] = assign

    def __setattr__(self, name: str, value: Any) -> None:
        self._assign({name: value})

    def __getattr__(self, name: str) -> Any:
        if name not in keys.INNER_BLOCKS:
            raise AttributeError(name)
        return _Forwarder(functools.partial(self.__setattr__, name))


def _refuse_unsupported(block: Config, name: str, value: Any, at: Key) -> None:
    key, asked = (*at, name), str(value) if name == "type" else name
    if isinstance(block, OneOf) and (cure := keys.entry(keys.NO_SUCH_TYPE, type(block), asked)):
        raise ConfigError(f"{'.'.join(at)}: {asked} is not supported. {cure}.", key)
    if value in keys.NO_SUCH_VALUE.get(name, ()):
        raise ConfigError(f"{'.'.join(key)}={value} is not supported. Choose another.", key)


def _is_built_on_ours(cls: type) -> bool:
    """Whether a block's class derives from a built-in one, and so takes Model Garden's keys."""
    homes = {each.__module__ for each in cls.__mro__} - {Config.__module__}
    return any(home.startswith("hedgerow.") for home in homes)
