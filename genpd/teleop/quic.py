"""The real link: QUIC over UDP, always encrypted, between the two holders of one pair of keys."""

from pathlib import Path

from genpd.teleop.address import DEFAULT_LISTEN, Address, parse_address
from genpd.teleop.dialer import Dialer
from genpd.teleop.keys import OperatorKey, VehicleKey
from genpd.teleop.listener import Listener

__all__ = ["DEFAULT_LISTEN", "dial", "listen"]


def dial(address: Address | str, key: str | Path) -> Dialer:
    """Return the vehicle's transport to the operator at `address`. Nothing waits for the network or a name."""
    return Dialer(parse_address(address), VehicleKey.load(key))


def listen(address: Address | str, key: str | Path) -> Listener:
    """Return the operator's transport, bound to `address`. Port 0 takes any free one."""
    return Listener(parse_address(address, lowest_port=0), OperatorKey.load(key))
