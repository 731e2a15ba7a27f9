import shutil
from pathlib import Path

import pytest

from tests.stored import make

FOLDER = Path(__file__).parent
RELEASES = sorted(path.name.partition(".")[0] for path in FOLDER.glob("*.tar.xz"))
WITH_FORMER_DEFAULTS = ("1", "2")
"""The releases whose experiments had other values than today's."""


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path, monkeypatch):
    """What a release wrote, moved to the working directory."""
    root = tmp_path / "stored"
    shutil.unpack_archive(FOLDER / f"{release}.tar.xz", root, filter="data")
    for path in (*root.rglob("*.yaml"), *root.rglob("*.json")):
        path.write_text(path.read_text().replace(f" {make.ROOT}/", f" {root}/"))
    monkeypatch.chdir(root)
    return root
