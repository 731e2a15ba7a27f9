import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import toy

MODULE = f"--import_module={Path(__file__).with_name('coverage_task.py')}"


def _hedgerow(*arguments):
    """In a process of its own, so that no other test sees what the module registers."""
    command = [sys.executable, "-m", "hedgerow", *map(str, arguments), MODULE]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_auto_ships_a_kind_of_task_from_a_users_module(toy_data, tmp_path):
    output, data = tmp_path / "out", toy_data["detection"]
    _hedgerow("auto", "--task=coverage", "--data", data, "--output", output)
    report = json.loads((output / "report.json").read_text())
    assert (report["auto"]["task"], report["main_metric"]) == ("coverage", "closeness")
    assert f"{report['validation']['closeness']:.3f}" in (output / "report.html").read_text()

    _hedgerow("predict", "--model", output, "--input", data / "val", "--output", tmp_path / "p")
    errors = []
    for line in map(json.loads, (tmp_path / "p" / "predictions.jsonl").read_text().splitlines()):
        pixels, _, (x0, y0, x1, y1) = toy.scene(int(Path(line["file"]).stem))
        errors.append(line["share"] - (x1 - x0) * (y1 - y0) / np.prod(pixels.shape[:2]))
    assert report["validation"]["closeness"] == pytest.approx(1 - np.abs(errors).mean(), abs=1e-4)
    assert report["validation"]["closeness"] > 0.9
