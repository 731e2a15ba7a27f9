import os
from pathlib import Path

import pytest

from hedgerow.export.targets import browser, external


@pytest.fixture
def targets_python(monkeypatch):
    """The Python with MediaPipe, OpenVINO and Vela, which `make test-all` installs."""
    own = Path(__file__).parents[3] / ".venv-targets" / "bin" / "python"
    python = os.environ.get(external.PYTHON_VARIABLE, str(own))
    if not Path(python).exists():
        pytest.skip("there is no .venv-targets: run `make test-all`")
    monkeypatch.setenv(external.PYTHON_VARIABLE, python)
    return python


@pytest.fixture
def chromium():
    if not browser.find():
        pytest.skip("Chromium is not on the PATH")
