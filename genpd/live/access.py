"""Who may reach a page: the address that is bound, its token, and the checks that keep other web sites out."""

import errno
import ipaddress
import os
import secrets
import socket
from typing import Self

from aiohttp import web

from genpd.core.errors import InputError

PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
MAX_PORT = 65535
TOKEN_BYTES = 24


class PageSocket:
    """A page's bound address. Off loopback it has a secret token, without which nothing is shown.

    Attributes:
        socket: Listening.
        token: None if only this machine can connect.
    """

    def __init__(self, host: str, bound: socket.socket) -> None:
        self.socket = bound
        self._names = {"localhost", host.lower()}
        is_private = ipaddress.ip_address(bound.getsockname()[0]).is_loopback
        self.token = None if is_private else secrets.token_urlsafe(TOKEN_BYTES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.socket.close()

    @property
    def url(self) -> str:
        """Where a browser on this machine finds the page, with the token if there is one."""
        host, port = self.socket.getsockname()[:2]
        if ipaddress.ip_address(host).is_unspecified:
            host = "::1" if ":" in host else "127.0.0.1"
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return f"http://{place}/?token={self.token}" if self.token else f"http://{place}/"

    def check_origin(self, request: web.Request) -> None:
        """Refuse a request that another web site made.

        Any site may open a WebSocket to 127.0.0.1, which its Origin gives away. It may also point its own name at
        127.0.0.1, which its Host gives away; a numeric address cannot be pointed anywhere, and a token is not sent.
        """
        authority = request.headers.get("Host", "").lower()
        name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
        if not (self.token or name in self._names or _is_numeric(name)):
            raise web.HTTPForbidden(text="Open this page by its numeric address, or by the name that it listens on.")
        if request.headers.get("Origin", f"http://{authority}").lower() not in (
            f"http://{authority}",
            f"https://{authority}",
        ):
            raise web.HTTPForbidden(text="Other sites may not use this page.")

    def check_token(self, request: web.Request) -> None:
        """Refuse a request that lacks the token, if there is one."""
        given = request.query.get("token", "").encode(errors="replace")
        if self.token and not secrets.compare_digest(given, self.token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that genpd printed, with its token.")


def listen(host: str, port: int) -> PageSocket:
    """Bind a page's address; port 0 takes any free one."""
    if not host or port > MAX_PORT:
        raise InputError(f"Cannot listen on {host!r}, port {port}. Give an address, and a port up to {MAX_PORT}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return PageSocket(host, socket.create_server((host, port), family=family))
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Choose another, or 0 for any free one.") from error
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "No such address"
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}. Check the host and the port.") from error


def _is_numeric(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
