"""The real link on sockets, in real time, for the figures in docs/deploy.md. Run it as `python -m benchmarks.link`.

Nothing else should be running. The rival needs `pip install aiortc`.
"""

import argparse
import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import numpy as np

import genpd
from benchmarks.link_session import DELAY_S, FPS, WARM_UP_S, Session, frame_at, sleep_until
from genpd.core.size import Size
from genpd.simulation.clocks import VirtualClock
from genpd.simulation.network import Network
from genpd.simulation.traces import load_trace
from genpd.simulation.traces.trace import Trace
from genpd.sources.drive import fit
from tests.teleop.relay import Relay

SIZE, SOAK_SIZE = Size(640, 360), Size(1280, 720)
MAX_FRAMES = 300
WARM_UP_MBPS, RECOVERY_MBPS = 20.0, 5.0
FRESH_S = 0.15


def read_frames(path: Path, size: Size) -> np.ndarray:
    """Decode a clip beforehand. It is played at `FPS`, whatever its own rate."""
    with av.open(str(path)) as container:
        frames = itertools.islice(container.decode(video=0), MAX_FRAMES)
        return np.stack([fit(frame.to_ndarray(format="rgb24"), size) for frame in frames])


def read_stretch(path: str, start_s: float, seconds: float) -> Trace:
    """Return part of a trace in steps of 100 ms, after a fast link for the warm-up."""
    trace = load_trace(path)
    rates = [trace.mean_mbps(t_s, t_s + 0.1) for t_s in start_s + np.arange(0, seconds + 1, 0.1)]
    return Trace(trace.name, 0.1, np.round([WARM_UP_MBPS] * round(WARM_UP_S / 0.1) + rates, 6))


def rate_mbps(stretch: Trace, t_s: float) -> float:
    """Return the rate at a session's time."""
    return float(stretch.rates_mbps[min(int((t_s + WARM_UP_S) / 0.1), len(stretch.rates_mbps) - 1)])


def replay(stretch: Trace, loss: float, relay: Relay, zero_s: float) -> None:
    """Have the relay follow a trace."""
    relay.mbps = lambda now_s: rate_mbps(stretch, now_s - zero_s)
    sleep_until(zero_s)
    relay.loss = loss


def looks(seconds: float) -> np.ndarray:
    """Look at each capture time, where the truth is known, and at a random time between, for an unbiased age."""
    captures_s = np.arange(round(seconds * FPS)) / FPS
    return np.stack([captures_s, captures_s + np.random.default_rng(0).random(len(captures_s)) / FPS], 1).ravel()


def simulated_ages_s(frames: np.ndarray, stretch: Trace, loss: float, looks_s: np.ndarray) -> np.ndarray:
    """Run the same two ends on the modelled network, where each job is charged the time that it took."""
    clock = VirtualClock(-WARM_UP_S)
    clock.cost_s = lambda task, outcome, measured_s: measured_s
    network = Network(clock, stretch, DELAY_S, offset_s=WARM_UP_S, loss=loss)
    pushes = range(math.ceil((looks_s[-1] + WARM_UP_S) * FPS))
    with (
        genpd.Operator(None, listen=network.operator, executors=clock.executor) as operator,
        genpd.Vehicle(network.vehicle, fps=FPS, clock=clock.now_s, executors=clock.executor) as vehicle,
    ):
        for index in pushes:
            t_s = index / FPS - WARM_UP_S
            clock.call_at(t_s, partial(vehicle.push, frame_at(frames, index), t_s))
        ages_s = []
        for t_s in looks_s:
            clock.run_until(t_s)
            ages_s.append(operator.render(t_s).real_age_s)
    return np.array(ages_s)


def traces(arguments: argparse.Namespace) -> None:
    """Compare age and error with the rival's, and the mean age with the simulator's."""
    looks_s, pooled = looks(arguments.seconds), {system: [] for system in arguments.systems}
    print("Ages in ms. * leaves out the stretches at zero.\n")
    print(
        "| Trace | System | Median age* | p95* | p95 | Mean | Mean, simulated | Error* | Error |\n" + "|---" * 9 + "|"
    )

    def print_row(name: str, system: str, measures: np.ndarray) -> None:
        ages_ms, rates_mbps, simulated_ms, errors = measures
        is_up = rates_mbps > 0
        figures = *np.percentile(ages_ms[is_up], [50, 95]), np.percentile(ages_ms, 95), ages_ms.mean()
        cells = [f"{figure:.0f}" if figure > 0 else "" for figure in (*figures, simulated_ms.mean())]
        print(
            f"| {name} | {system} | {' | '.join(cells)} | {errors[is_up].mean():.2f} | {errors.mean():.2f} |",
            flush=True,
        )

    for path, video in zip(arguments.trace, itertools.cycle(arguments.video)):
        frames, stretch = read_frames(video, SIZE), read_stretch(path, arguments.start, arguments.seconds)
        for system in arguments.systems:
            seen = Session(system, looks_s).run(frames, partial(replay, stretch, arguments.loss))
            aged, is_ours = seen[1::2], system.startswith("genpd")
            rates_mbps = [rate_mbps(stretch, t_s) for t_s in aged.time_s]
            simulated_s = (
                simulated_ages_s(frames, stretch, arguments.loss, looks_s[1::2]) if is_ours else 0 * aged.time_s
            )
            measures = np.array(
                [1000 * (aged.time_s - aged.captured_s), rates_mbps, 1000 * simulated_s, seen.error[::2]]
            )
            pooled[system].append(measures)
            print_row(stretch.name, system, measures)
    for system, parts in pooled.items():
        print_row("All", system, np.hstack(parts))


def clock(arguments: argparse.Namespace) -> None:
    """Compare the stated age with the one that the number on the frame gives, with clocks an hour apart."""
    frames = read_frames(arguments.video[0], SIZE)
    for path, system in itertools.product(arguments.trace, arguments.systems):
        stretch = read_stretch(path, arguments.start, arguments.seconds)
        seen = Session(system, looks(arguments.seconds), True).run(frames, partial(replay, stretch, arguments.loss))
        wrong_ms = 1000 * abs(seen.captured_s - seen.stamped_s)
        print(f"{stretch.name}, {system}: wrong by {np.median(wrong_ms):.2f} ms, at most {wrong_ms.max():.2f} ms")


def recovery(arguments: argparse.Namespace) -> None:
    """Time the first fresh picture after an outage that queues packets or drops them, and ends on a new port."""
    frames = read_frames(arguments.video[0], SIZE)

    def cut(is_dropping: bool, relay: Relay, zero_s: float) -> None:
        relay.mbps = lambda now_s: 0.0 if 0 < now_s - zero_s < arguments.seconds else RECOVERY_MBPS
        sleep_until(zero_s)
        relay.is_cut, relay.loss = is_dropping, arguments.loss
        sleep_until(zero_s + arguments.seconds - DELAY_S)
        relay.change_port()
        sleep_until(zero_s + arguments.seconds)
        relay.is_cut = False

    for system, is_dropping in itertools.product(arguments.systems, (False, True)):
        seen = Session(system, arguments.seconds + np.arange(0.001, 3, 0.01)).run(frames, partial(cut, is_dropping))
        fresh_s = seen.drawn_s[seen.time_s - seen.captured_s < FRESH_S] - arguments.seconds
        result = f"a fresh picture after {fresh_s[0]:.2f} s" if len(fresh_s) else "no fresh picture in 3 s"
        print(f"{system}, {arguments.seconds:g} s {'dropped' if is_dropping else 'queued'}: {result}", flush=True)


def soak(arguments: argparse.Namespace) -> None:
    """Follow memory, and the time from `push` until a 60 Hz screen has drawn the frame, at 720p with no shaping."""
    frames = read_frames(arguments.video[0], SOAK_SIZE)
    for system in arguments.systems:
        seen = Session(system, np.arange(0.001, arguments.seconds, 1 / 60.3)).run(frames, lambda *_: None, delay_s=0)
        new = seen[1:][np.diff(seen.captured_s) > 0.5 / FPS]
        spread_ms = np.percentile(1000 * (new.drawn_s - new.captured_s), [50, 95, 99, 100])
        print(f"{system}: {len(new) / arguments.seconds:.1f} FPS")
        print("  push to picture: median {:.0f}, p95 {:.0f}, p99 {:.0f}, worst {:.0f} ms".format(*spread_ms))
        for end in ("camera", "screen"):
            fifths = (f"{np.nanmedian(part):.0f}" for part in np.array_split(seen[f"{end}_mib"], 5))
            print(f"  the {end}'s MiB, in each fifth of the time: {' '.join(fifths)}")


def main() -> None:
    """Run one of the measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(required=True)
    defaults: dict[Callable, tuple[float, list[str]]] = {
        traces: (60, ["genpd:warpnet", "aiortc:VP8", "aiortc:H264"]),
        clock: (60, ["genpd:hold"]),
        recovery: (60, ["genpd:warpnet"]),
        soak: (600, ["genpd:warpnet"]),
    }
    for measure, (seconds, systems) in defaults.items():
        command = subparsers.add_parser(measure.__name__, help=measure.__doc__)
        command.set_defaults(measure=measure)
        command.add_argument("--video", type=Path, nargs="+", required=True, help="30 FPS clips, one for each trace")
        command.add_argument("--seconds", type=float, default=seconds)
        command.add_argument("--systems", nargs="+", default=systems, help="genpd:MODEL, genpd:hold or aiortc:CODEC")
        if measure is not soak:
            command.add_argument("--loss", type=float, default=0.0, help="the share of packets lost, each way")
        if measure in (traces, clock):
            command.add_argument("--trace", nargs="+", required=True)
            command.add_argument("--start", type=float, default=0.0, help="seconds into each trace")
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
