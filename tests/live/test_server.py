import asyncio
import json
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import cv2
import numpy as np
import pytest

from genpd.display.display import Shown
from genpd.live import access
from genpd.live.comparison import Pair
from genpd.live.server import PAGE_FILES, Server
from genpd.live.uplink import Uplink
from genpd.live.view import View


class Stepped:
    """A pipeline that makes a view when it is told to. Its number is both the picture's grey and its age."""

    def __init__(self):
        self.uplink = Uplink(300)

    def start(self, publish, fail):
        self.publish = publish

    def close(self):
        pass

    def show(self, number):
        predicted = Shown(np.full((16, 16, 3), number, np.uint8), number / 1000, "predicted")
        self.publish(View(Pair(Shown(None, np.inf, "stale"), predicted), time.monotonic(), None, {}))


@asynccontextmanager
async def serving():
    pipeline = Stepped()
    with access.listen("127.0.0.1", 0) as listener:
        task = asyncio.create_task(Server(pipeline, listener, "127.0.0.1").serve())
        async with asyncio.timeout(60), aiohttp.ClientSession(access.page_url(listener)) as client:
            yield SimpleNamespace(pipeline=pipeline, client=client, port=listener.getsockname()[1])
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
                site.pipeline.show(number)
                assert await next_number(quick) == number
            assert await next_number(slow) == 90
            waiting = asyncio.create_task(next_number(slow))
            assert not (await asyncio.wait([waiting], timeout=0.1))[0], "no view is sent twice"
            site.pipeline.show(200)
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
            for path in PAGE_FILES:
                response = await site.client.get(path, headers=sent)
                assert response.status == (200 if is_allowed else 403)
            if is_allowed:
                assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
                await site.client.ws_connect("/views", headers=sent)
            else:
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await site.client.ws_connect("/views", headers=sent)

    asyncio.run(scenario())


@pytest.mark.parametrize(
    "text",
    ['{"delay_ms": -1}', '{"delay_ms": 4001}', '{"delay_ms": NaN}', '{"is_cut": "no"}', "[" * 1000, "x" * 2000, ""],
    ids=range(7),
)
def test_a_bad_control_closes_its_connection_and_changes_nothing(text):
    async def scenario():
        async with serving() as site:
            page = await site.client.ws_connect("/views")
            await page.send_json({"delay_ms": 120})
            await page.send_str(text)
            assert (await page.receive()).type is aiohttp.WSMsgType.CLOSE
            assert site.pipeline.uplink.status() == {"delay_ms": 120, "is_cut": False}

    asyncio.run(scenario())
