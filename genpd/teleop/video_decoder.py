"""Decoding one camera at the operator's end. A frame that refers to one that was not decoded is never shown."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from genpd.link.codecs import Codec, Decode
from genpd.link.messages import MAX_FRAME_BYTES, FrameHeader, FrameReader
from genpd.teleop.ends import Worker

MAX_BACKLOG_S = 2.0  # of frames that wait for the decoder; past this it is quicker to start from a keyframe
MAX_BACKLOG_BYTES = 2 * MAX_FRAME_BYTES
SHOWN_OF_BACKLOG = 2


@dataclass
class IncomingStream:
    """One of the vehicle's streams. A broken one has no `reader`, and the next report asks for another."""

    reader: FrameReader | None = field(default_factory=FrameReader)
    decode: Decode | None = None
    offset: int = 0
    arrived_s: float = 0.0


class VideoDecoder:
    """Decodes every frame, since each needs the last, but makes pictures only of the newest. It is called under a lock.

    Args:
        codec: The link's.
        worker: Where it decodes.
        on_picture: Takes each picture.
        on_error: Told why a frame could not be decoded or shown.
    """

    def __init__(
        self,
        codec: Codec,
        worker: Worker,
        on_picture: Callable[[FrameHeader, np.ndarray], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.worker = worker
        self._codec, self._on_picture, self._on_error = codec, on_picture, on_error
        self._stream: IncomingStream | None = None
        self._backlog: list[tuple[FrameHeader, bytes]] = []

    def push(self, stream: IncomingStream, header: FrameHeader, payload: bytes) -> bool:
        """Take a stream's next frame. Returns False, and breaks the stream, if it cannot be used."""
        if header.number == 0:
            self._stream, self._backlog = stream, []
        is_behind = len(self._backlog) > SHOWN_OF_BACKLOG + MAX_BACKLOG_S * header.fps
        if stream is not self._stream or is_behind or sum(len(one) for _, one in self._backlog) > MAX_BACKLOG_BYTES:
            self._break(stream)
        if stream.reader:
            self._backlog.append((header, payload))
            self._start()
        return bool(stream.reader)

    def _start(self) -> None:
        if self._backlog and self._stream and not self.worker.is_busy:
            job, self._backlog = partial(self._decode, self._stream, self._backlog), []
            self.worker.start(job, partial(self._fail, self._stream))

    def _decode(self, stream: IncomingStream, frames: Sequence[tuple[FrameHeader, bytes]]) -> Callable[[], None]:
        """The decoder's job, which runs without the lock."""
        decode = stream.decode = stream.decode or self._codec.decoder(frames[0][0].size)
        newest = deque(((header, decode(payload)) for header, payload in frames), SHOWN_OF_BACKLOG)
        pictures = [(header, make_picture()) for header, make_picture in newest]

        def finish() -> None:
            for header, picture in pictures:
                self._on_picture(header, picture)
            self._start()

        return finish

    def _fail(self, stream: IncomingStream, error: Exception) -> None:
        self._break(stream)
        self._on_error(error)
        self._start()

    def _break(self, stream: IncomingStream) -> None:
        stream.reader = None
        if stream is self._stream:
            self._backlog = []
