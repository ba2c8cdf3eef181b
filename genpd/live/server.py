"""The web server: a page's files, and a WebSocket on which the page asks for one view at a time."""

import asyncio
import json
import signal
import threading
import time
from contextlib import suppress
from importlib.resources import files
from pathlib import PurePosixPath
from string import Template
from typing import Any, Protocol

from aiohttp import WSCloseCode, WSMsgType, web

from genpd.live.access import PAGE_HEADERS, PageSocket
from genpd.live.view import PageView

PAGE_FOLDER = files("genpd.live") / "page"
ASSET_TYPES = {".css": "text/css", ".js": "text/javascript"}
NEXT = "next"
MAX_REQUEST_BYTES = 1024
HEARTBEAT_S = 20.0
SHUTDOWN_S = 0.2
SCREEN_FPS = 30
QUIET_S = 0.15  # the first control after so long gets a view at once, and not at the next turn


class Page(Protocol):
    """What a server shows.

    Attributes:
        command: Names it, and its script and controls in genpd/live/page. Every script and style there is served.
    """

    command: str

    def view(self, now: float) -> PageView:
        """Return what to show at `now`, on `time.monotonic`. It is called on a worker thread, one call at a time.

        An error ends the server, which raises it.
        """

    def obey(self, control: Any) -> bool:
        """Apply what a browser sent, parsed from JSON, at once. False, for anything else, closes its connection."""


class Server:
    """Serves a page's newest view. A browser gets one only when it asks, so nothing queues behind a slow one.

    Args:
        page: What to show.
        listener: From `access.listen`.
        fps: How often a view is made, whether or not a browser is watching.
    """

    def __init__(self, page: Page, listener: PageSocket, fps: float = SCREEN_FPS) -> None:
        self.page = page
        self.listener = listener
        self.fps = fps
        self._view: PageView | None = None
        self._changed, self._hurried = asyncio.Event(), asyncio.Event()
        self._obeyed_s = 0.0

    async def serve(self) -> None:
        """Serve until cancelled, or until the page raises."""
        app = web.Application()
        assets = [file.name for file in PAGE_FOLDER.iterdir() if PurePosixPath(file.name).suffix in ASSET_TYPES]
        app.add_routes([web.get("/", self._html), web.get("/views", self._talk)])
        app.add_routes(web.get(f"/{name}", self._asset) for name in assets)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_S)
        await runner.setup()
        try:
            await web.SockSite(runner, self.listener.socket).start()
            await self._make_views()
        finally:
            await runner.cleanup()

    async def _make_views(self) -> None:
        due_s = time.monotonic()
        while True:
            self._view = await asyncio.to_thread(lambda: self.page.view(time.monotonic()))
            self._changed.set()
            self._changed.clear()
            due_s = max(due_s + 1 / self.fps, time.monotonic())
            with suppress(TimeoutError):
                async with asyncio.timeout(due_s - time.monotonic()):
                    await self._hurried.wait()
                due_s = time.monotonic()
            self._hurried.clear()

    async def _html(self, request: web.Request) -> web.Response:
        self.listener.check_token(request)
        frame, controls = Template(_read("page.html")), _read(f"{self.page.command}.html")
        return self._respond(request, frame.substitute(command=self.page.command, controls=controls), "text/html")

    async def _asset(self, request: web.Request) -> web.Response:
        return self._respond(request, _read(request.path[1:]), ASSET_TYPES[PurePosixPath(request.path).suffix])

    def _respond(self, request: web.Request, text: str, content_type: str) -> web.Response:
        self.listener.check_origin(request)
        return web.Response(text=text, content_type=content_type, charset="utf-8", headers=PAGE_HEADERS)

    async def _talk(self, request: web.Request) -> web.WebSocketResponse:
        self.listener.check_origin(request)
        self.listener.check_token(request)
        browser = web.WebSocketResponse(heartbeat=HEARTBEAT_S, compress=False, max_msg_size=MAX_REQUEST_BYTES)
        await browser.prepare(request)
        sent = None
        with suppress(ConnectionError):
            async for message in browser:
                if message.type is WSMsgType.TEXT and message.data == NEXT:
                    asked_s = time.monotonic()
                    while (view := self._view) is None or view is sent:
                        await self._changed.wait()
                    await browser.send_bytes(await asyncio.to_thread(view.message, asked_s))
                    sent = view
                elif not (message.type is WSMsgType.TEXT and self._obey(message.data)):
                    await browser.close(code=WSCloseCode.UNSUPPORTED_DATA)
        return browser

    def _obey(self, text: str) -> bool:
        try:
            control = json.loads(text)
        except (ValueError, RecursionError):
            return False
        earlier_s, self._obeyed_s = self._obeyed_s, time.monotonic()
        if self._obeyed_s - earlier_s > QUIET_S:
            self._hurried.set()
        return self.page.obey(control)


def serve(page: Page, listener: PageSocket, fps: float = SCREEN_FPS) -> None:
    """Run a `Server` until Ctrl+C or SIGTERM."""

    async def serve_until_terminated() -> None:
        serving = asyncio.create_task(Server(page, listener, fps).serve())
        if threading.current_thread() is not threading.main_thread():
            return await serving
        earlier = signal.signal(signal.SIGTERM, lambda *_: serving.get_loop().call_soon_threadsafe(serving.cancel))
        try:
            await serving
        finally:
            signal.signal(signal.SIGTERM, earlier)

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(serve_until_terminated())


def _read(name: str) -> str:
    return (PAGE_FOLDER / name).read_text(encoding="utf-8")
