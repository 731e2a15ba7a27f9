import importlib
import re
from pathlib import Path

import pytest

import hedgerow
from hedgerow import exp_factory
from hedgerow.configs import loading
from tests import key_reference

ROOT = Path(__file__).parents[1]


def _blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_api_page_lists_exactly_the_public_names():
    rows = re.findall(r"^\| `(hedgerow\S*)` \| (.*) \|$", (ROOT / "docs/api.md").read_text(), re.M)
    assert len(rows) == 5
    for name, listed in rows:
        module = importlib.import_module(name)
        assert sorted(re.findall(r"`(\w+)`", listed)) == sorted(module.__all__)
        assert all(hasattr(module, public) for public in module.__all__)


def test_the_key_reference_is_golden(golden):
    golden("../../docs/keys.md", key_reference.page())


def test_the_api_pages_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec("".join(_blocks("api.md", "python")), names)
    assert names["results"]["step"] == 20
    assert names["loss"] > 0
    own = exp_factory.get_exp_config("calm_digits").replace(trainer={"train_steps": 2})
    assert hedgerow.run_experiment(own, "own")["validation"]["penalty"] > 0


@pytest.mark.parametrize("text", _blocks("configs.md", "yaml"))
def test_the_configs_pages_yaml_takes_effect(text):
    assert loading.load("segmentation", [], [text]) != loading.load("segmentation")


@pytest.mark.parametrize(
    "path", sorted((ROOT / "experiments").glob("*.yaml")), ids=lambda p: p.stem
)
def test_each_experiment_file_loads_alone(path):
    assert loading.load(files=[path]).experiment
