"""One aioquic connection, set up for live video."""

import logging
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any

from aioquic.buffer import Buffer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.congestion.base import QuicCongestionControl, register_congestion_control
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import QuicErrorCode, QuicHeader, QuicProtocolVersion, pull_quic_header
from aioquic.quic.packet_builder import QuicSentPacket

from genpd.link.transport import Datagram, Event, StreamData, StreamReset

PROTOCOL = "genpd/1"
VERSION = QuicProtocolVersion.VERSION_1
CONNECTION_ID_BYTES = 8
GREETING_STREAM = 0  # the vehicle writes its token on it, and the operator answers if it is the right one
IDLE_TIMEOUT_S = 600.0  # an outage shorter than this needs no new handshake

logging.getLogger("quic").addHandler(logging.NullHandler())  # or any stranger could write to the terminal


class Closing(IntEnum):
    """Why an end closes a connection: QUIC's application error code."""

    STOPPED = 0
    WRONG_TOKEN = 1
    BUSY = 2
    FAULT = 3


class _OpenWindow(QuicCongestionControl):
    """Leaves all braking to the vehicle's rate control.

    A window that an outage has filled blocks the very packets that would find the link again, and what waits behind
    it is old when it leaves. aioquic paces at a window per round trip, which this size also makes immediate.
    """

    def __init__(self, *, max_datagram_size: int) -> None:
        super().__init__(max_datagram_size=max_datagram_size)
        self.congestion_window = 1 << 32

    def on_packet_sent(self, *, packet: QuicSentPacket) -> None:
        self.bytes_in_flight += packet.sent_bytes

    def on_packet_acked(self, *, now: float, packet: QuicSentPacket) -> None:
        self.bytes_in_flight -= packet.sent_bytes

    def on_packets_expired(self, *, packets: Iterable[QuicSentPacket]) -> None:
        self.bytes_in_flight -= sum(packet.sent_bytes for packet in packets)

    def on_packets_lost(self, *, now: float, packets: Iterable[QuicSentPacket]) -> None:
        self.on_packets_expired(packets=packets)

    def on_persistent_congestion(self) -> None:
        pass

    def on_rtt_measurement(self, *, now: float, rtt: float) -> None:
        pass


register_congestion_control("genpd", _OpenWindow)


def configure(**options: Any) -> QuicConfiguration:
    """Return the configuration that both ends share, with one end's own options."""
    return QuicConfiguration(
        alpn_protocols=[PROTOCOL],
        supported_versions=[VERSION],
        congestion_control_algorithm="genpd",
        connection_id_length=CONNECTION_ID_BYTES,
        idle_timeout=IDLE_TIMEOUT_S,
        max_datagram_frame_size=1500,
        **options,
    )


def read_header(packet: bytes) -> QuicHeader | None:
    """Return a packet's public header, or None if it is not QUIC."""
    try:
        return pull_quic_header(Buffer(data=packet), host_cid_length=CONNECTION_ID_BYTES)
    except ValueError:
        return None


class Connection:
    """A QUIC connection with what its endpoint must remember of it.

    Attributes:
        is_expected: False if its first packet already marked it as a stranger's.
        greeting: The token, as far as it has been sent or received.
        ids: The connection ids by which packets reach it.
        heard_s: When the other end last sent it data, as opposed to a bare or forged packet.
        streams: The streams that this end has open.
    """

    def __init__(self, quic: QuicConnection, peer: str, now_s: float, is_expected: bool = True) -> None:
        self.quic, self.peer, self.is_expected = quic, peer, is_expected
        self.ids = {quic.host_cid}
        self.opened_s = self.heard_s = now_s
        self.received_bytes = 0
        self.greeting = b""
        self.streams: set[int] = set()

    def receive(self, packet: bytes, address: tuple, now_s: float) -> None:
        """Take in a packet."""
        self.received_bytes += len(packet)
        try:
            self.quic.receive_datagram(packet, address, now_s)
        except Exception:  # whatever a packet provokes in the library ends this connection and no other
            self.quic.close(Closing.FAULT)

    def events(self) -> Iterator[events.QuicEvent]:
        """Yield what has happened, less the bookkeeping."""
        while (event := self.quic.next_event()) is not None:
            if isinstance(event, events.ConnectionIdIssued):
                self.ids.add(event.connection_id)
            elif isinstance(event, events.ConnectionIdRetired):
                self.ids.discard(event.connection_id)
            else:
                yield event


def end_event(event: events.QuicEvent) -> Event | None:
    """Return what an end is told of an event on its connection, if anything."""
    match event:
        case events.DatagramFrameReceived():
            return Datagram(event.data)
        case events.StreamDataReceived() if event.data and event.stream_id != GREETING_STREAM:
            return StreamData(event.stream_id, event.data)
        case events.StreamReset():
            return StreamReset(event.stream_id)
    return None


def is_tls_alert(event: events.ConnectionTerminated) -> bool:
    """Return whether a connection ended because either side rejected the other's handshake."""
    return event.frame_type is not None and event.error_code >> 8 == QuicErrorCode.CRYPTO_ERROR >> 8
