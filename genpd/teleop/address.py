"""A host and a UDP port, as users write them."""

import re

from genpd.core.errors import InputError

Address = tuple[str, int]
DEFAULT_LISTEN = ("127.0.0.1", 4433)


def parse_address(address: Address | str, lowest_port: int = 1) -> Address:
    """Read `(host, port)`, `HOST:PORT` or `[IPV6]:PORT`. No name is looked up."""
    text = address if isinstance(address, str) else format_address(address)
    found = re.fullmatch(r"(?:\[([\w:.%-]+)\]|([\w.-]{1,253})):([0-9]{1,5})", text)
    if not found or not lowest_port <= int(found[3]) <= 65535:
        raise InputError(
            f"{text!r} is not an address. Write HOST:PORT, such as 192.0.2.7:4433 or [2001:db8::7]:4433, "
            f"with a port from {lowest_port} to 65535."
        )
    return found[1] or found[2], int(found[3])


def format_address(address: tuple) -> str:
    """Return a socket's address as `parse_address` reads it."""
    host, port = address[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
