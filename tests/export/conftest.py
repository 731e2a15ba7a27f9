import os
import subprocess
from pathlib import Path

import pytest

from hedgerow.configs.export import ExportOptions
from hedgerow.export.targets import browser, probing
from hedgerow.shipping.export import export


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Gives an export's folder and report, making each only once."""
    made = {}

    def get(task, file_format, precision="float32", **options):
        key = (task, file_format, precision, str(options))
        if key not in made:
            folder = tmp_path_factory.mktemp("export")
            chosen = ExportOptions(format=file_format, precision=precision, max_drop=100, **options)
            made[key] = folder, export(trained(task), folder, chosen)
        return made[key]

    return get


@pytest.fixture
def targets_python(monkeypatch):
    """The Python with MediaPipe, OpenVINO and Vela, which `make test-all` installs."""
    own = Path(__file__).parents[2] / ".venv-targets" / "bin" / "python"
    python = os.environ.get(probing.PYTHON_VARIABLE, str(own))
    if not Path(python).exists():
        pytest.skip("there is no .venv-targets: run `make test-all`")
    monkeypatch.setenv(probing.PYTHON_VARIABLE, python)
    return python


@pytest.fixture
def chromium():
    if not browser.find():
        pytest.skip("Chromium is not on the PATH")


@pytest.fixture
def with_no_runtimes(monkeypatch):
    """As on a machine that has none of the targets' runtimes."""

    def absent(command, **_):
        if command[0] == "npm":
            raise FileNotFoundError
        return subprocess.CompletedProcess(command, probing.probe.NOT_INSTALLED)

    monkeypatch.setattr(subprocess, "run", absent)
