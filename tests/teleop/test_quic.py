"""The transport alone, on 127.0.0.1, under two ends that do no more than keep it busy."""

import dataclasses
import random
import socket
import threading
from collections import deque
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from genpd import InputError
from genpd.link.transport import Connected, Datagram, Disconnected, Refused, StreamData, StreamReset
from genpd.teleop import dialer, endpoint, listener
from genpd.teleop.address import parse_address
from genpd.teleop.dialer import Dialer
from genpd.teleop.keys import VehicleKey, write_pair
from genpd.teleop.quic import dial, listen
from tests.senders import wait_for
from tests.teleop.relay import Relay

LOOPBACK = ("127.0.0.1", 0)


class Probe:
    """An end that notes its events. With a `name` it sends that as a heartbeat; without, it echoes datagrams."""

    def __init__(self, transport, name=None):
        self.transport, self.name, self.events, self.jobs, self.beats = transport, name, [], deque(), 0
        self._due_s = 0.0
        transport.start(self)

    def handle(self, event, now_s):
        self.events.append(event)
        if isinstance(event, Datagram) and not self.name:
            self.transport.send_datagram(event.data)

    def step(self, now_s):
        while self.jobs:
            self.jobs.popleft()(self.transport)
        if self.name and now_s >= self._due_s:
            self._due_s, self.beats = now_s + 0.02, self.beats + 1
            self.transport.send_datagram(self.name)
        return now_s + 0.02

    def got(self, kind):
        return [event for event in list(self.events) if isinstance(event, kind)]

    def hears_again(self):
        count = len(self.got(Datagram))
        return wait_for(lambda: len(self.got(Datagram)) > count + 3)


@pytest.fixture
def keys(tmp_path):
    return write_pair(tmp_path / "keys")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def run(stack):
    def run(transport, name=None):
        stack.callback(transport.close)
        return Probe(transport, name)

    return run


@pytest.fixture
def link(keys, run, stack):
    operator = run(listen(LOOPBACK, keys[1]))
    relay = stack.enter_context(Relay(operator.transport.address, delay_s=0.005))
    vehicle = run(dial(relay.address, keys[0]), b"paired vehicle")
    vehicle.hears_again()
    return vehicle, relay, operator


def test_a_stream_arrives_whole_and_encrypted_through_loss(link):
    vehicle, relay, operator = link
    relay.loss, relay.seen = 0.1, []
    content = b"a secret picture" * 20_000
    vehicle.jobs.append(lambda transport: transport.write(transport.open_stream(), content))
    wait_for(lambda: b"".join(event.data for event in operator.got(StreamData)) == content)
    assert not any(b"secret" in packet or b"paired" in packet for packet in relay.seen)


def test_a_stream_that_was_given_up_takes_no_more(link):
    vehicle, _, operator = link

    def give_up(transport):
        transport.reset(stream := transport.open_stream())
        transport.write(stream, b"late")

    vehicle.jobs.append(give_up)
    wait_for(lambda: operator.got(StreamReset))
    assert not operator.got(StreamData)


def test_an_outage_and_a_new_port_keep_the_connection_and_queue_no_calls(link):
    vehicle, relay, operator = link
    relay.mbps, relay.seen = lambda now_s: 0, []
    vehicle.jobs.append(lambda transport: transport.write(transport.open_stream(), bytes(300_000)))
    beats = vehicle.beats
    wait_for(lambda: vehicle.beats > beats + 60)
    relay.change_port()
    relay.mbps = None
    wait_for(lambda: sum(len(event.data) for event in operator.got(StreamData)) == 300_000)
    vehicle.hears_again()
    assert len(operator.got(Connected)) == 1
    assert not any(packet[0] & 0x80 for packet in relay.seen)  # the long header of a handshake


@pytest.mark.parametrize("is_sudden", [False, True])
def test_either_end_may_restart(link, keys, run, is_sudden):
    vehicle, relay, operator = link
    relay.is_cut = is_sudden
    operator.transport.close()
    operator = run(listen(operator.transport.address, keys[1]))
    relay.is_cut = False
    operator.hears_again()
    assert len(vehicle.got(Disconnected)) == 1

    relay.is_cut = is_sudden
    vehicle.transport.close()
    run(dial(operator.transport.address, keys[0]), b"restarted")
    wait_for(lambda: Datagram(b"restarted") in operator.events)


def test_the_vehicle_may_start_first_and_in_1970(keys, run, stack, monkeypatch):
    monkeypatch.setattr("aioquic.tls.utcnow", lambda: datetime(1970, 1, 1, tzinfo=UTC))
    relay = stack.enter_context(Relay(None))
    relay.seen = []
    vehicle = run(dial(f"localhost:{relay.address[1]}", keys[0]), b"early")
    wait_for(lambda: len(relay.seen) > 1)
    relay.target = run(listen(LOOPBACK, keys[1])).transport.address
    assert vehicle.hears_again()


def test_a_slow_name_service_holds_nothing_up_and_a_new_answer_is_followed(keys, run, stack, monkeypatch, caplog):
    operator = run(listen(LOOPBACK, keys[1]))
    first, second = (stack.enter_context(Relay(operator.transport.address)) for _ in range(2))
    released = threading.Event()

    def look_up(*_, **__):
        if not released.is_set():
            released.wait()
            raise socket.gaierror("no answer")
        return [(socket.AF_INET, socket.SOCK_DGRAM, 0, "", (second if first.is_cut else first).address)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(dialer, "LOOK_UP_EVERY_S", 0.1)
    vehicle = run(dial("desk.invalid:4433", keys[0]), b"patient")
    wait_for(lambda: vehicle.beats > 3)
    released.set()
    vehicle.hears_again()
    assert "Cannot find the operator's host desk.invalid" in caplog.text

    first.is_cut, second.seen = True, []
    wait_for(lambda: second.seen)
    vehicle.hears_again()
    assert len(operator.got(Connected)) == 1


def test_ends_of_different_pairs_refuse_each_other_and_say_so(keys, run, tmp_path):
    operator = run(listen(LOOPBACK, keys[1]))
    vehicle = run(dial(operator.transport.address, write_pair(tmp_path / "other")[0]), b"stranger")
    for end in (operator, vehicle):
        assert "not of this pair" in wait_for(lambda end=end: end.got(Refused))[0].reason
        assert end.got(Refused) == end.events


def test_knowing_the_operator_and_the_hash_is_not_enough(keys, run, caplog):
    operator = run(listen(LOOPBACK, keys[1]))
    forger = Dialer(operator.transport.address, VehicleKey.load(keys[0]))
    forger._token = bytes(32)
    run(forger, b"forger")
    wait_for(lambda: "does not know this vehicle's key" in caplog.text)
    assert [type(event) for event in wait_for(lambda: operator.events)] == [Refused]


def test_a_second_vehicle_with_the_same_key_does_not_displace_the_first(link, keys, run, monkeypatch):
    monkeypatch.setattr(listener, "TAKEOVER_S", 60)  # so that a stalled test machine is not taken for an outage
    _, _, operator = link
    run(dial(operator.transport.address, keys[0]), b"second")
    assert "another vehicle" in wait_for(lambda: operator.got(Refused))[0].reason
    assert Datagram(b"second") not in operator.events


def test_strangers_get_little_memory_and_few_lines_and_keep_nobody_out(keys, run, stack):
    operator = run(listen(LOOPBACK, keys[1]))
    address, noise = operator.transport.address, random.Random(0)
    stranger = dataclasses.replace(VehicleKey.load(keys[0]), token=bytes(32))
    for _ in range(12):
        run(Dialer(address, stranger))
    junk = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    for size in range(0, 1500, 3):
        junk.sendto(noise.randbytes(size), address)
    run(dial(address, keys[0]), b"paired").hears_again()
    assert {event.data for event in operator.got(Datagram)} == {b"paired"}
    assert len(wait_for(lambda: operator.got(Refused))) <= endpoint.REPORTS_PER_MINUTE
    assert len(operator.transport._candidates) <= 2 * listener.MAX_CANDIDATES


def test_a_fault_in_an_end_is_reported_and_the_link_comes_back(link, caplog):
    vehicle, _, operator = link
    operator.jobs.append(lambda transport: 1 / 0)
    wait_for(lambda: len(operator.got(Connected)) == 2)
    vehicle.hears_again()
    assert "ZeroDivisionError" in caplog.text


def test_a_port_in_use_is_named_and_no_name_is_looked_up(keys, run):
    assert run(listen("localhost:0", keys[1])).transport.address[0] == "127.0.0.1"
    with pytest.raises(InputError, match="numeric address"):
        listen("desk.invalid:0", keys[1])
    with pytest.raises(InputError, match=r"Cannot listen on 127\.0\.0\.1"):
        listen(run(listen(LOOPBACK, keys[1])).transport.address, keys[1])


@pytest.mark.parametrize(
    ("written", "address"), [("desk.lan:9", ("desk.lan", 9)), ("[::1]:9", ("::1", 9)), (("::1", 9, 0, 0), ("::1", 9))]
)
def test_addresses_are_read(written, address):
    assert parse_address(written) == address


@pytest.mark.parametrize("written", ["desk", "4433", ":4433", "desk:0", "desk:65536", "::1:9", "udp://desk:9", ("", 9)])
def test_what_is_no_address_is_refused(written):
    with pytest.raises(InputError, match="HOST:PORT"):
        parse_address(written)
