"""A camera in one process and a screen in another, joined by the tests' relay on 127.0.0.1. It needs Linux."""

import gc
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

import genpd
from genpd.teleop.keys import write_pair
from tests.teleop.relay import Relay

FPS = 30
DELAY_S = 0.02  # each way
WARM_UP_S = 3.0  # before time 0, for connecting and for the rates to rise
CLOCK_OFFSET_S, CLOCK_DRIFT = 3600.0, 1e-4  # of genpd's vehicle
CODE_BITS, CODE_PX = 16, 32
now = time.monotonic  # the same in every process of a machine, and the truth here


def frame_at(frames: np.ndarray, index: int) -> np.ndarray:
    """Play a clip forwards and backwards in turn, so that it has no cut."""
    last = len(frames) - 1
    return frames[last - abs(index % (2 * last) - last)]


def stamped(frame: np.ndarray, number: int) -> np.ndarray:
    """Write a number along a frame's top, in squares that survive coarse coding."""
    frame, bits = frame.copy(), number >> np.arange(CODE_BITS) & 1
    frame[:CODE_PX, : CODE_BITS * CODE_PX] = np.repeat(255 * bits, CODE_PX)[:, None]
    return frame


def stamp_of(frame: np.ndarray) -> int:
    """Read what `stamped` wrote."""
    squares = frame[:CODE_PX, : CODE_BITS * CODE_PX].reshape(CODE_PX, CODE_BITS, -1).mean((0, 2))
    return int((squares > 127) @ (1 << np.arange(CODE_BITS)))


class GenpdCamera:
    """A `Vehicle` in a process whose clock is an hour ahead, and gains."""

    def __init__(self, address: tuple[str, int], offer: Any, folder: Path, variant: str) -> None:
        time.monotonic = lambda: self._own(now())
        self._vehicle = genpd.Vehicle(address, key=folder / "vehicle.pem", fps=FPS, clock=time.monotonic)
        self.answer, self.close = None, self._vehicle.close

    def push(self, frame: np.ndarray, index: int, captured_s: float) -> None:
        """Send frame number `index`."""
        self._vehicle.push(frame, self._own(captured_s))

    @staticmethod
    def _own(t_s: float) -> float:
        return t_s * (1 + CLOCK_DRIFT) + CLOCK_OFFSET_S


class GenpdScreen:
    """An `Operator` with the model `variant`, or with none."""

    def __init__(self, folder: Path, variant: str) -> None:
        predictor = None if variant == "hold" else genpd.load_predictor(variant)
        self._operator = genpd.Operator(predictor, key=folder / "operator.pem", listen=("127.0.0.1", 0))
        self.address, self.offer, self.close = self._operator.address, None, self._operator.close

    def accept(self, answer: Any, first_s: float) -> None:
        """Take the camera's answer, and the time of its frame number 0."""

    def show(self, t_s: float) -> tuple[np.ndarray | None, np.ndarray | None, float]:
        """Return the picture, the newest real frame, and when that is said to have been captured."""
        shown = self._operator.render(t_s)
        return shown.image, shown.real, t_s - shown.real_age_s


def _ends(system: str) -> tuple[type, type]:
    if system == "genpd":
        return GenpdCamera, GenpdScreen
    from benchmarks.link_rival import RivalCamera, RivalScreen

    return RivalCamera, RivalScreen


@dataclass(frozen=True)
class Session:
    """One run. Frame `i` is captured at time `i / FPS - WARM_UP_S`.

    Attributes:
        system: `genpd:MODEL`, `genpd:hold`, `aiortc:VP8` or `aiortc:H264`.
        looks_s: When the screen is looked at. Where that is a capture time, the picture is compared with the truth.
        is_stamped: Whether frames carry their numbers.
    """

    system: str
    looks_s: np.ndarray
    is_stamped: bool = False

    def run(self, frames: np.ndarray, steer: Callable[[Relay, float], None], delay_s: float = DELAY_S) -> np.recarray:
        """Play `frames`, while `steer(relay, the clock's reading at time 0)` works the link.

        Returns:
            For each look: `time_s` and `drawn_s`, before and after; the newest real frame's `captured_s` as stated and
            `stamped_s` as written on it; the picture's `error` (MAD); and each process's `camera_mib`, `screen_mib`.
        """
        context = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.save(folder / "frames.npy", frames)
            write_pair(folder)
            camera, screen = (_Process(context, work, folder) for work in (self._film, self._watch))
            with closing(camera), closing(screen):
                target, offer = screen.pipe.recv()
                with Relay(target, delay_s) as relay:
                    camera.pipe.send((relay.address, offer))
                    answer = camera.pipe.recv()
                    zero_s = now() + WARM_UP_S
                    screen.pipe.send((answer, zero_s, camera.pid))
                    camera.pipe.send(zero_s)
                    steer(relay, zero_s)
                    return screen.pipe.recv()

    def _film(self, pipe: Connection, folder: Path) -> None:
        (system, variant), frames = self.system.split(":", 1), np.load(folder / "frames.npy")
        with closing(_ends(system)[0](*pipe.recv(), folder, variant)) as camera:
            pipe.send(camera.answer)
            first_s, index = pipe.recv() - WARM_UP_S, 0
            while not pipe.poll():
                frame = stamped(frame_at(frames, index), index) if self.is_stamped else frame_at(frames, index)
                sleep_until(first_s + index / FPS)
                camera.push(frame, index, first_s + index / FPS)
                index = max(index + 1, int((now() - first_s) * FPS))

    def _watch(self, pipe: Connection, folder: Path) -> None:
        (system, variant), frames = self.system.split(":", 1), np.load(folder / "frames.npy")
        with closing(_ends(system)[1](folder, variant)) as screen:
            gc.freeze()  # as `genpd receive` does
            pipe.send((screen.address, screen.offer))
            answer, zero_s, camera_pid = pipe.recv()
            screen.accept(answer, zero_s - WARM_UP_S)
            processes, rows = (psutil.Process(camera_pid), psutil.Process()), np.full((len(self.looks_s), 7), np.nan)
            for number, (row, look_s) in enumerate(zip(rows, self.looks_s, strict=True)):
                sleep_until(zero_s + look_s)
                index = (look_s + WARM_UP_S) * FPS
                is_scored, time_s = abs(index - round(index)) < 1e-6, now() - zero_s
                image, real, captured_s = screen.show(zero_s + (look_s if is_scored else time_s))
                row[:3] = time_s, now() - zero_s, captured_s - zero_s
                if self.is_stamped and real is not None:
                    row[3] = stamp_of(real) / FPS - WARM_UP_S
                if is_scored and image is not None:
                    row[4] = cv2.norm(image, frame_at(frames, round(index)), cv2.NORM_L1) / image.size
                if number % FPS == 0:
                    row[5:] = [process.memory_info().rss / 2**20 for process in processes]
            pipe.send(
                np.rec.fromarrays(rows.T, names="time_s,drawn_s,captured_s,stamped_s,error,camera_mib,screen_mib")
            )


class _Process:
    def __init__(self, context: Any, work: Callable[[Connection, Path], None], folder: Path) -> None:
        self.pipe, far = context.Pipe()
        self._process = context.Process(target=work, args=(far, folder), daemon=True)
        self._process.start()
        self.pid = self._process.pid
        far.close()

    def close(self) -> None:
        self.pipe.close()
        self._process.join(2)
        self._process.kill()


def sleep_until(t_s: float) -> None:
    """Wait for a reading of the true clock."""
    time.sleep(max(0.0, t_s - now()))
