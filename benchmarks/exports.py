"""Reads and times the exports that the benchmarks compare."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.inference.runtimes import registry


def report_of(export: Path) -> dict[str, Any]:
    return json.loads((export / "report.json").read_text())


def call_of(export: Path) -> Callable[[], object]:
    """A function that runs the export's file on one of its samples, on one thread."""
    kind = registry.find(report_of(export)["format"])
    with np.load(export / "samples" / "0.npz") as sample:
        return functools.partial(kind(export / kind.file, 1).invoke, sample["image"])
