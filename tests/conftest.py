import dataclasses
import gc
import json
import logging
import os
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import hypothesis
import pytest

import hedgerow
from hedgerow.cli import main
from hedgerow.export.targets import browser, external_script
from hedgerow.models.zoo import fetching, registry
from tests import toy
from tests.models import seeded_yolox

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def two_logical_cpus():
    """Must come before TensorFlow runs anything."""
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


@pytest.fixture(autouse=True)
def log_reaches_pytest():
    """The command line keeps the log to itself."""
    logger = logging.getLogger("hedgerow")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)


@pytest.fixture(autouse=True)
def freed_graphs():
    """Without this, the traced graphs of the slow tests take more than 20 GB."""
    from tensorflow.python.framework import ops

    yield
    # TensorFlow keeps every graph that has a custom gradient, as SiLU does, in this registry.
    gradients = ops._gradient_registry._registry
    for name in [name for name in gradients if name.startswith("CustomGradient")]:
        del gradients[name]
    gc.collect()
    # Each full collection would otherwise go through all that is left again.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def brief_timing():
    """No test depends on a latency's precision."""
    from hedgerow.inference.runtimes import timing

    timing.SECONDS = 0.01


@pytest.fixture(scope="session", autouse=True)
def no_detector_to_be_had(tmp_path_factory):
    """Whatever this machine holds or can reach: the cache is empty, and the address is closed."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        patch.delenv(fetching.VARIABLE, raising=False)
        patch.setattr(fetching, "cache_folder", lambda: tmp_path_factory.getbasetemp() / "cache")
        for name, detector in registry.DETECTORS.items():
            url = f"http://127.0.0.1:{closed.getsockname()[1]}/{detector.file_name}"
            patch.setitem(registry.DETECTORS, name, dataclasses.replace(detector, url=url))
        yield


@pytest.fixture(scope="session")
def yolox_file(tmp_path_factory):
    """Nano, with random weights."""
    return seeded_yolox.write("yolox_nano", tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def shared():
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return path


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main.run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    return run


@pytest.fixture
def golden():
    """Compares text with a file of `tests/golden`; `make golden` rewrites the files."""

    def check(name, text):
        path = Path(__file__).parent / "golden" / name
        if os.environ.get("UPDATE_GOLDEN"):
            path.write_text(text)
        assert text == path.read_text()

    return check


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    """The path of each task's toy data."""
    return toy.write_all(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def trained(toy_data, tmp_path_factory):
    """Gives the directory of a run that has learned a task's toy data. Tests must not change it."""
    runs = {}

    def get(task):
        if task not in runs:
            runs[task] = tmp_path_factory.mktemp(task)
            hedgerow.run_experiment(toy.config(task, toy_data[task], steps=200), runs[task])
        return runs[task]

    return get


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Gives an export's folder and report, making each only once."""
    from hedgerow.configs.export import ExportOptions
    from hedgerow.shipping.export import export_unchecked

    made = {}

    def get(task, file_format, precision="float32", **options):
        key = (task, file_format, precision, str(options))
        if key not in made:
            folder = tmp_path_factory.mktemp("export")
            chosen = ExportOptions(format=file_format, precision=precision, **options)
            made[key] = folder, export_unchecked(trained(task), folder, chosen)
        return made[key]

    return get


@pytest.fixture
def with_no_runtimes(monkeypatch):
    """As on a machine that has none of the targets' runtimes."""

    def absent(command, **_):
        if command[0] == "npm":
            raise FileNotFoundError
        return subprocess.CompletedProcess(command, external_script.NOT_INSTALLED)

    monkeypatch.setattr(subprocess, "run", absent)
    monkeypatch.setattr(browser, "find", lambda: None)


@pytest.fixture
def config(toy_data):
    return lambda *keys, **more: toy.config(
        "classification", toy_data["classification"], *keys, **more
    )


@pytest.fixture
def finished(trained, tmp_path):
    """A copy of a finished run."""
    return shutil.copytree(trained("classification"), tmp_path / "run")
