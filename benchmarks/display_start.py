"""From starting Python to the first predicted picture, against `import torch`; and the rate that a page gets."""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
import numpy as np

from genpd.live.server import NEXT
from genpd.live.view import LENGTH_BYTES

TORCH = "import torch; print(flush=True)"
DISPLAY = """
import sys, numpy, genpd
texture = numpy.random.default_rng(0).integers(0, 256, (80, 130, 3), "uint8").repeat(4, 0).repeat(4, 1)
with genpd.PredictiveDisplay(genpd.load_predictor(sys.argv[1])) as display:
    for index in range(2):
        display.push(texture[:, 2 * index :][:, :512], index / 15)
    display.wait()
    assert display.render(0.3).state == "predicted"
    print(flush=True)
"""


@contextmanager
def python(*words: str) -> Iterator[str]:
    """Start Python, and yield the first line that it prints."""
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (line := process.stdout.readline()):
                raise SystemExit("The program under test failed.")
            yield line
        finally:
            process.terminate()


async def views(greeting: str) -> AsyncIterator[dict[str, Any]]:
    """Ask for views as the page does, and yield their headers."""
    async with aiohttp.ClientSession(re.search(r"http://\S+", greeting)[0]) as client:
        page = await client.ws_connect("/views")
        while True:
            await page.send_str(NEXT)
            message = await page.receive_bytes()
            yield json.loads(message[LENGTH_BYTES:][: int.from_bytes(message[:LENGTH_BYTES])])


async def first_picture(greeting: str) -> None:
    """Return once a view has a picture in it."""
    async for view in views(greeting):
        if view["panels"][1]["bytes"]:
            return


async def watch(greeting: str, seconds: float) -> str:
    """Describe the views that arrive once predictions have begun."""
    seen = []
    async for view in views(greeting):
        if seen or view["panels"][1]["state"] == "predicted":
            seen.append(view)
            if view["time_s"] - seen[0]["time_s"] > seconds:
                break
    p50, p99 = np.percentile([view["lag_ms"] for view in seen], [50, 99])
    return f"{len(seen) / seconds:.1f} views a second, sent {p50:.1f} ms (p99 {p99:.1f}) after the time that they show"


def start_s(words: list[str], finish: Callable[[str], object] = str) -> float:
    """Time a program until its first line, and then `finish`."""
    started_s = time.perf_counter()
    with python(*words) as line:
        finish(line)
        return time.perf_counter() - started_s


def main() -> None:
    """Print the medians of interleaved runs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", help="the source for `genpd live`")
    parser.add_argument("--model", default="warpnet")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--resolution", default="512x320")
    parser.add_argument("--seconds", type=float, default=15, help="for how long the page's rate is measured")
    args = parser.parse_args()
    live = ["-m", "genpd", "live", args.video, "--model", args.model, "--port", "0", "--resolution", args.resolution]
    undelayed = [*live, "--delay-ms", "0"]
    programs = {
        "`import torch`": lambda: start_s(["-c", TORCH]),
        "The library's first predicted picture": lambda: start_s(["-c", DISPLAY, args.model]),
        "`genpd live`: the first picture on its socket": lambda: start_s(
            undelayed, lambda line: asyncio.run(first_picture(line))
        ),
    }
    medians_s = np.median([[program() for program in programs.values()] for _ in range(args.runs)], axis=0)
    for name, seconds in zip(programs, medians_s, strict=True):
        print(f"| {name} | {seconds:.2f} s | {seconds - medians_s[0]:+.2f} s |")
    with python(*live) as line:
        print(f"`genpd live` at {args.resolution}: {asyncio.run(watch(line, args.seconds))}")


if __name__ == "__main__":
    main()
