"""A kind of task that is none of the built-in ones, with a codec and a result of its own."""

import dataclasses
import json

import pytest
from PIL import ImageOps

import hedgerow
from hedgerow import loader, task_factory
from hedgerow.configs import exp_factory
from hedgerow.inference import codecs
from hedgerow.inference.results import Result
from tests import toy


@dataclasses.dataclass(frozen=True, eq=False)
class Redness(Result):
    value: float

    def as_dict(self):
        return {"redness": self.value}

    def draw(self):
        return ImageOps.invert(self.image)


@dataclasses.dataclass(frozen=True)
class RednessCodec(codecs.Codec):
    task = "redness"

    scale: float = 1.0

    def decode(self, prediction, image):
        chance = float(prediction["probabilities"][self.names.index("red")])
        return Redness(image, self.names, self.scale * chance)

    def extra_keys(self, raw_outputs):
        return {"scale": self.scale}

    @classmethod
    def extra_fields(cls, stored):
        return {"scale": stored["scale"]}


@hedgerow.config
class RednessConfig(hedgerow.ImageClassificationConfig):
    task_kind = hedgerow.TaskKind(name="redness", starter="rate_red", readers="classification")


@task_factory.register_task_cls(RednessConfig)
class RednessTask(hedgerow.ImageClassificationTask):
    @property
    def codec(self):
        return RednessCodec(self.resizing, self.class_names, scale=10)


@pytest.fixture(scope="module")
def run(toy_data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Other tests list the experiments.
        patch.setattr(exp_factory, "_EXPERIMENTS", dict(exp_factory.experiments()))

        @exp_factory.register_config_factory("rate_red")
        def rate_red():
            config = exp_factory.get_exp_config("classification")
            config.task = RednessConfig.parse(config.task.as_dict())
            return config

        keys = toy.overrides("classification", toy_data["classification"], steps=200)
        folder = tmp_path_factory.mktemp("redness")
        hedgerow.run_experiment(loader.load("rate_red", params_overrides=[keys]), folder)
        yield folder


@pytest.fixture(scope="module")
def export(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    hedgerow.export_model(run, folder, format="litert", precision="int8")
    return folder


def test_its_run_has_a_report_with_its_own_drawings(run):
    assert (run / "report.html").read_text().count('alt="The prediction"') == 12


def test_its_export_is_checked(export):
    report = json.loads((export / "report.json").read_text())
    assert (report["description"]["task"], report["validation"]["accuracy"]) == ("redness", 1)


@pytest.mark.parametrize("name", ["", "model.tflite"])
def test_its_export_predicts_with_its_codec(name, export):
    blue, red = hedgerow.load(export / name).predict([toy.scene(102)[0], toy.scene(101)[0]])
    assert 0 < blue.value < 5 < red.value < 10


def test_predict_writes_its_lines_and_drawings(export, cli, tmp_path):
    photo = toy.save(tmp_path / "a.png", toy.scene(101)[0])
    assert cli("predict", "--model", export, "--input", photo, "--output", tmp_path).status == 0
    line = json.loads((tmp_path / "predictions.jsonl").read_text())
    assert line == {"file": "a.png", "redness": hedgerow.load(export).predict(photo).value}
    assert (tmp_path / "overlays" / "a.jpg").exists()


@pytest.mark.parametrize(
    "command",
    [
        "export --model_dir={run} --target=web",
        "export --model_dir={run} --target=npu",
        "predict --model={export} --input={data} --format=coco",
        "predict --model={export} --input={data} --tile_size=32",
        "predict --model={export} --input={data} --min_score=0.5",
        "audit --model={export} --data={data}",
    ],
)
def test_what_needs_a_built_in_kind_refuses_it(command, run, export, toy_data, cli, tmp_path):
    paths = {"run": run, "export": export, "data": toy_data["classification"]}
    done = cli(*(word.format(**paths) for word in command.split()), "--output", tmp_path / "out")
    assert (done.status, " redness" in done.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_without_its_module_the_export_asks_for_it(export, monkeypatch):
    monkeypatch.delitem(codecs._CODECS, "redness")
    with pytest.raises(hedgerow.UserError, match=r"task redness, which has no codec.*Import the"):
        hedgerow.load(export)


def test_a_task_has_one_codec():
    with pytest.raises(hedgerow.UserError, match="detection already has a codec"):
        type("Another", (codecs.Codec,), {"task": "detection"})
