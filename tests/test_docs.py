import ast
import importlib
import inspect
import re
import shutil
import textwrap
from pathlib import Path

import pytest

import hedgerow
from hedgerow import exp_factory, loader
from tests import key_reference, toy

ROOT = Path(__file__).parents[1]


def _blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_api_page_lists_exactly_the_public_names():
    rows = re.findall(
        r"^\| `(hedgerow\S*)` \| (.*) \|$", (ROOT / "docs/reference/api.md").read_text(), re.M
    )
    assert len(rows) == 5
    for name, listed in rows:
        module = importlib.import_module(name)
        assert sorted(re.findall(r"`(\w+)`", listed)) == sorted(module.__all__)
        assert all(hasattr(module, public) for public in module.__all__)


def _public_things():
    modules = re.findall(
        r"^\| `(hedgerow\S*)` \|", (ROOT / "docs/reference/api.md").read_text(), re.M
    )
    for module in map(importlib.import_module, modules):
        yield from ((name, getattr(module, name)) for name in module.__all__)


def _docstring_faults(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    # A config documents each key beside it, and an error takes only its message.
    is_exempt = inspect.isclass(thing) and issubclass(thing, hedgerow.Config | Exception)
    signature = inspect.Signature() if is_exempt else inspect.signature(thing)
    for name in signature.parameters:
        if not re.search(rf"(?s)\nArgs:.*\n    \**{name}: ", text):
            yield f"the argument {name}"
    gives = inspect.isfunction(thing) and signature.return_annotation is not None
    if gives and "\nReturns:\n" not in text:
        yield "its result"
    if not ast.parse(textwrap.dedent(text.partition("\nExample:\n")[2])).body:
        yield "an example"


def test_each_public_name_documents_its_arguments_its_result_and_an_example():
    faults = {name: list(_docstring_faults(thing)) for name, thing in _public_things()}
    assert {name: lacking for name, lacking in faults.items() if lacking} == {}


def _is_exported_whole(names):
    report = names["report"]
    same = report["validation"]["accuracy"] == report["checkpoint_validation"]["accuracy"]
    return same and Path("frozen/model.graph").is_file()


_OUTCOMES = {
    "A reader": lambda names: names["names"] == toy.NAMES,
    "A technique": lambda names: names["results"]["techniques"][0]["largest"] == 0.125,
    "A teacher": lambda names: names["results"]["train"]["distillation_loss"] > 0,
    "A detection head": lambda names: {"AP", "box_loss"} <= names["results"]["validation"].keys(),
    "An export format": _is_exported_whole,
}


@pytest.mark.parametrize("heading", _OUTCOMES)
def test_contributings_example_runs(heading, toy_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_data["classification"] / "train", "PHOTOS")
    Path("BOXES").symlink_to(toy_data["detection"])
    start, *parts = (ROOT / "CONTRIBUTING.md").read_text().split("\n### ")
    sections = {part.partition("\n")[0]: part for part in parts}
    assert list(sections) == list(_OUTCOMES)
    names = {"__name__": __name__}
    exec("".join(re.findall(r"```python\n(.*?)```", start + sections[heading], re.DOTALL)), names)
    assert _OUTCOMES[heading](names)


def test_the_architecture_page_names_files_that_exist():
    files = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(files) > 10
    assert [name for name in files if not (ROOT / "hedgerow" / name).exists()] == []


def test_the_key_reference_is_golden(golden):
    golden("../../docs/reference/keys.md", key_reference.page())


def test_the_api_pages_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec("".join(_blocks("reference/api.md", "python")), names)
    assert names["results"]["step"] == 20
    assert names["loss"] > 0
    own = exp_factory.get_exp_config("calm_digits").replace(trainer={"train_steps": 2})
    assert hedgerow.run_experiment(own, "own")["validation"]["penalty"] > 0


@pytest.mark.parametrize("text", _blocks("configs.md", "yaml"))
def test_the_configs_pages_yaml_takes_effect(text):
    assert loader.load("segmentation", [], [text]) != loader.load("segmentation")


@pytest.mark.parametrize(
    "path", sorted((ROOT / "experiments").glob("*.yaml")), ids=lambda p: p.stem
)
def test_each_experiment_file_loads_alone(path):
    assert loader.load(files=[path]).experiment
