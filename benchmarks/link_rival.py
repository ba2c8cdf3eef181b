"""aiortc's stock video track, as the two ends of a `Session`. It asks no STUN server, and stays on 127.0.0.1."""

import asyncio
import math
import re
import threading
from collections.abc import Coroutine
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import aioice.ice
import av
import cv2
import numpy as np
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCRtpSender, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError

from benchmarks.link_session import FPS
from genpd.core.frame import to_i420

RTP_HZ = 90_000
aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: ["127.0.0.1"]


class _Peer:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self) -> None:
        self._await(self._connection.close())

    def _open(self) -> RTCPeerConnection:
        self._connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        return self._connection

    def _await(self, coroutine: Coroutine) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class _Track(MediaStreamTrack):
    """Gives the newest frame, as a camera does."""

    kind = "video"

    def __init__(self) -> None:
        super().__init__()
        self.newest, self.is_new = None, asyncio.Event()

    async def recv(self) -> av.VideoFrame:
        await self.is_new.wait()
        self.is_new.clear()
        return self.newest


class RivalCamera(_Peer):
    """The sender. It holds frame 0 back for as long as connecting takes: the receiver counts time from its first."""

    def __init__(self, address: tuple[str, int], offer: str, folder: Path, variant: str) -> None:
        super().__init__()
        self._track = _Track()
        self.answer = self._await(self._answer(re.sub(r"127\.0\.0\.1 \d+ typ", f"127.0.0.1 {address[1]} typ", offer)))

    def push(self, frame: np.ndarray, index: int, captured_s: float) -> None:
        """Send frame number `index`."""
        if self._track.newest is None or self._track.newest.pts or not self._track.is_new.is_set():
            coded = av.VideoFrame.from_numpy_buffer(to_i420(frame), format="yuv420p")  # colours as exact as genpd's
            coded.pts, coded.time_base = index * RTP_HZ // FPS, Fraction(1, RTP_HZ)
            self._track.newest = coded
            self._loop.call_soon_threadsafe(self._track.is_new.set)

    async def _answer(self, offer: str) -> str:
        connection = self._open()
        await connection.setRemoteDescription(RTCSessionDescription(offer, "offer"))
        connection.addTrack(self._track)
        await connection.setLocalDescription(await connection.createAnswer())
        # The receiver then knows no way here but the relay.
        return re.sub(r"a=(candidate|end-of-candidates).*\n", "", connection.localDescription.sdp)


class RivalScreen(_Peer):
    """The receiver, with the codec `variant`. It shows each frame as soon as aiortc hands it over."""

    def __init__(self, folder: Path, variant: str) -> None:
        super().__init__()
        self._newest = None, None, -math.inf
        self.offer = self._await(self._offer(variant))
        self.address = "127.0.0.1", int(re.search(r"127\.0\.0\.1 (\d+) typ", self.offer)[1])

    def accept(self, answer: str, first_s: float) -> None:
        """Take the camera's answer, and the time of its frame number 0."""
        self._await(self._connection.setRemoteDescription(RTCSessionDescription(answer, "answer")))
        self._receiving = asyncio.run_coroutine_threadsafe(self._receive(first_s), self._loop)

    def show(self, t_s: float) -> tuple[np.ndarray | None, np.ndarray | None, float]:
        """Return the newest frame, as picture and as real frame, and when it was captured."""
        return self._newest

    async def _offer(self, codec: str) -> str:
        connection = self._open()
        wanted = (f"video/{codec}", "video/rtx")
        codecs = [one for one in RTCRtpSender.getCapabilities("video").codecs if one.mimeType in wanted]
        connection.addTransceiver("video", "recvonly").setCodecPreferences(codecs)
        await connection.setLocalDescription(await connection.createOffer())
        return connection.localDescription.sdp

    async def _receive(self, first_s: float) -> None:
        track = self._connection.getReceivers()[0].track
        with suppress(MediaStreamError):
            while frame := await track.recv():
                image = cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420)
                self._newest = image, image, first_s + frame.pts / RTP_HZ
