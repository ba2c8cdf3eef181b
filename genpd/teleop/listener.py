"""The operator's side of the real link: one UDP port, open to the paired vehicle alone."""

import hmac
import os
import socket
from contextlib import suppress

from aioquic.quic import events
from aioquic.quic.configuration import SMALLEST_MAX_DATAGRAM_SIZE
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import QuicHeader, QuicPacketType

from genpd.core.errors import InputError
from genpd.teleop.address import Address, format_address
from genpd.teleop.connection import GREETING_STREAM, VERSION, Closing, Connection, configure, is_tls_alert
from genpd.teleop.endpoint import Endpoint, RateLimiter
from genpd.teleop.keys import TOKEN_BYTES, OperatorKey, hash_token

PROOF_S, PROOF_BYTES = 4.0, 32_000  # what a caller may use up before it has shown the token
MAX_CANDIDATES = 8  # of callers that know the token's hash, and as many again of those that do not
TAKEOVER_S = 0.6  # a vehicle that has spoken within this time keeps its place
RESET_BYTES = 21  # the smallest stateless reset (RFC 9000, section 10.3)


class Listener(Endpoint):
    """Accepts the paired vehicle from any address, and turns everyone else away.

    A vehicle's first packet carries its token's hash. That proves nothing, as anyone on the path can copy it, but it
    gives the vehicle a queue of its own: strangers get a few handshakes a second, enough to learn why they fail.

    Attributes:
        address: The bound `(host, port)`.
    """

    def __init__(self, address: Address, key: OperatorKey) -> None:
        bound = _bind(address)
        super().__init__()
        self._use(bound)
        self.address: Address = bound.getsockname()[:2]
        self._token_hash = key.token_hash
        self._configuration = configure(is_client=False, certificate=key.certificate, private_key=key.private_key)
        self._handshakes = {True: RateLimiter(100, 1.0), False: RateLimiter(4, 1.0)}

    def _on_stray_packet(self, packet: bytes, header: QuicHeader | None, address: tuple, now_s: float) -> None:
        if header and header.packet_type == QuicPacketType.ONE_RTT:
            self._send_stateless_reset(packet, address)
        elif not header or header.version != VERSION:
            self._refuse(format_address(address), "what it sent is not genpd's")
        elif header.packet_type == QuicPacketType.INITIAL and len(packet) >= SMALLEST_MAX_DATAGRAM_SIZE:
            self._accept(packet, header, address, now_s)

    def _send_stateless_reset(self, packet: bytes, address: tuple) -> None:
        """Make a vehicle dial again, after a restart here. The answer is the shorter, so it cannot amplify or loop."""
        if len(packet) > RESET_BYTES:
            with suppress(OSError):
                self._send(b"\x40" + os.urandom(RESET_BYTES - 1), address)

    def _accept(self, packet: bytes, header: QuicHeader, address: tuple, now_s: float) -> None:
        is_expected = hmac.compare_digest(header.token, self._token_hash)
        if not is_expected:
            self._refuse(format_address(address), "its key is not of this pair")
        if not self._handshakes[is_expected].permits(now_s, header.destination_cid):
            return
        rivals = [candidate for candidate in self._candidates if candidate.is_expected == is_expected]
        if len(rivals) == MAX_CANDIDATES:
            self._drop(rivals[0], Closing.STOPPED)
        quic = QuicConnection(
            configuration=self._configuration, original_destination_connection_id=header.destination_cid
        )
        candidate = Connection(quic, format_address(address), now_s, is_expected)
        candidate.ids.add(header.destination_cid)
        self._candidates.append(candidate)
        self._deliver(candidate, packet, address, now_s)

    def _on_candidate_event(self, candidate: Connection, event: events.QuicEvent, now_s: float) -> None:
        if isinstance(event, events.ConnectionTerminated):
            self._drop(candidate, Closing.STOPPED)
            if is_tls_alert(event) and candidate.is_expected:
                self._refuse(candidate.peer, "the handshake failed")
        elif isinstance(event, events.StreamDataReceived) and event.stream_id == GREETING_STREAM:
            candidate.greeting += event.data
            if len(candidate.greeting) >= TOKEN_BYTES and not self._is_proven(candidate):
                self._turn_away(candidate)
        elif isinstance(event, events.StreamDataReceived | events.DatagramFrameReceived):
            self._turn_away(candidate)

    def _maintain(self, now_s: float) -> None:
        for candidate in self._candidates[::-1]:
            is_proven = self._is_proven(candidate)
            if is_proven and (not self._current or now_s - self._current.heard_s > TAKEOVER_S):
                candidate.quic.send_stream_data(GREETING_STREAM, b"\1")
                self._promote(candidate, now_s)
            elif is_proven and self._current and self._current.heard_s - candidate.opened_s > PROOF_S / 2:
                self._drop(candidate, Closing.BUSY)
                self._refuse(candidate.peer, "another vehicle with the same key is connected")
            elif now_s - candidate.opened_s > PROOF_S or candidate.received_bytes > PROOF_BYTES:
                self._drop(candidate, Closing.STOPPED)

    def _is_proven(self, candidate: Connection) -> bool:
        return hmac.compare_digest(hash_token(candidate.greeting), self._token_hash)

    def _turn_away(self, candidate: Connection) -> None:
        self._drop(candidate, Closing.WRONG_TOKEN)
        self._refuse(candidate.peer, "its key is not of this pair")

    def _send(self, packet: bytes, address: tuple) -> None:
        assert self._socket
        self._socket.sendto(packet, address)


def _bind(address: Address) -> socket.socket:
    """Take only a numeric address, or `localhost`, since looking a name up could wait for the network."""
    host, port = address
    try:
        family, *_, place = socket.getaddrinfo(
            "127.0.0.1" if host == "localhost" else host, port, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST
        )[0]
        with socket.socket(family, socket.SOCK_DGRAM) as bound:
            bound.bind(place)
            return bound.dup()
    except (OSError, UnicodeError) as error:
        advice = "Give a numeric address of this machine, and a free UDP port."
        raise InputError(f"Cannot listen on {format_address(address)} ({error}). {advice}") from error
