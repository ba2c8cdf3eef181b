"""What a video's packets say of its frames, without decoding any."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import av
import numpy as np

from genpd.sources.clocks import COARSE_SHARE, RESTART_GAP_S

TRUNCATION_SLACK_S = 0.5


@dataclass
class Packets:
    """A stream's packets in the order of decoding.

    Attributes:
        stamps: When each is shown, in the stream's time base; None if the frames must be counted instead.
        is_key: Whether decoding can start at it.
        is_shown: False for those that an edit list hides.
        sizes_bytes: Each one's size.
        has_restarts: Whether the clock restarted, so that later stamps were moved to follow the earlier.
        is_cut: Whether the file ends before its header or its last packet says.
    """

    stamps: np.ndarray | None
    is_key: np.ndarray
    is_shown: np.ndarray
    sizes_bytes: np.ndarray
    has_restarts: bool
    is_cut: bool


def demuxed(container: av.container.InputContainer, *streams: av.VideoStream) -> Iterator[av.Packet]:
    """Yield the packets that hold data, passing over stretches of a transport stream that were never written."""
    while True:
        with suppress(BlockingIOError):
            yield from (packet for packet in container.demux(*streams) if packet.size)
            return


def read_packets(container: av.container.InputContainer, stream: av.VideoStream) -> Packets:
    """Demultiplex a whole file."""
    rows, last, is_cut, wanted = [], {}, True, stream.index
    with suppress(av.InvalidDataError, av.EOFError):
        for packet in demuxed(container):
            last[index := packet.stream_index] = packet
            if index == wanted:
                rows.append((packet.pts, packet.dts, packet.is_keyframe, packet.is_discard, packet.size))
        is_cut = False
    is_torn = stream.index in last and last[stream.index].is_corrupt
    shown, decoded, is_key, is_hidden, sizes_bytes = np.array(rows, object).reshape(-1, 5)[: len(rows) - is_torn].T
    stamps = decoded if container.format.name == "avi" else shown
    stamps, has_restarts = (None, False) if None in stamps else _rising(stamps.astype(np.int64), decoded, stream)
    ends_s = [float(((one.pts or 0) + (one.duration or 0)) * one.time_base) for one in last.values()]
    if stamps is not None and len(stamps):
        ends_s.append(float(stamps.max() * (stream.time_base or 1)))
        # A program stream stamps only some frames, and repeats show that FFmpeg has guessed the others wrongly.
        if np.mean(np.diff(np.sort(stamps), append=np.inf) == 0) > COARSE_SHARE * (container.format.name != "mpeg"):
            stamps = None
    # A transport stream's length is only FFmpeg's estimate.
    states_length = not av.format.Flags.ts_discont & av.format.Flags(container.format.flags)
    is_short = (
        states_length and 0 < max(ends_s, default=0) < (container.duration or 0) / av.time_base - TRUNCATION_SLACK_S
    )
    is_cut = is_cut or is_torn or is_short or (states_length and len(rows) < len(stream.index_entries))
    return Packets(stamps, is_key.astype(bool), ~is_hidden.astype(bool), sizes_bytes.astype(int), has_restarts, is_cut)


def _rising(stamps: np.ndarray, decoded: np.ndarray, stream: av.VideoStream) -> tuple[np.ndarray, bool]:
    known = np.flatnonzero(decoded != None)  # noqa: E711
    steps = np.diff(decoded[known].astype(np.int64))
    restarts = known[1:][steps < -np.median(np.abs(steps))] if len(steps) else []
    for earlier, later in pairwise(np.split(stamps, restarts)):
        later += earlier.max() + round(RESTART_GAP_S / (stream.time_base or 1)) - later.min()
    return stamps, len(restarts) > 0
