"""Runs a script beside a folder of static files, in headless Chromium."""

import contextlib
import functools
import http.server
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hedgerow.errors import RunError

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_SECONDS = 300
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    # The browser speaks to this process and to nobody else.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_PAGE = b"""<!doctype html><link rel="icon" href="data:,"><body><script type="module">
import("./script.js")
  .then(async (module) => ({ result: await module.default() }))
  .catch((error) => ({ error: String(error) }))
  .then((answer) => fetch("/", { method: "POST", body: JSON.stringify(answer) }));
</script>"""


def find() -> str | None:
    """Returns the path of Chromium or Chrome, if one is on the PATH."""
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


def run(folder: Path, script: str, files: Mapping[str, bytes], flags: Sequence[str] = ()) -> Any:
    """Serves `folder` and `files`, and returns what the default export of `script` returns."""
    with tempfile.TemporaryDirectory() as site:
        shutil.copytree(folder, site, dirs_exist_ok=True)
        for name, content in {"script.html": _PAGE, "script.js": script.encode(), **files}.items():
            Path(site, name).write_bytes(content)
        with _Server(("127.0.0.1", 0), functools.partial(_Handler, directory=site)) as server:
            address = f"http://127.0.0.1:{server.server_port}/script.html"
            with _opened(address, flags) as chromium:
                answer = json.loads(server.serve_until_answered(chromium))
    if "error" in answer:
        raise RunError(f"Chromium cannot run the model. It says: {answer['error']:.400}")
    return answer["result"]


class BrowserError(RunError):
    """Chromium itself did not work, which says nothing of the model."""


@contextlib.contextmanager
def _opened(address: str, flags: Sequence[str]) -> Iterator[subprocess.Popen]:
    # Chromium does not start as root with its sandbox on.
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [str(find()), *_FLAGS, *as_root, *flags, f"--user-data-dir={profile}", address]
        quiet = subprocess.DEVNULL
        # Its own temporary files go in the profile, since it gets no time to remove them.
        keys: dict[str, Any] = {"env": os.environ | {"TMPDIR": profile}, "start_new_session": True}
        with subprocess.Popen(command, stdout=quiet, stderr=quiet, **keys) as chromium:
            try:
                yield chromium
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(chromium.pid, signal.SIGKILL)


class _Server(http.server.ThreadingHTTPServer):
    timeout = 0.2
    answer = b""

    def serve_until_answered(self, chromium: subprocess.Popen) -> bytes:
        """Serves files until the page posts its answer, and returns that."""
        deadline = time.monotonic() + _SECONDS
        while not self.answer:
            if chromium.poll() is not None:
                raise BrowserError(f"Chromium exited with status {chromium.returncode}")
            if time.monotonic() > deadline:
                raise BrowserError(f"Chromium gave no answer in {_SECONDS} s")
            self.handle_request()
        return self.answer


class _Handler(http.server.SimpleHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        self.server.answer = self.rfile.read(int(self.headers["Content-Length"]))

    def log_message(self, *_: Any) -> None:
        pass
