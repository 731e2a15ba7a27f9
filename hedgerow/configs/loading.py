"""Builds a config from an experiment's name, YAML files and overrides, and stores it again."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hedgerow.configs import exp_factory, overrides, recipes, times, yaml_text
from hedgerow.configs.base import ConfigError
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.garden import settling
from hedgerow.configs.yaml_text import Document
from hedgerow.errors import UserError

FORMAT_VERSION = 1


def load(
    experiment: str | None = None,
    files: Sequence[str | Path] = (),
    params_overrides: Sequence[str] = (),
    recipe: str | Path | None = None,
) -> ExperimentConfig:
    """The experiment's config, then each file, the recipe and each override; validated."""
    documents = [yaml_text.read(Path(file) if isinstance(file, str) else file) for file in files]
    recipe_document = Document(str(recipe))
    documents += [recipe_document] if recipe else []
    documents += [overrides.parse(text) for text in params_overrides]
    for document in documents:
        _check_form(document)
    name = _experiment_name(experiment, documents)
    config = exp_factory.get_exp_config(name)
    for document in documents:
        if document is recipe_document:
            # A recipe's layer names depend on the backbone, which a later override may choose.
            final = config.replace()
            for later in documents[len(files) + 1 :]:
                _apply(later, final)
            document.value = recipes.translate(Path(document.source), final)
        _apply(document, config)
    settling.report_idle_keys(config)
    for whole in (config, *config.stage_configs()):
        whole.derive_times(exp_factory.experiments()[name].train_examples)
        whole.validate()
    return config


def dump(config: ExperimentConfig, relative: bool = False) -> str:
    """`config` as YAML that `load` turns back into it. `relative` keeps times such as `10%`."""
    if relative:
        times.convert_times(config := config.replace(), None, None)
    return yaml_text.dump({"format_version": FORMAT_VERSION, **config.as_dict()})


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
    version = document.value.pop("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UserError(
            f"{document.source} has format_version {version!r}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade hedgerow."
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
