"""The web server: the page's files, and a WebSocket on which the page asks for one view at a time."""

import asyncio
import json
import signal
import socket
import time
from contextlib import suppress
from importlib.resources import files

from aiohttp import WSCloseCode, WSMsgType, web

from genpd.live.access import PAGE_HEADERS, own_page_only
from genpd.live.comparison import MAX_DELAY_MS
from genpd.live.pipeline import Pipeline
from genpd.live.view import View

PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/plot.js": ("plot.js", "text/javascript"),
}
NEXT = "next"
MAX_REQUEST_BYTES = 1024
HEARTBEAT_S = 20.0
SHUTDOWN_S = 0.2


class Server:
    """Serves a pipeline's newest view. A page gets one only when it asks, so nothing queues behind a slow one.

    Args:
        pipeline: Not yet started.
        listener: From `access.listen`.
        host: The name that it was bound by.
    """

    def __init__(self, pipeline: Pipeline, listener: socket.socket, host: str) -> None:
        self.pipeline = pipeline
        self.listener = listener
        self.host = host
        self._view: View | None = None
        self._changed = asyncio.Event()

    def run(self) -> None:
        """Serve until Ctrl+C or SIGTERM."""

        async def serve_until_terminated() -> None:
            serving = asyncio.create_task(self.serve())
            signal.signal(signal.SIGTERM, lambda *_: serving.get_loop().call_soon_threadsafe(serving.cancel))
            await serving

        with suppress(KeyboardInterrupt, asyncio.CancelledError):
            asyncio.run(serve_until_terminated())

    async def serve(self) -> None:
        """Serve until cancelled, or raise the error that stopped the pipeline."""
        app = web.Application(middlewares=[own_page_only(self.host)])
        app.add_routes([web.get("/views", self._talk), *(web.get(path, _page_file) for path in PAGE_FILES)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_S)
        await runner.setup()
        in_loop = asyncio.get_running_loop().call_soon_threadsafe
        errors = asyncio.Queue[Exception]()
        try:
            await web.SockSite(runner, self.listener).start()
            self.pipeline.start(lambda view: in_loop(self._show, view), lambda error: in_loop(errors.put_nowait, error))
            raise await errors.get()
        finally:
            self.pipeline.close()
            await runner.cleanup()

    def _show(self, view: View) -> None:
        self._view = view
        self._changed.set()
        self._changed.clear()

    async def _talk(self, request: web.Request) -> web.WebSocketResponse:
        page = web.WebSocketResponse(heartbeat=HEARTBEAT_S, compress=False, max_msg_size=MAX_REQUEST_BYTES)
        await page.prepare(request)
        sent = None
        with suppress(ConnectionError):
            async for message in page:
                if message.type is WSMsgType.TEXT and message.data == NEXT:
                    asked_s = time.monotonic()
                    while (view := self._view) is None or view is sent:
                        await self._changed.wait()
                    await page.send_bytes(await asyncio.to_thread(view.message, asked_s))
                    sent = view
                elif not (message.type is WSMsgType.TEXT and self._obey(message.data)):
                    await page.close(code=WSCloseCode.UNSUPPORTED_DATA)
        return page

    def _obey(self, text: str) -> bool:
        """Apply a control. Returns False for anything else."""
        try:
            control = json.loads(text)
        except (ValueError, RecursionError):
            return False
        match control:
            case {"delay_ms": int(delay_ms)} if 0 <= delay_ms <= MAX_DELAY_MS:
                self.pipeline.uplink.delay_ms = int(delay_ms)
            case {"is_cut": bool(is_cut)}:
                self.pipeline.uplink.is_cut = is_cut
            case _:
                return False
        return True


async def _page_file(request: web.Request) -> web.Response:
    name, content_type = PAGE_FILES[request.path]
    body = (files("genpd.live") / "page" / name).read_bytes()
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=PAGE_HEADERS)
