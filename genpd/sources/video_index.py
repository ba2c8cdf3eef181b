"""What a video's packets say of its frames, without decoding any."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import av
import numpy as np

from genpd.sources.clocks import COARSE_SHARE, RESTART_GAP_S
from genpd.sources.drive import usual_step

TRUNCATION_SLACK_S = 0.5
FLAW_REACH = 3  # packets by which FFmpeg may mark a flaw early
MAX_REORDER = 16  # frames by which showing and decoding may differ


@dataclass
class Packets:
    """A stream's packets in the order of decoding.

    Attributes:
        stamps: When each is shown, in the stream's time base; None if the frames must be counted instead.
        is_key: Whether decoding can start at it.
        is_shown: False for those that an edit list hides, or that refer to a lost one.
        sizes_bytes: Each one's size.
        has_restarts: Whether the clock restarted, so that later stamps were moved to follow the earlier.
        is_cut: Whether the file ends before its header or its last packet says.
        losses: In how many places packets are known to be missing.
    """

    stamps: np.ndarray | None
    is_key: np.ndarray
    is_shown: np.ndarray
    sizes_bytes: np.ndarray
    has_restarts: bool = False
    is_cut: bool = False
    losses: int = 0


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
                rows.append(
                    (packet.pts, packet.dts, packet.size, packet.is_keyframe, packet.is_discard, packet.is_corrupt)
                )
        is_cut = False
    is_torn = bool(rows and rows[-1][-1])
    shown, decoded, sizes_bytes, *flags = np.array(rows[: len(rows) - is_torn], object).reshape(-1, 6).T
    is_key, is_hidden, is_flawed = np.array(flags, bool)
    packets = Packets(None, is_key, ~is_hidden, sizes_bytes.astype(int), is_cut=is_cut or is_torn)
    stamps = decoded if container.format.name == "avi" else shown
    if len(stamps) and None not in stamps:
        packets.stamps, packets.has_restarts = _rising(stamps.astype(np.int64), decoded, stream)
        if is_flawed.any() and None not in decoded:
            _hide_after_losses(packets, packets.stamps, decoded.astype(np.int64), is_flawed)
    packets.is_cut |= _is_short(container, stream, packets, last.values())
    # A program stream stamps only some frames, and any repeat shows that FFmpeg has guessed the others wrongly.
    if packets.stamps is not None:
        repeats = np.mean(np.diff(np.sort(packets.stamps), append=np.inf) == 0)
        packets.stamps = None if repeats > COARSE_SHARE * (container.format.name != "mpeg") else packets.stamps
    return packets


def _is_short(
    container: av.container.InputContainer, stream: av.VideoStream, packets: Packets, last: Iterable[av.Packet]
) -> bool:
    """Whether a file promises more than it has. A transport stream promises nothing: its length is an estimate."""
    if av.format.Flags.ts_discont & av.format.Flags(container.format.flags):
        return False
    ends_s = [float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base) for packet in last]
    if packets.stamps is not None:
        ends_s.append(float(int(packets.stamps.max()) * (stream.time_base or 1)))
    promised_s = (container.duration or 0) / av.time_base
    return (
        len(packets.is_key) < len(stream.index_entries) or 0 < max(ends_s, default=0) < promised_s - TRUNCATION_SLACK_S
    )


def _hide_after_losses(packets: Packets, stamps: np.ndarray, decoded: np.ndarray, is_flawed: np.ndarray) -> None:
    """Leave out what refers to lost frames, which a decoder would replace unnoticed. A loss is a flaw, then a gap."""
    steps, keys = np.diff(decoded), np.flatnonzero(packets.is_key)
    for after in (np.flatnonzero(steps > 1.5 * usual_step(decoded)) + 1).tolist():
        if is_flawed[max(0, after - FLAW_REACH) : after + 1].any() and not packets.is_key[after]:
            next_key = keys[keys.searchsorted(after) :][:1]
            end = next_key[0] + MAX_REORDER if len(next_key) else len(stamps)
            packets.is_shown[after:end] &= stamps[after:end] >= stamps[next_key[0]] if len(next_key) else False
            packets.losses += 1


def _rising(stamps: np.ndarray, decoded: np.ndarray, stream: av.VideoStream) -> tuple[np.ndarray, bool]:
    known = np.flatnonzero(decoded != None)  # noqa: E711
    steps = np.diff(decoded[known].astype(np.int64))
    restarts = known[1:][steps < -np.median(np.abs(steps))] if len(steps) else []
    for earlier, later in pairwise(np.split(stamps, restarts)):
        later += earlier.max() + round(RESTART_GAP_S / (stream.time_base or 1)) - later.min()
    return stamps, len(restarts) > 0
