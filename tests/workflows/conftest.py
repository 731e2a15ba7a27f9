import shutil

import pytest

from tests import toy


@pytest.fixture
def config(toy_data):
    return lambda *keys, **more: toy.config(
        "classification", toy_data["classification"], *keys, **more
    )


@pytest.fixture
def finished(trained, tmp_path):
    """A copy of a finished run."""
    return shutil.copytree(trained("classification"), tmp_path / "run")
