import shutil
from pathlib import Path

import pytest

from tests.stored import make

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.partition(".")[0])
def stored(request, tmp_path, monkeypatch):
    """What a release wrote, moved to the working directory."""
    root = tmp_path / "stored"
    shutil.unpack_archive(request.param, root, filter="data")
    for path in (*root.rglob("*.yaml"), *root.rglob("*.json")):
        path.write_text(path.read_text().replace(f" {make.ROOT}/", f" {root}/"))
    monkeypatch.chdir(root)
    return root
