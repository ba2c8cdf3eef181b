"""How much the vehicle may send, judged from the operator's reports.

Nothing can be recalled once the modem holds it. So a frame is sized to leave in part of an interval, and none is
encoded while the link is still busy with earlier ones, or while a report is overdue.
"""

import math
from collections import deque
from dataclasses import dataclass

from genpd.link.messages import Progress

PACKET_BYTES = 1200
OVERHEAD_BYTES = 120  # a packet's headers, and the acknowledgement of the report that it earns
START_BPS, MIN_BPS, MAX_BPS = 1e6, 1e4, 1e8
RESUME_BPS = 1e5  # frames grow from here, since a lower rate would not make them smaller
LINK_SHARE = 0.5  # of the link's rate, so that a frame has left before the next is captured
RATE_GROWTH, VIDEO_GROWTH = 2.0, 1.12  # the most that one report raises the estimate, and the frames' size
JITTER_S = 0.01  # a delay that says nothing of the rate
LEAD_S = 0.01  # more may be written once the queue is this short
OVERDUE_S = 0.015
WARY_BPS, WARY_DOUBLING_S = 5e5, 1.5  # a link that fell below this will likely do so again, so video returns slowly
STALLED_S = 0.25
PART_S = 0.05  # a longer frame is written in parts, so that datagrams can pass it
BASE_BUCKET_S, BASE_BUCKETS = 0.1, 20  # the delay with no queue is the least of these last heartbeats'


@dataclass
class _Write:
    stream: int
    start: int
    end: int
    sent_s: float
    datagram_bytes: int = 0  # written after it, and before the next


class RateControl:
    """Estimates the link's rate from how long bytes took to arrive, and gates the video. It needs no clock offset.

    Args:
        start_bps: The estimate before any report.

    Attributes:
        rate_bps: The estimate.
        round_trip_s: With no queue; infinite until a heartbeat has been answered.
        is_first_in_first_out: Whether a datagram must wait for the video that was written before it.
    """

    is_first_in_first_out = True

    def __init__(self, start_bps: float = START_BPS) -> None:
        self.rate_bps = self._trusted_bps = min(max(start_bps, MIN_BPS), MAX_BPS)
        self._faded_s = -math.inf
        self.restart()

    def restart(self) -> None:
        """Forget the last connection, but for its rate."""
        self.round_trip_s = math.inf
        self._writes = deque[_Write]()
        self._unanswered = deque[float](maxlen=BASE_BUCKETS)
        self._bases = deque[tuple[float, float, float]](maxlen=BASE_BUCKETS)
        self._one_way_s = 0.0  # includes the clocks' offset
        self._left_s = -math.inf  # when the last byte that was reported left the queue
        self._last_sample_bps = 0.0
        self._datagram_bytes, self._datagram_s = 0.0, -math.inf

    def wants(self, index: int) -> bool:
        """Whether a camera's frame of this number is for sending at all."""
        return True

    def frame_bytes(self, interval_s: float, now_s: float) -> float:
        """Return what all cameras' frames may take together."""
        doublings = min(max(0.0, now_s - self._faded_s) / WARY_DOUBLING_S, math.log2(MAX_BPS / WARY_BPS))
        return LINK_SHARE * min(self._trusted_bps, WARY_BPS * 2**doublings) / 8 * interval_s

    def part_bytes(self) -> float:
        """Return the most to write at once."""
        return max(PACKET_BYTES - OVERHEAD_BYTES, self.rate_bps / 8 * PART_S)

    def video_ready_s(self, now_s: float, waiting_bytes: float = 0) -> float:
        """Return when more video may follow what is in flight and `waiting_bytes`. Infinity means after a report."""
        if math.isinf(self.round_trip_s) or now_s > self._report_due_s() + OVERDUE_S:
            return math.inf
        empty_s = self._left_s
        for write in self._writes:
            empty_s = max(empty_s, write.sent_s) + self._crossing_s(write.end - write.start + write.datagram_bytes)
        if waiting_bytes:
            return math.inf if max(empty_s - now_s, 0) + self._crossing_s(waiting_bytes) > LEAD_S else now_s
        return empty_s - LEAD_S if self._writes else now_s

    def datagram_ready_s(self, now_s: float) -> float:
        """Return when an announcement or signals may next go. Video never holds them back, but an outage does."""
        answer_due_s = self._unanswered[1] + self.round_trip_s if len(self._unanswered) > 1 else math.inf
        if now_s > min(answer_due_s, self._report_due_s()) + STALLED_S:
            return math.inf
        return self._datagram_s + 8 * self._datagram_bytes / self.rate_bps - PART_S

    def wrote(self, stream: int, start: int, end: int, now_s: float) -> None:
        """Note that a stream's bytes from `start` to `end` have gone to the transport."""
        self._writes.append(_Write(stream, start, end, now_s))

    def sent_datagram(self, size_bytes: int, now_s: float) -> None:
        queued_bytes = max(0.0, self._datagram_bytes - (now_s - self._datagram_s) * self.rate_bps / 8)
        self._datagram_bytes, self._datagram_s = queued_bytes + size_bytes + OVERHEAD_BYTES, now_s
        if self._writes:
            self._writes[-1].datagram_bytes += size_bytes + OVERHEAD_BYTES

    def sent_heartbeat(self, now_s: float) -> None:
        if len(self._unanswered) < BASE_BUCKETS:
            self._unanswered.append(now_s)

    def answered(self, sent_s: float, heard_s: float, round_trip_s: float, now_s: float) -> None:
        """Note that the heartbeat of `sent_s` arrived at `heard_s` on the operator's clock."""
        while self._unanswered and self._unanswered[0] <= sent_s:
            self._unanswered.popleft()
        base = (now_s, heard_s - sent_s, round_trip_s)
        if self._bases and now_s - self._bases[-1][0] < BASE_BUCKET_S:  # an outage's backlog comes all at once
            first_s, *last = self._bases.pop()
            base = (first_s, min(base[1], last[0]), min(base[2], last[1]))
        self._bases.append(base)
        _, self._one_way_s, self.round_trip_s = map(min, zip(*self._bases, strict=True))

    def delivered(self, progress: Progress) -> None:
        """Take in how far a stream has arrived."""
        arrived = [one for one in self._writes if one.stream == progress.stream and one.start < progress.offset]
        if not arrived:
            return
        size_bytes = min(progress.offset, arrived[-1].end) - arrived[0].start
        started_s = max(self._left_s, arrived[-1].sent_s + JITTER_S)
        if len(arrived) > 1 and self._left_s < arrived[-1].sent_s:  # the link may have been idle between them
            started_s = max(self._left_s, arrived[0].sent_s + JITTER_S)
        for write in arrived:
            write.start = progress.offset
        self._writes = deque(write for write in self._writes if write.start < write.end)
        left_s = progress.arrived_s - self._one_way_s
        self._left_s = max(self._left_s, left_s)
        self._measure(8 * (size_bytes + OVERHEAD_BYTES) / (left_s - started_s) if left_s > started_s else math.inf)

    def forget(self, stream: int) -> None:
        """Expect no more reports of a stream."""
        self._writes = deque(write for write in self._writes if write.stream != stream)

    def _measure(self, sample_bps: float) -> None:
        """Fall at once and rise by steps. One slow sample alone is a lost packet or a busy receiver."""
        believed_bps, self._last_sample_bps = max(sample_bps, self._last_sample_bps), sample_bps
        self.rate_bps = min(max(min(believed_bps, RATE_GROWTH * self.rate_bps), MIN_BPS), MAX_BPS)
        self._trusted_bps = min(self.rate_bps, VIDEO_GROWTH * max(self._trusted_bps, RESUME_BPS))
        if believed_bps < WARY_BPS:
            self._faded_s = self._left_s

    def _report_due_s(self) -> float:
        if not self._writes:
            return math.inf
        first = self._writes[0]
        left_s = max(self._left_s, first.sent_s) + self._crossing_s(min(first.end - first.start, PACKET_BYTES))
        return left_s + self.round_trip_s

    def _crossing_s(self, size_bytes: float) -> float:
        return 8 * (size_bytes + OVERHEAD_BYTES) / self.rate_bps


class FixedRate(RateControl):
    """Sends everything at once, whatever the reports say. It suits only a modelled link that is known to keep up.

    Args:
        video_bps: What the video takes, if its codec has a rate.
    """

    is_first_in_first_out = False

    def __init__(self, video_bps: float = MAX_BPS) -> None:
        super().__init__(MAX_BPS)
        self.video_bps = video_bps

    def frame_bytes(self, interval_s: float, now_s: float) -> float:
        return self.video_bps / 8 * interval_s

    def part_bytes(self) -> float:
        return math.inf

    def video_ready_s(self, now_s: float, waiting_bytes: float = 0) -> float:
        return now_s

    def datagram_ready_s(self, now_s: float) -> float:
        return now_s

    def delivered(self, progress: Progress) -> None:
        pass

    def wrote(self, stream: int, start: int, end: int, now_s: float) -> None:
        pass
