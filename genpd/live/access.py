"""Who may reach the page: the address that is bound, and the checks that keep other web sites out."""

import errno
import ipaddress
import os
import socket

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from genpd.core.errors import InputError

PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
MAX_PORT = 65535


def listen(host: str, port: int) -> socket.socket:
    """Bind the page's address; port 0 takes any free one."""
    if not host or port > MAX_PORT:
        raise InputError(f"Cannot listen on {host!r}, port {port}. Give an address, and a port up to {MAX_PORT}.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Choose another with --port, or 0 for any free one.") from error
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "No such address"
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}. Check --host and --port.") from error


def page_url(listener: socket.socket) -> str:
    """Return where a browser on this machine finds the page."""
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def is_private(listener: socket.socket) -> bool:
    """Whether only this machine can connect."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def own_page_only(host: str) -> Middleware:
    """Return a check that a request comes from our own page.

    Any site may open a WebSocket to 127.0.0.1, which its Origin gives away. It may also point its own name at
    127.0.0.1, which its Host gives away; a numeric address cannot be pointed anywhere.
    """
    names = {"localhost", host.lower()}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        authority = request.headers.get("Host", "").lower()
        name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
        if name not in names and not _is_numeric(name):
            raise web.HTTPForbidden(text="Open this page by its numeric address, or by the name given to --host.")
        if request.headers.get("Origin", f"http://{authority}").lower() != f"http://{authority}":
            raise web.HTTPForbidden(text="Other sites may not use this page.")
        return await handler(request)

    return check


def _is_numeric(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
