"""Reads and writes videos a frame at a time, through PyAV."""

import contextlib
import dataclasses
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hedgerow.errors import RunError, UserError
from hedgerow.inference import images
from hedgerow.inference.optional import require

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".flv", ".wmv", ".ogv"),
)
# FFmpeg also knows playlists, which would have it open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,ogg"
_MISSING_SECONDS = 0.5
_TICK = Fraction(1, 90_000)


class BrokenVideoError(UserError):
    """A video that cannot be read to its end."""


@dataclasses.dataclass(frozen=True)
class Frame:
    number: int
    seconds: float
    """Since the first frame."""
    pixels: np.ndarray
    """Upright, in RGB, and as wide as a player shows them."""
    duration: float
    """The seconds that the file says it is shown for."""


class Reader:
    """Iterates over the frames of a file's main video stream. `reading` makes one."""

    def __init__(self, path: Path, container: Any) -> None:
        self._path, self._container = path, container
        self._stream = container.streams.best("video")
        if self._stream is None or self._stream.codec_context is None:
            raise UserError(f"{path} holds no video that can be decoded. Give one in H.264.")
        self.rate = Fraction(self._stream.average_rate or self._stream.guessed_rate or 25)
        self._seconds = (container.duration or 0) / _av().time_base
        if container.format.name == "avi":
            # FFmpeg shortens a cut AVI's duration to fit the file.
            self._seconds = float(self._stream.frames * self._stream.time_base)
        self.length: int | None = self._stream.frames or round(self._seconds * self.rate) or None
        """In frames, by what the file says of itself."""

    def __iter__(self) -> Iterator[Frame]:
        number, start, seconds = 0, None, -1 / float(self.rate)
        try:
            for frame in self._decoded():
                start = frame.time if start is None else start
                has_time = frame.time is not None
                seconds = frame.time - start if has_time else seconds + 1 / float(self.rate)
                duration = float(frame.duration * self._stream.time_base or 1 / self.rate)
                yield Frame(number, seconds, _upright(frame, self._shown_width(frame)), duration)
                number += 1
            if not number:
                raise EOFError("it has no frames")
        except (_av().FFmpegError, EOFError) as error:
            kept = f" The {number:,} frames before that are kept." if number else ""
            why = getattr(error, "strerror", None) or error
            raise BrokenVideoError(
                f"{self._path} breaks off at frame {number:,}: {why}.{kept} Copy the video again."
            ) from None

    def _shown_width(self, frame: Any) -> int:
        """Returns the width at which a frame's pixels are square. DV's and HDV's are not."""
        width = max(round(frame.width * (self._stream.sample_aspect_ratio or 1)), 1)
        if width * frame.height > images.MAX_PIXELS:
            raise UserError(
                f"{self._path} is shown at {width}x{frame.height}, over the limit of "
                f"{images.MAX_PIXELS:,} pixels. Mend its aspect ratio, or shrink it."
            )
        return width

    def _decoded(self) -> Iterator[Any]:
        reached = 0.0
        for packet in self._container.demux():
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                end = (time + (packet.duration or 0)) * packet.time_base
                reached = max(reached, float(end))
            if packet.stream.index == self._stream.index:
                if packet.is_corrupt:
                    yield from self._stream.decode(None)
                    raise EOFError("its data is cut or damaged")
                yield from packet.decode()
        # FFmpeg takes the end of a cut file for the end of the video.
        if reached and reached < self._seconds - max(_MISSING_SECONDS, 2 / float(self.rate)):
            raise EOFError(f"it ends after {reached:.1f} of its {self._seconds:.1f} seconds")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Reader]:
    """Opens a video file for the length of the block."""
    av = _av()
    with contextlib.ExitStack() as held:
        try:
            # As a file and not by name, in which FFmpeg would take a colon for a protocol's.
            file = held.enter_context(path.open("rb"))
            only = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
            container = av.open(file, "r", container_options=only, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise UserError(
                f"{path} does not open as a video: {error.strerror}. Give a whole file, such as an "
                "MP4."
            ) from None
        yield Reader(path, held.enter_context(container))


class Writer:
    """Writes an MP4 in H.264, at the size of its first picture. It plays once it is closed."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        self._container = _av().open(str(path.absolute()), "w", format="mp4")
        with _encoding():
            self._stream = self._container.add_stream("h264", rate.limit_denominator(1001))
        self._stream.options = {"preset": "veryfast"}
        # An MP4's length goes by the times of decoding, which reordered frames would shift.
        self._stream.codec_context.max_b_frames = 0
        self._stream.codec_context.time_base = _TICK
        self._last, self._last_duration = -1, 1

    def add(self, picture: Image.Image, seconds: float, duration: float) -> None:
        """Shows `picture` from `seconds` until the next, or if it is the last, for `duration`."""
        # H.264 keeps colour for blocks of two by two pixels, so its sides must be even.
        size = picture.width + picture.width % 2, picture.height + picture.height % 2
        if self._last < 0:
            self._stream.width, self._stream.height = size
            # The conversion from RGB uses BT.601, and players guess otherwise for large videos.
            self._stream.codec_context.colorspace = _av().video.reformatter.Colorspace.ITU601
        frame = _av().VideoFrame.from_ndarray(np.asarray(picture.crop((0, 0, *size))), "rgb24")
        self._last = max(self._last + 1, round(seconds / _TICK))
        frame.pts, frame.time_base = self._last, _TICK
        self._last_duration = max(round(duration / _TICK), 1)
        with _encoding():
            self._write(frame)

    def close(self) -> None:
        with _encoding(), self._container:
            if self._last >= 0:
                self._write(None)

    def _write(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            # Only the last one's is stored. The others last until the next frame.
            packet.duration = self._last_duration
            self._container.mux(packet)


@contextlib.contextmanager
def _encoding() -> Iterator[None]:
    try:
        yield
    except (_av().FFmpegError, _av().codec.codec.UnknownCodecError) as error:
        raise RunError(
            f"the video of the results could not be written: {error}. Make room on the disk, or "
            "install a PyAV that encodes H.264."
        ) from None


def _upright(frame: Any, width: int) -> np.ndarray:
    """Returns a frame's RGB pixels, turned or mirrored as its display matrix says."""
    pixels = frame.to_ndarray(width=width, format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    # A pixel at x, y is shown at a x + c y, b x + d y.
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _av() -> Any:
    return require("av", "a video", "av")
