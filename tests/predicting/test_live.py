"""Streams from a server on this machine, and a camera that is a stand-in."""

import http.client
import http.server
import io
import itertools
import socketserver
import struct
import sys
import threading
import types
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import hedgerow
from hedgerow.inference import streams
from hedgerow.inference.video import Frame

av = pytest.importorskip("av")

FRAMES, SIZE, BOX = 60, (64, 48), (8, 4, 40, 24)
SECRET = "hunter2"


def _transport_stream(pixels):
    with av.open(content := io.BytesIO(), "w", format="mpegts") as container:
        stream = container.add_stream("h264", 25, options={"g": "10"})
        stream.width, stream.height = SIZE
        for _ in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))
    return content.getvalue()


@pytest.fixture
def server(paint, monkeypatch):
    """Gives the URL of a page, with a password wherever cameras take one."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pixels, is_over = paint(SIZE, (1, BOX)), threading.Event()
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
    part = head + jpeg.getvalue() + b"\r\n"
    whole = _transport_stream(pixels)
    half = whole[: len(whole) // 2]
    pages = {
        "whole": (whole, {"Content-Length": len(whole)}),
        "live": (b"%x\r\n%b\r\n0\r\n\r\n" % (len(whole), whole), {"Transfer-Encoding": "chunked"}),
        "dropped": (whole, {}),
        "cut": (half, {"Content-Length": len(whole)}),
        "silent": (b"", {}),
        "mjpeg": (
            part * FRAMES,
            {"Content-Type": "multipart/x-mixed-replace; boundary=frame"},
        ),
        "playlist": (b"ffconcat version 1.0\nfile whole\n", {}),
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if (page := self.path.split("/")[1]) not in pages:
                return self.send_error(404)
            self.send_response(200)
            for header in pages[page][1].items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(pages[page][0])
            return page == "silent" and is_over.wait()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        host = f"127.0.0.1:{running.server_port}"
        yield lambda page: f"http://admin:{SECRET}@{host}/{page}/pwd={SECRET}?key={SECRET}"
        is_over.set()
        running.shutdown()


@pytest.fixture
def network_camera(paint):
    """Gives the URL of a camera that sends H.264 over RTSP's own connection, and then hangs up."""
    content = io.BytesIO(_transport_stream(paint(SIZE, (1, BOX))))
    with av.open(content) as container:
        frames = [(each.pts, bytes(each)) for each in container.demux() if each.size]
    session = b"v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
    answers = {
        b"DESCRIBE": b"Content-Length: %d\r\n\r\n%b" % (len(session), session),
        b"SETUP": b"Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method = None
            while method != b"PLAY":
                method = self.rfile.readline().split()[0]
                turn = int(http.client.parse_headers(self.rfile)["CSeq"])
                answer = answers.get(method, b"\r\n")
                self.wfile.write(b"RTSP/1.0 200 OK\r\nCSeq: %d\r\n%b" % (turn, answer))
            units = [(t, unit) for t, frame in frames for unit in frame.split(b"\0\0\1")[1:]]
            for number, (time, unit) in enumerate(units):
                packet = struct.pack(">BBHII", 0x80, 96, number, time, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.handle_request, daemon=True).start()
        yield f"rtsp://admin:{SECRET}@127.0.0.1:{running.server_address[1]}/live"


def _keeps_the_secret(done, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    texts = [done.out, done.err, *map(str, files), *(f.read_text("latin-1") for f in files)]
    return not any(SECRET in text for text in texts)


@pytest.mark.parametrize("page", ["whole", "live"])
def test_a_stream_is_tracked_to_its_end(page, server, exact, predict, tmp_path):
    done = predict(exact(), server(page), "--track")
    assert (done.status, [line["frame"] for line in done.lines]) == (0, [*range(FRAMES)])
    assert "Counted 1 distinct object(s): green 1." in done.out
    assert (f"closed the stream after {FRAMES} frames" in done.err) == (page != "whole")
    assert (tmp_path / "out/overlays/stream.mp4").exists()
    assert _keeps_the_secret(done, tmp_path / "out")


def test_a_network_camera_is_read_over_rtsp(network_camera, exact, predict, tmp_path):
    done = predict(exact(), network_camera, "--track")
    assert (done.status, len(done.lines)) == (0, FRAMES)
    assert "green 1." in done.out
    assert _keeps_the_secret(done, tmp_path / "out")


@pytest.mark.parametrize("page", ["cut", "dropped", "mjpeg"])
def test_a_stream_that_drops_keeps_what_was_found(page, server, exact, predict, tmp_path):
    done = predict(exact(), server(page), "--track")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert 10 < len(done.lines) < FRAMES if page == "cut" else len(done.lines) == FRAMES
    assert f"breaks off at frame {len(done.lines)}" in done.err
    assert "green 1" in done.err
    assert (tmp_path / "out/overlays/stream.mp4").exists()
    assert _keeps_the_secret(done, tmp_path / "out")


@pytest.mark.parametrize("page", ["absent", "silent", "playlist"])
def test_a_missing_stream_gets_one_message(page, server, exact, predict, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_TIMEOUT_SECONDS", 0.3)
    done = predict(exact(), server(page))
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert "does not open as a video stream" in done.err
    assert SECRET not in done.err
    assert not (tmp_path / "out").exists()


def test_a_stream_in_python(server, exact, caplog):
    model = hedgerow.load(exact())
    results = list(itertools.islice(model.predict(server("whole")), 3))
    assert [(each.frame, each.labels) for each in results] == [(n, ["green"]) for n in range(3)]
    assert next(model.predict(Path(server("whole")))).file == results[0].file
    (in_a_list,) = model.predict([server("whole")])
    with pytest.raises(hedgerow.UserError, match="is no stream") as misspelt:
        model.predict(server("whole").replace("http", "htp"))
    assert SECRET not in f"{results[0].file} {in_a_list.error} {misspelt.value} {caplog.text}"


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://me:a@b@127.0.0.1:554/live", "rtsp://127.0.0.1:554"),
        ("RTSP://me:a/b@127.0.0.1/live", "RTSP://..."),
        ("rtmp://127.0.0.1/app/key", "rtmp://127.0.0.1"),
        ("srt://127.0.0.1:9?passphrase=a", "srt://127.0.0.1:9"),
        ("me:a/b@127.0.0.1/live", "an address with a password"),
        ("rtsp//me:a@127.0.0.1", "an address with a password"),
        ("gs://bucket/a@2x.jpg", "gs://bucket/a@2x.jpg"),
        (r"C:\photos\a@2x.jpg", r"C:\photos\a@2x.jpg"),
    ],
)
def test_only_a_streams_host_is_shown(address, shown):
    assert streams.without_secrets(address) == shown


def test_a_url_without_its_scheme_keeps_its_password(exact, predict, paint, tmp_path, monkeypatch):
    export = exact()
    done = predict(export, f"admin:{SECRET}@127.0.0.1/live")
    assert (done.status, "Begin its URL with" in done.err, SECRET in done.err) == (2, True, False)
    monkeypatch.chdir(tmp_path)
    Image.fromarray(paint(SIZE, (1, BOX))).save("12:30@2x.png")
    assert predict(export, "12:30@2x.png").status == 0


@pytest.fixture
def camera(paint, monkeypatch):
    """Plugs in camera 0, whose picture ends after five frames with the given function's outcome."""

    def plug(end):
        pictures = [(True, paint(SIZE, (2, BOX))[..., ::-1].copy())] * 5
        monkeypatch.setattr(
            cv2,
            "VideoCapture",
            lambda number: types.SimpleNamespace(
                isOpened=lambda: number == 0,
                get=lambda _: 0,
                read=lambda: pictures.pop() if pictures else end(),
                release=pictures.clear,
            ),
        )
        return pictures

    return plug


def _interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("end", "status"), [(_interrupt, 0), (lambda: (False, None), 2)])
def test_a_cameras_frames_are_kept_however_it_ends(end, status, camera, exact, predict, tmp_path):
    export = exact()
    for _ in range(2):  # The second time, they replace earlier ones.
        camera(end)
        done = predict(export, 0)
        assert (done.status, done.err.count("\n")) == (status, bool(status))
    assert [line["detections"][0]["label"] for line in done.lines] == ["red"] * 5
    with av.open(str(tmp_path / "out/overlays/camera0.mp4")) as container:
        assert container.streams.video[0].frames == 5


def test_a_camera_is_let_go_and_a_missing_one_is_named(camera, exact, monkeypatch):
    model, pictures = hedgerow.load(exact()), camera(_interrupt)
    for _ in model.predict(0):
        break
    assert not pictures
    pictures = camera(_interrupt)
    monkeypatch.setitem(sys.modules, "trackforge", None)
    # A notebook holds on to the last error, as this does.
    with pytest.raises(hedgerow.UserError) as raised:
        model.predict(0, track=True)
    assert "trackforge" in str(raised.value)
    assert not pictures
    with pytest.raises(hedgerow.UserError, match="camera 1 does not open"):
        model.predict(1)
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(hedgerow.UserError, match="pip install"):
        model.predict(0)


@pytest.mark.parametrize(("seconds", "share"), [(0.03, 1), (0.16, 0.25)])
def test_frames_are_skipped_only_if_they_cannot_be_handled_in_time(seconds, share, monkeypatch):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(streams, "time", clock)
    handled = 0
    for _ in streams.keeping_up(Frame(n, n / 25, np.zeros(0), 0.04) for n in range(2000)):
        clock.now, handled = clock.now + seconds, handled + 1
    assert handled / 2000 == pytest.approx(share, abs=0.01)
