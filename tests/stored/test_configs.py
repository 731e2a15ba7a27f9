"""A stored config means what it meant, whatever the defaults have become."""

import dataclasses
import json
import typing
from pathlib import Path

import pytest
import yaml

from hedgerow import Config, UserError, exp_factory, loader
from hedgerow.configs import overrides, space
from hedgerow.configs import stored as stored_configs
from hedgerow.configs.base import OneOf
from hedgerow.configs.compress import CompressOptions
from hedgerow.configs.task import TechniqueConfig
from hedgerow.tuning.compress.journal import Journal
from hedgerow.tuning.search import study
from tests.stored.conftest import WITH_FORMER_DEFAULTS


def _read(path):
    return json.loads(Path(path).read_text())


def _subclasses(cls):
    return [each for sub in cls.__subclasses__() for each in (sub, *_subclasses(sub))]


def _bare_blocks(cls):
    """Yields, for each block that can lie below `cls`, its class, its key and the least values
    that ask for it."""
    for name, annotation in cls.schema().items():
        for kind in (annotation, *typing.get_args(annotation)):
            if not (isinstance(kind, type) and issubclass(kind, Config)):
                continue
            is_list = typing.get_origin(annotation) is list
            selected = {"type": name} if issubclass(cls, OneOf) else {}
            for block in _subclasses(kind) if kind is TechniqueConfig else [kind]:
                if kind is TechniqueConfig and "type" not in vars(block):
                    continue
                own = {"type": block.type} if kind is TechniqueConfig else {}
                for inner, key, values in [(block, (), {}), *_bare_blocks(block)]:
                    values = [own | values] if is_list else values
                    yield inner, (name, *"0" * is_list, *key), selected | {name: values}


def test_golden_values_of_the_keys_that_a_release_lacked(stored, release, golden):
    """A stored config states every key of its release. The newer keys must keep it as it was."""
    defaults, lines = _read("defaults.json"), set()
    for name in ("classification", "segmentation", "detection"):
        like = exp_factory.get_exp_config(name)
        whole = yaml.safe_load(_read("experiments.json")[name])
        cases = []
        for part in ("task", "trainer", "runtime"):
            cls = type(getattr(like, part))
            cases.append((cls, (part,), {}))
            cases += [(c, (part, *key), {part: v}) for c, key, v in _bare_blocks(cls)]
        for cls, key, values in cases:
            config = stored_configs.read(whole, like, name)
            if type(dict(config.walk()).get(key)) is not cls:
                config = stored_configs.read(
                    whole | {"task": {}, "trainer": {}} | values, like, name
                )
            block = dict(config.walk())[key]
            then = defaults.get(cls.__name__)
            assert (then or {}).keys() <= block.as_dict().keys()
            added = block.as_dict().keys() - {"type", *then} if then else ()
            lines |= {f"{cls.__name__}.{each}: {block.as_dict()[each]}\n" for each in added}
    golden(f"keys_added_since_release_{release}.txt", "".join(sorted(lines)))


def test_no_block_escapes_that_test_by_a_new_name(stored):
    exp_factory.get_exp_config("digits")
    names = {cls.__name__ for cls in _subclasses(Config) if dataclasses.is_dataclass(cls)}
    assert _read("defaults.json").keys() <= names


def test_each_experiments_stored_config_keeps_its_values(stored):
    for name, text in _read("experiments.json").items():
        then = overrides.unnest(yaml.safe_load(text))
        now = overrides.unnest(json.loads(json.dumps(loader.load(None, [], [text]).as_dict())))
        changed = {key for key in then if then[key] != now.get(key)} - {"format_version"}
        # A null became `auto`, which is also the value outside training, where it never acted.
        for key in changed:
            assert key.endswith(".aug_rand_hflip"), (name, key)
            assert then[key] is None or "train_data" not in key


@pytest.mark.parametrize("release", WITH_FORMER_DEFAULTS, indirect=True)
def test_a_stored_config_takes_nothing_from_todays_experiment(stored, cli):
    path = Path("classification/params.yaml")
    path.write_text(path.read_text().replace("  freeze_to_level: 2\n", ""))
    task = yaml.safe_load(cli("train", "--model_dir=classification", "--dry_run").out)["task"]
    assert (task["freeze_to_level"], task["model"]["pixel_range"]) == (None, None)


@pytest.mark.parametrize("release", WITH_FORMER_DEFAULTS, indirect=True)
def test_a_stored_stage_may_have_dotted_keys_and_numbered_items(stored):
    values = yaml.safe_load(_read("experiments.json")["classification"])
    values["task"]["techniques"] = [{"type": "magnitude_pruning"}]
    task = {"techniques": {"0": {"final_sparsity": 0.7}}, "train_data.aug_rand_hflip": None}
    values["stages"] = [{"name": "sparse", "task": task, "trainer": {}}]
    (own,) = loader.load(params_overrides=[json.dumps(values)]).stage_configs()
    assert own.task.techniques[0].final_sparsity == 0.7
    assert own.task.train_data.aug_rand_hflip == "auto"


def test_a_few_keys_with_a_version_are_still_overrides():
    config = loader.load("classification", [], ["{format_version: 1, runtime: {seed: 3}}"])
    assert (config.runtime.seed, config.task.freeze_to_level) == (3, 2)


def test_the_journal_opens(stored):
    request = _read("compress.candidates/journal.json")["request"]
    model = {key: request[key] for key in ("model", "params_override")}
    journal = Journal(stored / "compress.candidates", CompressOptions(max_drop=1), model, 0.0)
    assert [outcome.plan.cost_reduction for outcome in journal.outcomes()] == [1, 1]


@pytest.mark.parametrize("release", WITH_FORMER_DEFAULTS, indirect=True)
def test_a_study_under_former_defaults_offers_its_own_config(stored):
    folder, then = stored / "new", _read("experiments.json")["detection"]
    folder.mkdir()
    Path("space.yaml").write_text("space: {runtime.seed: [1, 2]}")
    begun = loader.load(params_overrides=[then])
    searched = space.load(Path("space.yaml"), begun)
    with study.opened(folder, None, searched, begun):
        pass
    with (
        pytest.raises(UserError, match=r"another config\.task\..*trials/config\.yaml"),
        study.opened(folder, None, searched, loader.load("detection")),
    ):
        pass
    offered = loader.load(files=[folder / "trials" / "config.yaml"])
    with study.opened(folder, None, searched, offered):
        assert offered == begun
