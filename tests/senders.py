"""Real H.264 streams on loopback: an RTSP camera, and MPEG-TS over UDP. Each frame carries its number."""

import base64
import itertools
import re
import socket
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np

from tests.footage import moving_frames

FPS, SIZE, LAP = 15, (192, 128), 256
BITS, BAR_HEIGHT = 12, 8
USER, PASSWORD = "driver", "s3cr3t"
SDP = "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
X264 = {"preset": "ultrafast", "tune": "zerolatency", "g": "10", "crf": "18"}
PATIENCE_S = 60  # only a failing test waits this long
NTP_EPOCH_S = 2_208_988_800


def number_of(image):
    bars = image[: BAR_HEIGHT // 2].reshape(BAR_HEIGHT // 2, BITS, -1).mean((0, 2)) > 128
    return int(bars @ (1 << np.arange(BITS)))


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition):
    """Return the first true value of `condition()`."""
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


class Sender:
    """Sends from `start` to `stop`, any number of times. With `limit`, it pauses before that frame."""

    def __init__(self):
        self.limit = None
        self.sent_s = {}
        self._stop = threading.Event()
        self._thread = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self, size=SIZE):
        self.size = size
        self._stop.clear()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _frames(self):
        images, started_s = moving_frames(LAP, self.size, px_per_frame=2), time.monotonic()
        self.started_s = started_s
        for number in itertools.count():
            if self._stop.wait(None if number == self.limit else max(0, started_s + number / FPS - time.monotonic())):
                return
            image = images[number % LAP].copy()
            image[:BAR_HEIGHT] = np.repeat(255 * (number >> np.arange(BITS) & 1), self.size[0] // BITS)[:, None]
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = number, Fraction(1, FPS)
            self.sent_s[number] = time.monotonic()
            yield frame


class UdpSender(Sender):
    def __init__(self):
        super().__init__()
        self.url = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}?localaddr=127.0.0.1"

    def _run(self):
        options = {"flush_packets": "1", "max_delay": "0"}
        with av.open(f"{self.url}&pkt_size=1316", "w", format="mpegts", container_options=options) as container:
            stream = container.add_stream("libx264", FPS, options=X264)
            stream.codec_context.width, stream.codec_context.height = self.size
            for frame in self._frames():
                container.mux(stream.encode(frame))


class RtspCamera(Sender):
    """Asks for a password, and serves one client at a time with RTP inside the RTSP connection.

    With `reported_delay_s`, its RTCP reports say that each frame was captured so long before it was due to be sent.
    """

    def __init__(self, reported_delay_s=None):
        super().__init__()
        self.reported_delay_s = reported_delay_s
        self.port = free_port()
        self.url = f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{self.port}/front"

    def _run(self):
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            listener.settimeout(0.05)
            while not self._stop.is_set():
                with suppress(OSError), listener.accept()[0] as client:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    if self._agree(client):
                        self._play(client)

    def _agree(self, client):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        while request := client.recv(4096).decode():
            status, headers, body = "200 OK", "Session: 1\r\n", ""
            if login not in request:
                status, headers = "401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"\r\n'
            elif request.startswith("DESCRIBE"):
                headers, body = f"Content-Length: {len(SDP)}\r\n", SDP
            elif request.startswith("SETUP"):
                headers += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
            sequence = re.search(r"CSeq: \d+", request)[0]
            client.sendall(f"RTSP/1.0 {status}\r\n{sequence}\r\n{headers}\r\n{body}".encode())
            if request.startswith("PLAY") and login in request:
                return True
        return False

    def _report(self, client, number):
        unix_s = self.started_s + number / FPS - self.reported_delay_s + time.time() - time.monotonic()
        ntp = round((unix_s + NTP_EPOCH_S) * 2**32)
        report = struct.pack("!BBHIQIII", 0x80, 200, 6, 1, ntp, 1 + number * 90000 // FPS, 0, 0)
        client.sendall(struct.pack("!cBH", b"$", 1, len(report)) + report)

    def _play(self, client):
        encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height = self.size
        encoder.pix_fmt, encoder.time_base, encoder.options = "yuv420p", Fraction(1, FPS), X264
        sequence = itertools.count()
        for frame in self._frames():
            if self.reported_delay_s is not None and frame.pts % FPS == 1:
                self._report(client, frame.pts)
            for packet in encoder.encode(frame):
                units = re.split(b"\0?\0\0\1", bytes(packet))[1:]
                for index, unit in enumerate(units, 1):
                    marked_type = 96 | (index == len(units)) << 7
                    rtp = (
                        struct.pack("!BBHII", 0x80, marked_type, next(sequence), 1 + frame.pts * 90000 // FPS, 1) + unit
                    )
                    client.sendall(struct.pack("!cBH", b"$", 0, len(rtp)) + rtp)
