import asyncio
import json
import time
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import aiohttp
import cv2
import numpy as np
import pytest

from genpd.display.shown import Shown
from genpd.live import access
from genpd.live.server import Server
from genpd.live.view import PageView, Panel


class Stepped:
    """A page whose view changes when it is told to. Its number is both the picture's grey and its age."""

    command = "live"

    def __init__(self):
        self.controls = []
        self.show(0)

    def show(self, number):
        predicted = Shown(np.full((16, 16, 3), number, np.uint8), number / 1000, "predicted")
        self._view = PageView(time.monotonic(), [Panel("none", Shown(None, np.inf, "stale")), Panel("one", predicted)])

    def view(self, now):
        return self._view

    def obey(self, control):
        self.controls.append(control)
        return control == {"good": 1}


@asynccontextmanager
async def serving(token=None):
    page = Stepped()
    with access.listen("127.0.0.1", 0) as listener:
        url, listener.token = listener.url, token
        task = asyncio.create_task(Server(page, listener).serve())
        async with asyncio.timeout(60), aiohttp.ClientSession(url) as client:
            yield SimpleNamespace(page=page, client=client, port=listener.socket.getsockname()[1])
        task.cancel()
        await asyncio.wait([task])


async def next_number(page):
    await page.send_str("next")
    message = await page.receive_bytes()
    end = 4 + int.from_bytes(message[:4])
    missing, panel = json.loads(message[4:end], parse_constant=pytest.fail)["panels"]
    assert (missing["bytes"], panel["bytes"]) == (0, len(message) - end)
    assert cv2.imdecode(np.frombuffer(message[end:], np.uint8), cv2.IMREAD_COLOR).mean() == pytest.approx(
        panel["age_ms"], abs=1
    )
    return round(panel["age_ms"])


def test_a_slow_page_gets_the_newest_view_and_holds_up_no_other():
    async def scenario():
        async with serving() as site:
            slow, quick = [await site.client.ws_connect("/views") for _ in range(2)]
            for number in range(10, 100, 10):
                site.page.show(number)
                while await next_number(quick) != number:
                    pass
            assert await next_number(slow) == 90
            waiting = asyncio.create_task(next_number(slow))
            assert not (await asyncio.wait([waiting], timeout=0.1))[0], "no view is sent twice"
            site.page.show(200)
            assert await waiting == 200

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ({}, True),
        ({"Origin": "http://127.0.0.1:{port}"}, True),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, True),  # through a tunnel
        ({"Host": "[::1]:{port}"}, True),
        ({"Origin": "http://other.example"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
        ({"Host": "other.example:{port}", "Origin": "http://other.example:{port}"}, False),
        ({"Host": "127.0.0.1.other.example"}, False),
    ],
)
def test_only_our_own_page_is_served(headers, is_allowed):
    async def scenario():
        async with serving() as site:
            sent = {name: value.format(port=site.port) for name, value in headers.items()}
            for path in ("/", "/screen.js", "/page.css"):
                response = await site.client.get(path, headers=sent)
                assert response.status == (200 if is_allowed else 403)
            if is_allowed:
                assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
                await site.client.ws_connect("/views", headers=sent)
            else:
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await site.client.ws_connect("/views", headers=sent)

    asyncio.run(scenario())


@pytest.mark.parametrize("text", ['{"bad": 1}', "[" * 1000, "x" * 2000, ""], ids=range(4))
def test_a_bad_control_closes_its_connection(text):
    async def scenario():
        async with serving() as site:
            browser = await site.client.ws_connect("/views")
            await browser.send_json({"good": 1})
            await browser.send_str(text)
            assert (await browser.receive()).type is aiohttp.WSMsgType.CLOSE
            assert site.page.controls[0] == {"good": 1}

    asyncio.run(scenario())


@pytest.mark.parametrize(("address", "has_token"), [("127.0.0.1", False), ("::1", False), ("0.0.0.0", True)])
def test_a_page_has_a_new_token_unless_it_is_on_loopback(address, has_token):
    bound = SimpleNamespace(getsockname=lambda: (address, 8765))
    first, second = (access.PageSocket(address, bound) for _ in range(2))
    assert (first.url != second.url, first.url.endswith(f"?token={first.token}")) == (has_token, has_token)


@pytest.mark.parametrize("query", ["", "?token=", "?token=secre", "?token=%C3%A9", "?token=secret"])
def test_nothing_is_shown_without_the_token(query):
    async def scenario():
        async with serving("secret") as site:
            is_right = query == "?token=secret"
            assert (await site.client.get(f"/{query}")).status == (200 if is_right else 403)
            assert (await site.client.get("/live.html")).status == 404
            with nullcontext() if is_right else pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await site.client.ws_connect(f"/views{query}")

    asyncio.run(scenario())
