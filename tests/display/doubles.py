"""Flat frames, and predictors whose pictures tell what they were given."""

import numpy as np

import genpd
from genpd.core.objects import AnnouncedObject
from genpd.display.executors import VirtualExecutor

FPS = 10


def flat(value, side=16):
    return np.full((side, side, 3), value, np.uint8)


def level(shown):
    return int(shown.image[0, 0, 0])


def square(time_s, lifetime_s=1.0, has_crop=True, speed=0.5):
    """A white square in the lower left quarter that moves right by half the picture a second."""
    mask, crop = np.full((8, 8), 255, np.uint8), flat(255, 8) if has_crop else None
    return AnnouncedObject(1, "car", time_s, (0, 0.5, 0.5, 1), mask, crop, (speed, 0, speed, 0), lifetime_s)


class Ramp(genpd.Predictor):
    """Draws ten times the time asked for, at any time."""

    context_frames = 3

    def __init__(self):
        super().__init__()
        self.seen = []

    def forecast(self, history):
        self.seen.append([frame.time_s for frame in history.frames])
        side = history.frames[-1].size.width

        class Forecast(genpd.Forecast):
            is_quick = True

            def at(self, t_s):
                return genpd.Frame(flat(round(10 * t_s) % 256, side), t_s)

        return Forecast()


class Counter(genpd.GridPredictor):
    """Adds one level a step, and records the levels of each context."""

    context_frames = min_context_frames = 2
    block_frames = 2

    def __init__(self):
        super().__init__()
        self.seen = []

    def rollout(self, context, horizon, fps, generator):
        self.seen.append((context[:, 0, 0, 0] * 255).round().int().tolist())
        return context[-1] + context.new_tensor(range(1, horizon + 1)).view(-1, 1, 1, 1) / 255


def virtual(predictor, cost_s=0.0, **settings):
    executor = VirtualExecutor(lambda outcome, measured_s: cost_s)
    return genpd.PredictiveDisplay(predictor, FPS, executor=executor, **settings), executor


def feed(display, *pairs):
    for value, time_s in pairs:
        display.push(flat(value), time_s)
        display.wait()
