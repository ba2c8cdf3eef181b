import sys
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from genpd.core.errors import InputError
from genpd.sources import Drive, feed
from genpd.sources.address import find_address


class Numbered(Drive):
    def content_id(self):
        return "numbered"

    def frame(self, index):
        return np.full((16, 16, 3), index, np.uint8)


def play(monkeypatch, count, work_s):
    """Play four frames at 10 FPS on a fake clock, for a consumer that takes `work_s` over each."""
    clock = SimpleNamespace(now_s=50.0)
    monkeypatch.setattr(feed, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    stop = SimpleNamespace(wait=lambda seconds: setattr(clock, "now_s", clock.now_s + seconds))
    for frame in islice(feed.DriveFeed(Numbered("four", 3 + np.arange(4) / 10, 10)).frames(stop), count):
        yield int(frame.pixels[0, 0, 0]), frame.time_s, clock.now_s - frame.time_s
        clock.now_s += work_s


def test_a_recording_plays_at_its_own_pace_in_a_loop(monkeypatch):
    numbers, times_s, lags_s = zip(*play(monkeypatch, 10, work_s=0.01), strict=True)
    assert numbers == (0, 1, 2, 3, 0, 1, 2, 3, 0, 1)
    assert times_s == pytest.approx(50 + np.arange(10) / 10)
    assert lags_s == pytest.approx([0] * 10)


@pytest.mark.parametrize("work_s", [0.17, 0.93])
def test_a_slow_machine_skips_frames_instead_of_falling_behind(monkeypatch, work_s):
    numbers, times_s, lags_s = zip(*play(monkeypatch, 50, work_s), strict=True)
    assert max(lags_s) < 0.1001
    assert (np.diff(times_s) > 0).all()
    assert numbers == tuple(round((time_s - 50) * 10) % 4 for time_s in times_s)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://me:hush@cam:554/front", "rtsp://cam:554"),
        ("RTSP:/me:hush@cam", "rtsp://cam"),
        ("rtsp://me:hush@hush@[::1]:554", "rtsp://[::1]:554"),
        ("rtsp://me:hush/hush#@cam/front", "rtsp://..."),
        ("rtsp://cam/user=me&password=hush", "rtsp://cam"),
        ("rtsp://cam?password=hush@hush", "rtsp://..."),
    ],
)
def test_a_name_has_no_password(url, name):
    address = find_address(url)
    assert address.name == name
    assert "hush" in address.target
    assert "hush" not in repr(address)


def test_an_unknown_scheme_is_refused_without_its_password():
    with pytest.raises(InputError, match=r"^rtps://cam is not a stream.*rtsp://"):
        find_address("rtps://me:hush@cam")


@pytest.mark.parametrize("path", ["/dev/shm/drive.mp4", "drive.mp4", "0.mp4", "C:/videos/a.mp4", "./0", "synthetic"])
def test_a_path_is_no_address(path):
    assert find_address(path) is None


@pytest.mark.parametrize(
    ("platform", "source", "target", "interface"),
    [
        ("linux", "2", "/dev/video2", "v4l2"),
        ("linux", "/dev/v4l/by-id/front", "/dev/v4l/by-id/front", "v4l2"),
        ("darwin", "0", "0", "avfoundation"),
        ("win32", "camera:USB Video", "video=USB Video", "dshow"),
    ],
)
def test_cameras(monkeypatch, platform, source, target, interface):
    monkeypatch.setattr(sys, "platform", platform)
    address = find_address(source)
    assert (address.target, address.format) == (target, interface)
