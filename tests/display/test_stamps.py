"""Stamps that come in bursts or with jitter, and uneven ones that are true."""

import numpy as np
import pytest

import genpd
from genpd.display.executors import VirtualExecutor
from tests.display.doubles import Ramp
from tests.footage import distance, moving_frames

FPS, LEAD, COUNT = 15, 4, 36
TRUE_S = np.arange(COUNT) / FPS
RANDOM = np.random.default_rng(0)
STAMPS_S = {
    "stall": np.where((TRUE_S > 0.95) & (TRUE_S < 1.65), 1.6 + 0.002 * (np.arange(COUNT) - 15), TRUE_S),
    "burst_at_the_start": np.where(TRUE_S < 0.45, 0.4 + 0.002 * np.arange(COUNT), TRUE_S),
    "clumps": (np.arange(COUNT) // 4 * 4 + 3) / FPS + np.arange(COUNT) % 4 * 0.002,
    "late": TRUE_S + RANDOM.uniform(0, 0.05, COUNT),
    "early_and_late": TRUE_S + RANDOM.uniform(-0.05, 0.05, COUNT),
}


def opened(predictor):
    return genpd.PredictiveDisplay(predictor, FPS, executor=VirtualExecutor(lambda *_: 0))


@pytest.mark.parametrize("kind", STAMPS_S)
def test_false_stamps_never_give_a_worse_picture_than_the_held_frame(kind):
    frames, display, ratios = moving_frames(COUNT + 2 * LEAD, (192, 128)), opened(genpd.load_predictor("flow")), []
    for index, stamp_s in enumerate(STAMPS_S[kind]):
        display.push(frames[index], stamp_s)
        display.wait()
        due = max(index, round(stamp_s * FPS)) + LEAD
        ratios.append(distance(display.render(due / FPS).image, frames[due]) / distance(frames[index], frames[due]))
    assert max(ratios) <= 1.02
    assert np.median(ratios) < 0.6


def test_uneven_stamps_that_the_pictures_bear_out_reach_the_predictor_unchanged():
    ticks = np.cumsum(np.random.default_rng(0).integers(2, 7, 20))
    frames, display = moving_frames(ticks[-1] + 1, (512, 320)), opened(predictor := Ramp())
    for tick in ticks:
        display.push(frames[tick], tick / 60)
        display.wait()
    assert predictor.seen[-1] == (ticks[-3:] / 60).tolist()
