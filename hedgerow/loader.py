"""Builds a config from an experiment's name, YAML files and overrides, and stores it again.

Importing this registers the built-in experiments, and lets configs take Model Garden's keys.
"""

import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hedgerow import versions
from hedgerow.compat import nncf, sparseml
from hedgerow.compat.garden import dialect
from hedgerow.compat.garden.cleanup import report_idle_keys, settle_paths
from hedgerow.configs import exp_factory, overrides, stored, times, yaml_text
from hedgerow.configs.base import Config, ConfigError
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.yaml_text import Document
from hedgerow.errors import UserError

__all__ = ["dump", "dump_to_share", "load", "report_idle_keys", "settle_paths"]

Config.dialect = dialect.Garden()
for _package in ("hedgerow.configs.starters", "hedgerow.compat.garden.experiments"):
    importlib.import_module(_package)


def load(
    experiment: str | None = None,
    files: Sequence[str | Path] = (),
    params_overrides: Sequence[str] = (),
    recipe: str | Path | None = None,
) -> ExperimentConfig:
    """Builds and validates a config: the experiment's, then each file, the recipe and overrides.

    A stored config, such as a run's `params.yaml`, takes the place of all that comes before it.
    """
    documents = [_read(Path(file) if isinstance(file, str) else file) for file in files]
    recipe_document = Document(str(recipe))
    if recipe:
        documents.append(recipe_document)
    documents += [overrides.parse(text) for text in params_overrides]
    for document in documents:
        _check_form(document)
    wholes = [document for document in documents if stored.is_stored(document.value)]
    for document in documents:
        if versions.KEY in document.value:
            document.value = versions.CONFIG.upgrade(document.value, document.source)
            del document.value[versions.KEY]
    name = _experiment_name(experiment, documents)
    config = exp_factory.get_exp_config(name)
    for document in documents:
        if any(document is whole for whole in wholes):
            config = stored.blank(config, document.value).override({"experiment": name})
        if document is recipe_document:
            # A recipe's layer names depend on the backbone, which a later override may choose.
            final = config.replace()
            for later in documents[len(files) + 1 :]:
                _apply(later, final)
            document.value = _translate_recipe(Path(document.source), final)
        _apply(document, config)
    report_idle_keys(config)
    for whole in (config, *config.stage_configs()):
        whole.derive_times(exp_factory.experiments()[name].train_examples)
        whole.validate()
    return config


def dump(config: ExperimentConfig, relative: bool = False, folder: Path | None = None) -> str:
    """Writes `config` as YAML that `load` turns back into it.

    Args:
        config: The experiment.
        relative: Whether to keep times such as `10%`.
        folder: Where the file will lie. Paths inside the same output are then stored from there.
    """
    if relative:
        times.convert_times(config := config.replace(), None, None)
    values = stored.relative_paths(config.as_dict(), folder) if folder else config.as_dict()
    return yaml_text.dump(versions.CONFIG.stamp(values))


def dump_to_share(config: ExperimentConfig, folder: Path | None = None) -> str:
    """Writes `config` as `dump` does, with tokens for its paths that only this user can resolve."""
    values = stored.relative_paths(config.as_dict(), folder) if folder else config.as_dict()
    return yaml_text.dump(versions.CONFIG.stamp(stored.hide_paths(values, config)))


def _read(path: Path) -> Document:
    document = yaml_text.read(path)
    document.value = stored.absolute_paths(document.value, path.parent)
    return document


def _translate_recipe(path: Path, config: ExperimentConfig) -> dict[str, Any]:
    """Returns an NNCF or SparseML recipe as overrides, which keep `config`'s own techniques."""
    translate = nncf.translate if path.suffix.lower() == ".json" else sparseml.translate
    keys = translate(path, config)
    keys["task.techniques"] = [*config.task.as_dict()["techniques"], *keys["task.techniques"]]
    return keys


def _apply(document: Document, config: ExperimentConfig) -> None:
    try:
        keys = overrides.nest(document.value)
        config.override(keys)
        stages = config.stage_configs()
        if stages and "stages" not in keys:
            _refuse_shadowed(overrides.unnest(keys), config, stages)
    except ConfigError as error:
        raise UserError(f"{document.place(error.key)}: {error}") from None


def _refuse_shadowed(
    keys: Iterable[str], config: ExperimentConfig, stages: list[ExperimentConfig]
) -> None:
    """Raises if one of `keys` has no effect, because every stage overrides it."""
    base, *others = (overrides.unnest(each.as_dict()) for each in (config, *stages))
    for key in keys:
        if key in base and all(own.get(key) != base[key] for own in others):
            raise ConfigError(
                f"every stage has its own {key}. Set one stage's, as in "
                f"stages.{len(stages) - 1}.{key}.",
                tuple(key.split(".")),
            )


def _check_form(document: Document) -> None:
    if document.value is None:
        document.value = {}
    if not isinstance(document.value, dict):
        raise UserError(
            f"{document.source} holds no keys. Write `trainer: {{train_steps: 100}}` in a file, "
            f"or trainer.train_steps=100 in {overrides.FLAG}."
        )


def _experiment_name(name: str | None, documents: Sequence[Document]) -> str:
    for document in documents:
        stated = document.value.pop("experiment", None)
        if stated and name and stated != name:
            raise UserError(
                f"{document.place(('experiment',))}: this is for the experiment {stated}, not "
                f"{name}. Name one experiment only."
            )
        name = name or stated
    if not name:
        raise UserError("no experiment is named. Give --experiment; see `hedgerow experiments`.")
    return str(name)
