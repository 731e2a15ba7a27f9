"""Starts `probe.py`, so that another project's runtime never shares a process with TensorFlow."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from hedgerow.errors import RunError, UserError
from hedgerow.export.targets import agreement, probe
from hedgerow.export.targets.target import Check
from hedgerow.inference.runtimes.runtime import Outputs

PYTHON_VARIABLE = "HEDGEROW_TARGETS_PYTHON"
"""Names the Python that has the targets' runtimes, if it is not this one."""

_SECONDS = 600
_PACKAGES = {
    "MediaPipe": "mediapipe",
    "OpenCV": "opencv-python-headless",
    "OpenVINO": "openvino",
    "Vela": "ethos-u-vela",
}
# MediaPipe reports its use to Google through libcurl, which gives up on a proxy of no known kind
# before it opens a socket. An export should tell nobody anything.
NO_REPORTING = {"https_proxy": "none://none", "no_proxy": "", "NO_PROXY": ""}


def python() -> str:
    chosen = os.environ.get(PYTHON_VARIABLE)
    if chosen and not (os.path.isfile(chosen) and os.access(chosen, os.X_OK)):
        raise UserError(
            f"{PYTHON_VARIABLE} is {chosen}. Set it to a `python` program, or unset it."
        )
    return chosen or sys.executable


def run(runtime: str, path: Path, task: str, pixels: np.ndarray) -> tuple[str, Outputs] | None:
    """The runtime's version and the outputs that it gives. None if it is not installed."""
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, probe.INPUT_FILE), pixels)
        command = [python(), probe.__file__, runtime, task, str(path.absolute()), scratch]
        try:
            done = subprocess.run(
                command,
                capture_output=True,
                text=True,
                errors="replace",
                env=os.environ | NO_REPORTING,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise RunError(f"{runtime} took over {_SECONDS} s. Nothing was written.") from None
        if done.returncode == probe.NOT_INSTALLED:
            return None
        if done.returncode:
            said = " ".join(done.stderr.split())[-400:] or f"status {done.returncode}"
            raise RunError(
                f"{runtime} cannot run the file, so nothing was written. It says: {said}"
            )
        with np.load(Path(scratch, probe.OUTPUT_FILE)) as stored:
            outputs = dict(stored)
    return str(outputs.pop("version")), outputs


def missing(runtime: str) -> Check:
    cure = f"`pip install {_PACKAGES[runtime]}`, here or for the Python in {PYTHON_VARIABLE}"
    return agreement.untried(runtime, f"that needs {cure}")
