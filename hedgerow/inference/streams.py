"""Reads live video, from a camera or from a network stream."""

import contextlib
import itertools
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from hedgerow.errors import UserError
from hedgerow.inference import video
from hedgerow.inference.optional import require
from hedgerow.inference.video import BrokenVideoError, Frame

logger = logging.getLogger(__name__)

_SCHEMES = "rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "rtp", "udp", "tcp"
# A URL that has been through `pathlib.Path` has one slash left.
_ADDRESS = re.compile(r"\s*([a-z][a-z\d+.-]+)://?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_WITHOUT_SCHEME = re.compile(r"\s*(?:\w*//)?[^/\\:]+:[^/\\].*@", re.DOTALL)
_OPTIONS = {
    "format_whitelist": f"{video.CONTAINERS},rtsp,rtp,hls,mpjpeg,mjpeg,h264,hevc,live_flv",
    # Without `file`, so that no playlist on a server can name a file of this machine.
    "protocol_whitelist": ",".join([*_SCHEMES, "tls", "crypto", "httpproxy"]),
    # UDP loses packets while the model works.
    "rtsp_flags": "prefer_tcp",
}
_TIMEOUT_SECONDS = 10
_MOST_SECONDS_BEHIND = 2


def is_address(text: str) -> bool:
    """Whether `text` is a stream's URL. One with a password counts, whatever its scheme."""
    if found := _ADDRESS.fullmatch(text):
        return bool(found[1].lower() in _SCHEMES or re.match(r"[^/]*:.*@", found[2]))
    return bool(_WITHOUT_SCHEME.match(text)) and not os.path.exists(text)


def without_secrets(text: str) -> str:
    """Cuts a stream's URL down to its scheme, host and port. Other text stays as it is.

    Cameras take passwords before the host, in the path and in the query.
    """
    if not is_address(text):
        return text
    if not (found := _ADDRESS.fullmatch(text)):
        return "an address with a password"
    scheme, authority, rest = found.groups()
    # With a slash in the password, what seems to be the host is a part of the password.
    return f"{scheme}://{'...' if '@' in rest else authority.rpartition('@')[2]}"


class Stream(video.Reader):
    """The frames at a URL. It is live unless it has a length or a size, as a served file does."""

    cure = "Check the network and the camera"

    def __init__(self, name: str, container: Any) -> None:
        super().__init__(name, container)
        self.stem, self.is_live = "stream", self.length is None and (container.size or 0) <= 0

    def __iter__(self) -> Iterator[Frame]:
        if not self.is_live:
            yield from super().__iter__()
            return
        count = 0
        for frame in keeping_up(super().__iter__()):
            yield frame
            count = frame.number + 1
        logger.warning("%s closed the stream after %d frames.", self.name, count)

    def _time(self, frame: Any) -> float | None:
        # Motion JPEG has no times, so FFmpeg makes them up.
        return time.monotonic() if "jpeg" in self._container.format.name else frame.time

    def _frames_in(self, packet: Any) -> Iterable[Any]:
        if not self.is_live:
            return super()._frames_in(packet)
        try:
            return packet.decode()
        except video.av().InvalidDataError:
            return ()  # A lost packet spoils the picture only until the next key frame.


@contextlib.contextmanager
def stream(address: str) -> Iterator[Stream]:
    """Opens a URL for the length of the block."""
    av, name = video.av(), without_secrets(address)
    scheme, _, rest = address.strip().partition(":")
    if scheme.lower() not in _SCHEMES:
        raise UserError(f"{name} is no stream. Begin its URL with one of {', '.join(_SCHEMES)}.")
    try:
        container = av.open(
            f"{scheme.lower()}://{rest.lstrip('/')}",
            container_options=_OPTIONS,
            metadata_errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except av.FFmpegError as error:
        # The error's own text has the whole URL.
        raise UserError(
            f"{name} does not open as a video stream: {video.reason(error)}. Check the URL and its "
            "password. If it is an image's, download that first."
        ) from None
    with container:
        yield Stream(name, container)


class Camera:
    """The frames of one of this machine's cameras. Its driver drops those that are not read."""

    length, is_live = None, True

    def __init__(self, number: int, capture: Any, rate: float) -> None:
        self.name, self.stem, self._capture = f"camera {number}", f"camera{number}", capture
        self.rate = video.frame_rate(rate)

    def __iter__(self) -> Iterator[Frame]:
        start = None
        for number in itertools.count():
            has_frame, pixels = self._capture.read()
            if not has_frame:
                why = "it gives no picture"
                raise BrokenVideoError.at(self.name, number, why, "Check its cable")
            now = time.monotonic()
            start = start or now
            yield Frame(number, now - start, pixels[..., ::-1], float(1 / self.rate))


@contextlib.contextmanager
def camera(number: int) -> Iterator[Camera]:
    """Opens a camera for the length of the block. OpenCV numbers them from 0 on every system."""
    cv2 = require("cv2", "a camera", "opencv-python-headless")
    log = cv2.utils.logging
    # Each of its backends would print its own complaint.
    level = log.getLogLevel()
    log.setLogLevel(log.LOG_LEVEL_SILENT)
    # From 100, OpenCV takes the number for a backend's.
    capture = cv2.VideoCapture(number) if 0 <= number < 100 else cv2.VideoCapture()
    try:
        if not capture.isOpened():
            raise UserError(
                f"camera {number} does not open. Check that it is plugged in, that no other "
                "program has it, and that you may use it. The first camera is 0."
            )
        yield Camera(number, capture, capture.get(cv2.CAP_PROP_FPS))
    finally:
        capture.release()
        log.setLogLevel(level)


def keeping_up(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Skips frames while their reader is too far behind, since a live source does not wait."""
    behind, has_warned, asked = 0.0, False, time.monotonic()
    for frame in frames:
        came = time.monotonic()
        behind = max(0, behind - max(frame.duration, came - asked))
        if behind <= _MOST_SECONDS_BEHIND:
            yield frame
        elif not has_warned:
            logger.warning("Frames come faster than they are handled, so some are skipped.")
            has_warned = True
        asked = time.monotonic()
        behind += asked - came
