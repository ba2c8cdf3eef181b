import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from genpd import InputError, PredictiveDisplay, Trigger
from genpd.agents.detection import detections_from_masks, merged_mask
from genpd.agents.messages import MAX_MESSAGE_BYTES, decode_message
from genpd.agents.trigger import PAPER_TRIGGER, TriggerSettings
from genpd.scenes import StreetScene
from tests.agents.stage import FPS, ROAD, SIZE, boxed, shot

CAR = (100, 80, 60, 36)


def heard(shots, settings=None, start_s=0.0, delivered_until=math.inf):
    """Return (frame, size in bytes, object) for each message, after an empty first frame numbered -1."""
    trigger = Trigger(settings=settings or TriggerSettings())
    assert trigger.observe(ROAD, start_s - 1 / FPS, []) == []
    return [
        (index, len(message), decode_message(message))
        for index, (image, detections) in enumerate(shots)
        for message in trigger.observe(image, start_s + index / FPS, detections, delivered_until)
    ]


def error_share(announced, index, image, detections):
    """The error inside the object with the announcement drawn, over the error without."""
    canvas, mask = ROAD.copy(), merged_mask(detections, SIZE)
    announced.draw(canvas, index / FPS)
    return np.abs(canvas[mask] - image[mask].astype(int)).sum() / np.abs(ROAD[mask] - image[mask].astype(int)).sum()


def test_it_is_silent_about_what_was_there_from_the_start():
    trigger = Trigger()
    for index in range(20):
        image, detections = shot({1: (20 + 5 * index, 80, 60, 36)})
        assert trigger.observe(image, index / FPS, detections) == []


def test_a_new_object_is_announced_at_once_kept_alive_and_then_left_alone():
    settings, shots = TriggerSettings(), [shot({7: CAR})] * (3 * FPS)
    messages = heard(shots, start_s=1.8e9)
    index, size_bytes, announced = messages[0]
    assert (index, announced.id, announced.label, announced.time_s) == (0, 7, "car", 1.8e9)
    assert size_bytes <= settings.message_bytes
    frames = [index for index, *_ in messages]
    assert len(frames) <= 5
    assert np.diff(frames).max() < settings.lifetime_s * FPS
    assert settings.follow_s - settings.lifetime_s < frames[-1] / FPS <= settings.follow_s


@pytest.mark.parametrize("delivered_until", [-math.inf, 0.1], ids=["no feedback", "an outage"])
def test_until_video_returns_an_object_is_kept_alive_and_withdrawn_when_it_goes(delivered_until):
    *alive, (gone_at, _, last) = heard([shot({7: CAR})] * (5 * FPS) + [shot({})] * FPS, None, 0, delivered_until)
    assert np.diff([*(index for index, *_ in alive), 5 * FPS]).max() < TriggerSettings().lifetime_s * FPS
    assert (last.lifetime_s, gone_at) == (0, 5 * FPS + 2)


@pytest.mark.parametrize("step", [(5, 0), (-12, 2), (0, -3)])
def test_the_operator_sees_it_move_the_right_way(step):
    shots = [shot({1: (130 + step[0] * index, 80 + step[1] * index, 60, 36)}) for index in range(7)]
    announced = heard(shots[:3])[-1][2]
    assert np.multiply(announced.velocity, SIZE * 2) / FPS == pytest.approx(step * 2, abs=0.4)
    assert error_share(announced, 6, *shots[6]) < 0.25


def test_the_first_message_has_a_velocity_if_the_object_was_there_undetected():
    trigger, (before, _), (image, detections) = Trigger(), shot({1: (96, 80, 60, 36)}), shot({1: CAR})
    trigger.observe(before, 0.0, [])
    before[:] = 0  # a camera reuses its buffer
    announced = decode_message(*trigger.observe(image, 1 / FPS, detections))
    assert np.multiply(announced.velocity, SIZE * 2) / FPS == pytest.approx([4, 0, 4, 0], abs=0.3)


@pytest.mark.parametrize(("start", "wall"), [(-90, None), (30, slice(0, 120))], ids=["edge", "wall"])
def test_an_object_that_is_coming_into_view_keeps_up_on_screen(start, wall):
    shots = [shot({1: (start + 8 * index, 80, 100, 40)}, wall) for index in range(12)]
    messages = heard(shots, TriggerSettings(budget_bytes_per_s=20_000))
    latest = {index: [announced for frame, _, announced in messages if frame < index][-1] for index in range(2, 12)}
    errors = [error_share(announced, index, *shots[index]) for index, announced in latest.items()]
    assert max(errors) < 0.6
    assert np.median(errors) < 0.35
    assert error_share(messages[0][2], 11, *shots[11]) > 0.7  # so the refreshes did it


def test_an_object_that_vanishes_is_withdrawn_from_the_display():
    trigger, drawn = Trigger(), []
    with PredictiveDisplay(None, FPS) as display:
        display.push(ROAD, 0.0)
        for index, (image, detections) in enumerate([shot({}), shot({1: CAR}), *[shot({})] * 6]):
            for message in trigger.observe(image, index / FPS, detections):
                display.announce(message)
            drawn.append(not np.array_equal(display.render((index + 0.5) / FPS).image, ROAD))
    assert drawn == [False, True, True, True, False, False, False, False]


@pytest.mark.parametrize(
    "settings", [TriggerSettings(), replace(PAPER_TRIGGER, message_bytes=512)], ids=["ours", "paper"]
)
def test_a_crowd_stays_within_the_budget_and_each_member_is_announced(settings):
    rate, jitter = 1500, np.random.default_rng(0)
    places = {track: (10 + 50 * (track % 6), 10 + 45 * (track // 6)) for track in range(1, 24)}
    shots = [
        shot(
            {track: (x + int(jitter.integers(6)), y, 30, 30) for track, (x, y) in places.items() if track <= 4 * index}
        )
        for index in range(5 * FPS)
    ]
    messages = heard(shots, replace(settings, budget_bytes_per_s=rate))
    spent = np.cumsum(np.bincount([index for index, *_ in messages], [size for _, size, _ in messages]))
    assert (spent <= rate * (1 + np.arange(len(spent)) / FPS)).all()
    told = np.zeros(ROAD.shape[:2], np.uint8)
    for _, _, announced in messages:
        announced.draw_mask(told, announced.time_s)
    assert all(told[y + 15, x + 18] for x, y in places.values())


def test_the_papers_trigger_sends_one_merged_mask_and_nothing_more():
    shots = [shot({1: CAR}), *[shot({1: CAR, 2: (10, 10, 30, 20), 3: (250, 150, 40, 40)})] * 10]
    _, (index, size_bytes, announced) = heard(shots, PAPER_TRIGGER)
    assert (index, announced.label, announced.crop, announced.velocity) == (1, "", None, (0, 0, 0, 0))
    assert size_bytes <= MAX_MESSAGE_BYTES
    coverage = np.zeros(ROAD.shape[:2], np.uint8)
    announced.draw_mask(coverage, announced.time_s)
    assert np.array_equal(coverage > 127, merged_mask(shots[1][1][1:], SIZE))


def test_messages_fit_the_display_whatever_the_cameras_resolution():
    scene, trigger = StreetScene(1), Trigger()
    trigger.observe(scene.render(2.0, (1024, 640)), 2.0, [])
    view = scene.view(2.05, (1024, 640))
    objects = [
        decode_message(message)
        for message in trigger.observe(view.image, 2.05, detections_from_masks(view.instances, view.classes))
    ]
    truth = scene.view(2.05, (256, 160))
    empty = scene.render(2.05, (256, 160), without=truth.classes)
    canvas, inside = empty.copy(), np.isin(truth.instances, [announced.id for announced in objects])
    for announced in objects:
        announced.draw(canvas, 2.05)
    errors = [np.abs(image[inside] - truth.image[inside].astype(int)).mean() for image in (canvas, empty)]
    assert errors[0] < 0.4 * errors[1]


def test_a_repeated_time_a_clock_that_steps_back_and_a_new_size_are_ordinary():
    trigger, (image, detections) = Trigger(), shot({1: CAR})
    trigger.observe(ROAD, 100.0, [])
    assert len(trigger.observe(image, 100.0, detections)) == 1
    assert trigger.observe(image, 5.0, detections) == []
    (message,) = trigger.observe(image[:100, :100], 5.05, [boxed(10, 10, 60, 60, track=2, score=1)])
    assert decode_message(message).velocity == (0, 0, 0, 0)
    trigger.reset()
    assert trigger.observe(image, 0.0, [boxed(*CAR, track=3, score=1)]) == []


def test_mistakes_are_explained():
    mistakes = {
        "no detector": (ROAD, 0.0),
        "uint8 RGB": (ROAD / 255, 0.0, []),
        "finite": (ROAD, float("nan"), []),
        "inside the 320x200 frame": (ROAD, 0.0, [boxed(300, 10, 40, 40)]),
        "Give each its own": (ROAD, 0.0, [boxed(10, 10, 40, 40, track=0), boxed(90, 10, 40, 40, track=0)]),
        r"ids \[-1\]": (ROAD, 0.0, [boxed(10, 10, 40, 40, track=-1)]),
    }
    for message, arguments in mistakes.items():
        with pytest.raises(InputError, match=message):
            Trigger().observe(*arguments)
    for name, value in {
        "message_bytes": 4096,
        "budget_bytes_per_s": 100,
        "history_frames": 0,
        "follow_s": float("nan"),
    }.items():
        with pytest.raises(InputError, match=f"`{name}`"):
            TriggerSettings(**{name: value})


def test_the_trigger_and_the_display_import_no_detector_or_diffusion_library():
    program = """
import sys
import genpd
from tests.agents.stage import ROAD, shot

trigger, (image, detections) = genpd.Trigger(), shot({1: (100, 80, 60, 36)})
trigger.observe(ROAD, 0.0, [])
with genpd.PredictiveDisplay(genpd.load_predictor("warpnet")) as display:
    display.push(ROAD, 0.0)
    display.announce(*trigger.observe(image, 0.1, detections))
    assert display.render(0.15).objects
genpd.load_detector
print(*{"ultralytics", "diffusers", "transformers", "lightning"} & sys.modules.keys(), end="")
"""
    assert (
        subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2]
        ).stdout
        == ""
    )
