import json

import numpy as np
import pytest

from hedgerow.auditing import checks


class Colours:
    """Stands in for DINOv2, which is a download: the share of the pixels near each pure colour."""

    def input_size(self, typical, most_patches):
        return 32, 32

    def of_images(self, pictures, size):
        for picture in pictures:
            pixels = np.asarray(picture).reshape(-1, 3)
            vivid = pixels[np.ptp(pixels, axis=1) > 100] > 128
            shares = np.bincount(vivid @ [1, 2, 4], minlength=8) + 1.0
            yield shares


@pytest.fixture
def audit(cli, tmp_path, monkeypatch):
    """Runs the command into `tmp_path / "out"`, and adds the findings of each kind."""
    monkeypatch.setattr(checks, "Features", Colours)

    def run(data, *flags):
        done = cli("audit", "--data", data, "--output", tmp_path / "out", *flags)
        if done.status == 0:
            lines = (tmp_path / "out" / "findings.jsonl").read_text().splitlines()
            done.of = lambda kind: [f for f in map(json.loads, lines) if f["kind"] == kind]
            done.page = (tmp_path / "out" / "audit.html").read_text()
        return done

    return run
