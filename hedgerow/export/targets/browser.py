"""Runs a script beside a folder of static files, in headless Chromium."""

import contextlib
import functools
import http.server
import json
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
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
    extras = {"script.html": _PAGE, "script.js": script.encode(), **files}
    answers: queue.Queue[bytes] = queue.Queue()
    handler = functools.partial(_Handler, extras, answers, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with _opened(f"http://127.0.0.1:{server.server_port}/script.html", flags) as chromium:
                answer = json.loads(_awaited(answers, chromium))
        finally:
            server.shutdown()
    if "error" in answer:
        raise RunError(f"Chromium cannot run the model. It says: {answer['error']:.400}")
    return answer["result"]


class BrowserError(RunError):
    """Chromium itself did not work, which says nothing of the model."""


def _awaited(answers: "queue.Queue[bytes]", chromium: subprocess.Popen) -> bytes:
    deadline = time.monotonic() + _SECONDS
    while chromium.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(queue.Empty):
            return answers.get(timeout=0.2)
    if chromium.returncode is None:
        raise BrowserError(f"Chromium gave no answer in {_SECONDS} s")
    raise BrowserError(f"Chromium exited with status {chromium.returncode}")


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


class _Handler(http.server.SimpleHTTPRequestHandler):
    def __init__(
        self, extras: Mapping[str, bytes], answers: "queue.Queue[bytes]", *args: Any, **keys: Any
    ) -> None:
        self._extras, self._answers = extras, answers
        super().__init__(*args, **keys)

    def do_GET(self) -> None:
        if self.path[1:] in self._extras:
            self._send(self._extras[self.path[1:]])
        else:
            super().do_GET()

    def do_POST(self) -> None:
        answer = self.rfile.read(int(self.headers["Content-Length"]))
        self._send(b"")
        self._answers.put(answer)

    def log_message(self, *_: Any) -> None:
        pass

    def _send(self, content: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", self.guess_type(self.path))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
