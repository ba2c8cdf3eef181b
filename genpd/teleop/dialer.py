"""The vehicle's side of the real link: it dials the operator until it gets through, and again whenever it must."""

import math
import socket
import threading
from contextlib import suppress

from aioquic.quic import events
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import QuicHeader, QuicPacketType

from genpd.teleop.address import Address, format_address
from genpd.teleop.connection import GREETING_STREAM, Closing, Connection, configure, is_tls_alert
from genpd.teleop.endpoint import Endpoint
from genpd.teleop.keys import OPERATOR_NAME, VehicleKey, hash_token

DIAL_EVERY_S, DIAL_FOR_S = 0.5, 4.0
SILENCE_S = 0.5  # after this, the route and the operator's name are checked
ROUTE_EVERY_S, LOOK_UP_EVERY_S, NEXT_ADDRESS_EVERY_S = 0.1, 2.0, 2.0
OPERATOR = ("operator", 0)  # aioquic is given this, so that a connection outlives a change of the real address
REFUSALS = {
    Closing.WRONG_TOKEN: "it does not know this vehicle's key",
    Closing.BUSY: "it has another vehicle with the same key",
}


class Dialer(Endpoint):
    """Keeps one connection to the paired operator.

    An outage alone brings no new call, as calls would pile up in the modem and delay the first picture after it.
    The vehicle dials when it has no connection, or when whoever is at the operator's address does not know this one.
    """

    def __init__(self, address: Address, key: VehicleKey) -> None:
        super().__init__()
        self._address, self._token = address, key.token
        self._configuration = configure(server_name=OPERATOR_NAME, cadata=key.authority, token=hash_token(key.token))
        self._found: list[tuple[socket.AddressFamily, tuple]] = []  # what the name stands for
        self._reset_heard_s = self._dial_s = self._route_s = self._look_up_s = self._moved_s = -math.inf

    def _on_stray_packet(self, packet: bytes, header: QuicHeader | None, address: tuple, now_s: float) -> None:
        if header and header.packet_type == QuicPacketType.ONE_RTT:
            self._reset_heard_s = now_s

    def _deliver(self, connection: Connection, packet: bytes, address: tuple, now_s: float) -> None:
        super()._deliver(connection, packet, OPERATOR, now_s)

    def _on_candidate_event(self, candidate: Connection, event: events.QuicEvent, now_s: float) -> None:
        if isinstance(event, events.HandshakeCompleted):  # so the certificate is the paired operator's
            for other in [one for one in self._candidates if one is not candidate]:
                self._drop(other, Closing.STOPPED)
            candidate.greeting = self._token
            candidate.quic.send_stream_data(GREETING_STREAM, self._token)
        elif isinstance(event, events.StreamDataReceived) and event.stream_id == GREETING_STREAM:
            self._promote(candidate, now_s)
        elif isinstance(event, events.ConnectionTerminated):
            self._drop(candidate, Closing.STOPPED)
            if is_tls_alert(event):
                self._refuse(candidate.peer, "its key is not of this pair")
            elif event.frame_type is None and event.error_code in REFUSALS:
                self._warn(f"The operator at {candidate.peer} refused: {REFUSALS[Closing(event.error_code)]}.")

    def _maintain(self, now_s: float) -> None:
        heard_s = self._current.heard_s if self._current else -math.inf
        for candidate in list(self._candidates):
            if heard_s > candidate.opened_s or now_s - candidate.opened_s > DIAL_FOR_S:
                self._drop(candidate, Closing.STOPPED)
        if now_s - heard_s < SILENCE_S:
            return
        if now_s >= self._look_up_s:
            self._look_up_s = math.inf
            threading.Thread(target=self._look_up, name="genpd-dns", daemon=True).start()
        if self._found and now_s >= self._route_s:
            self._route_s = now_s + ROUTE_EVERY_S
            self._follow_route(now_s)
        is_needed = not self._current or self._reset_heard_s > heard_s
        if is_needed and self._socket and now_s >= self._dial_s and not any(one.greeting for one in self._candidates):
            self._dial_s = now_s + DIAL_EVERY_S
            quic = QuicConnection(configuration=self._configuration)
            quic.connect(OPERATOR, now_s)
            self._candidates.append(Connection(quic, format_address(self._address), now_s))

    def _look_up(self) -> None:
        """Resolve the operator's name, on a thread of its own: without a link, that can take many seconds."""
        try:
            answers = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)
            self._found = sorted({(family, address) for family, _, _, _, address in answers})  # IPv4 first
        except (OSError, UnicodeError) as error:
            if not self._found:
                self._warn(f"Cannot find the operator's host {self._address[0]} ({error}). Still trying.")
        self._look_up_s = self.now_s() + LOOK_UP_EVERY_S
        self.wake()

    def _follow_route(self, now_s: float) -> None:
        """Move to a new socket if this machine's address or the operator's has changed, or another is worth a try."""
        found, route = self._found, _route(self._socket)
        index = next((i for i, (_, address) in enumerate(found) if route and address == route[1]), None)
        if index is None:
            index = 0
        elif not (self._current or self._answered()) and now_s - self._moved_s > NEXT_ADDRESS_EVERY_S:
            index += 1
        for family, address in found[index:] + found[:index]:
            if new := _connect(family, address):
                if _route(new) == route:
                    new.close()
                else:
                    self._use(new)
                    self._moved_s = now_s
                return

    def _send(self, packet: bytes, address: tuple) -> None:
        assert self._socket
        self._socket.send(packet)


def _connect(family: socket.AddressFamily, address: tuple) -> socket.socket | None:
    """Return a socket that is bound to the one interface that leads to `address`, and hears nobody else."""
    new = None
    try:
        new = socket.socket(family, socket.SOCK_DGRAM)
        new.connect(address)
    except OSError:
        if new:
            new.close()
        return None
    return new


def _route(connected: socket.socket | None) -> tuple[str, tuple] | None:
    with suppress(OSError):
        return (connected.getsockname()[0], connected.getpeername()) if connected else None
    return None
