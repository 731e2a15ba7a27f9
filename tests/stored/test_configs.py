"""A stored config means what it meant, whatever the defaults have become."""

import dataclasses
import json
import typing
from pathlib import Path

import pytest
import yaml

from hedgerow import Config, UserError, exp_factory
from hedgerow.configs import loading, overrides, space
from hedgerow.configs import stored as stored_configs
from hedgerow.configs.base import OneOf
from hedgerow.configs.task import TechniqueConfig
from hedgerow.workflows.compress.journal import Journal
from hedgerow.workflows.search import study


def _read(path):
    return json.loads(Path(path).read_text())


def _subclasses(cls):
    return [each for sub in cls.__subclasses__() for each in (sub, *_subclasses(sub))]


def _bare_blocks(cls):
    """Yields, for each block that can lie below `cls`, its class, its key and the least values
    that ask for it, and whether it starts from its own defaults and not from its parent's."""
    for name, annotation in cls.schema().items():
        for kind in (annotation, *typing.get_args(annotation)):
            if not (isinstance(kind, type) and issubclass(kind, Config)):
                continue
            is_list = typing.get_origin(annotation) is list
            selected = {"type": name} if issubclass(cls, OneOf) else {}
            is_new = bool(selected) or kind is not annotation
            for block in _subclasses(kind) if kind is TechniqueConfig else [kind]:
                if kind is TechniqueConfig and "type" not in vars(block):
                    continue
                own = {"type": block.type} if kind is TechniqueConfig else {}
                for inner, key, values, new in [(block, (), {}, is_new), *_bare_blocks(block)]:
                    values = [own | values] if is_list else values
                    yield inner, (name, *"0" * is_list, *key), selected | {name: values}, new


@pytest.mark.parametrize("name", ["classification", "segmentation", "detection"])
def test_a_key_that_is_left_out_has_the_default_of_its_version(name, stored):
    """If this fails, restore the default, or add a step to `versions.CONFIG` that states it."""
    defaults, like = _read("defaults.json"), exp_factory.get_exp_config(name)
    version = yaml.safe_load(Path(name, "params.yaml").read_text())["format_version"]
    bare = {"format_version": version, "experiment": name, "task": {}, "trainer": {}, "runtime": {}}
    cases = []
    for part in ("task", "trainer", "runtime"):
        cls = type(getattr(like, part))
        cases.append((cls, (part,), {}))
        cases += [(c, (part, *key), {part: v}) for c, key, v, new in _bare_blocks(cls) if new]
    compared = 0
    for cls, key, values in cases:
        config = stored_configs.read(bare | values, like, name)
        now = overrides.unnest(dict(config.walk())[key].as_dict(), f"{'.'.join(key)}.")
        then = overrides.unnest(defaults.get(cls.__name__, {}), f"{'.'.join(key)}.")
        assert {each: now.get(each, "gone") for each in then} == then
        compared += len(then)
    assert compared > 350


def test_no_block_escapes_that_test_by_a_new_name(stored):
    exp_factory.get_exp_config("digits")
    names = {cls.__name__ for cls in _subclasses(Config) if dataclasses.is_dataclass(cls)}
    assert _read("defaults.json").keys() <= names


def test_each_experiment_goes_on_with_the_runs_that_it_began(stored):
    """If this fails, an experiment has a new default: add it to `CHANGED_DEFAULTS`."""
    for name, text in _read("experiments.json").items():
        begun = loading.load(params_overrides=[text])
        now = stored_configs.as_begun(loading.load(name), begun)
        assert overrides.unnest(now.as_dict()) == overrides.unnest(begun.as_dict()), name


def test_a_stored_config_takes_nothing_from_todays_experiment(stored, cli):
    path = Path("classification/params.yaml")
    path.write_text(path.read_text().replace("  freeze_to_level: 2\n", ""))
    task = yaml.safe_load(cli("train", "--model_dir=classification", "--dry_run").out)["task"]
    assert (task["freeze_to_level"], task["model"]["pixel_range"]) == (None, None)


def test_a_few_keys_with_a_version_are_still_overrides():
    config = loading.load("classification", [], ["{format_version: 1, runtime: {seed: 3}}"])
    assert (config.runtime.seed, config.task.freeze_to_level) == (3, 2)


def test_the_journal_opens(stored):
    journal = Journal(stored / "compress.candidates", {"objective": "latency"}, 1, 0.0)
    assert [outcome.plan.cost_reduction for outcome in journal.outcomes()] == [1, 1]


def test_a_study_keeps_the_defaults_that_it_began_under(stored):
    folder, then = stored / "new", _read("experiments.json")["detection"]
    folder.mkdir()
    Path("space.yaml").write_text("space: {runtime.seed: [1, 2]}")
    begun = loading.load(params_overrides=[then])
    searched = space.load(Path("space.yaml"), begun)
    for config in (begun, loading.load("detection")):
        with study.opened(folder, None, searched, config) as (_, agreed):
            assert agreed == begun
    other = loading.load("detection", [], ["task.model.pixel_range=auto"])
    with (
        pytest.raises(UserError, match=r"another config\.task\.model\.pixel_range"),
        study.opened(folder, None, searched, other),
    ):
        pass
    offered = loading.load(files=[folder / "trials" / "config.yaml"])
    with study.opened(folder, None, searched, offered) as (_, agreed):
        assert agreed == begun
