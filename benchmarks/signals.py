"""What signals are worth in closed loop, and what they cost.

python -m benchmarks.signals loop
python -m benchmarks.signals cost
"""

import argparse
import time

import numpy as np
import psutil

from genpd import PredictiveDisplay, load_predictor
from genpd.core.size import Size
from tests.predictors.egomotion.proving_ground import Car, Driver, World, drive

FPS, DELAY_S, CALIBRATING_S = 15, 0.8, 10
VEHICLES = {
    "car, 74 degrees": (World(), {}, 9),
    "shuttle, 99 degrees": (
        World(110, 1.2, 0.08, 1.2, 8, ((4, 25),), True),
        {"speed_mps": 7, "wheelbase_m": 2, "lag_s": 0.2},
        7,
    ),
    "lorry, 56 degrees": (
        World(240, 2.2, 0, 0, 4, ((4, 45), (0.5, 17))),
        {"speed_mps": 14, "wheelbase_m": 3.5, "lag_s": 0.15},
        14,
    ),
}
RIVALS = {
    "no delay": (0.0, ()),
    "pictures alone": (DELAY_S, ()),
    "steering": (DELAY_S, ("steering",)),
    "steering, speed and gyro": (DELAY_S, ("speed_mps", "yaw_rate_rps", "steering")),
}


def loop(model: str, seconds: float) -> None:
    """Print the RMS distance from the line, after the first seconds."""
    predictor = load_predictor(model)
    for vehicle, (world, car, look_m) in VEHICLES.items():
        for rival, (delay_s, signals) in RIVALS.items():
            with PredictiveDisplay(predictor if delay_s else None, fps=FPS) as display:
                offsets_m = drive(display, world, Car(**car), Driver(look_m), delay_s, seconds, FPS, signals)
            print(f"{vehicle:20} {rival:25} {np.sqrt(np.mean(offsets_m[CALIBRATING_S * FPS :] ** 2)):.3f} m")


def cost(model: str, seconds: float, size: Size) -> None:
    """Time two displays by turns on one weaving drive, one of them with all seven signals at 200 Hz."""
    predictor, car, world = load_predictor(model), Car(), World(170 * size.width / 256, size=size, has_bonnet=True)
    pushes, memory = [], []
    with PredictiveDisplay(predictor, fps=FPS) as alone, PredictiveDisplay(predictor, fps=FPS) as helped:
        renders, forecasts = {alone: [], helped: []}, {alone: [], helped: []}
        for tick in range(round(seconds * 200)):
            now, steering = tick / 200, 0.03 * np.cos(tick / 90)
            car.advance(steering, 1 / 200)
            values = {
                "speed_mps": car.speed_mps,
                "yaw_rate_rps": car.yaw_rate_rps,
                "pitch_rate_rps": 0.0,
                "roll_rate_rps": 0.0,
            }
            pushes.append(timed(helped.push_signals, now, steering=steering, throttle=0.2, brake=0.0, **values))
            if tick % 13 == 0:
                frame = world.render(car.x, car.y, car.heading)
                for display in renders:
                    display.push(frame, now)
                    forecasts[display].append(timed(display.wait))
                memory.append(psutil.Process().memory_info().rss / 2**20)
            if tick % 13 in (4, 8) and now > 4:
                for display, times in renders.items():
                    times.append(timed(display.render, now + 0.4))
        print("In use:", *helped.calibration.signals)
    print(f"push_signals {np.median(pushes) * 1e6:.1f} us")
    for name, times in (("render", renders), ("forecast", forecasts)):
        without, with_signals = (np.median(each) * 1000 for each in times.values())
        print(f"{name} {without:.2f} ms alone, {with_signals:.2f} ms with signals: {with_signals / without:.2f}")
    print(f"memory {memory[len(memory) // 3]:.0f} MiB after a third, {memory[-1]:.0f} MiB at the end")


def timed(call, *args, **options) -> float:
    """Return the seconds that a call takes."""
    started = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["loop", "cost"])
    parser.add_argument("--model", default="warpnet")
    parser.add_argument("--seconds", type=float, default=25)
    parser.add_argument("--resolution", type=Size.parse, default="512x320")
    args = parser.parse_args()
    if args.what == "loop":
        loop(args.model, args.seconds)
    else:
        cost(args.model, args.seconds, args.resolution)
