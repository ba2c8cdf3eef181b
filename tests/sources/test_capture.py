import itertools
import socket
import threading
import time
from contextlib import contextmanager

import av
import numpy as np
import pytest

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.sources import capture
from genpd.sources.address import find_address
from genpd.sources.capture import CaptureFeed
from genpd.sources.capture_clock import CaptureClock
from tests.footage import distance, moving_frames
from tests.senders import FPS, PASSWORD, X264, RtspCamera, UdpSender, number_of, wait_for


@contextmanager
def watching(url, size=None, latency_s=None):
    feed, frames, stop = CaptureFeed(find_address(url), size, latency_s), [], threading.Event()
    threading.Thread(target=lambda: [frames.append(frame) for frame in feed.frames(stop)], daemon=True).start()
    try:
        yield feed, frames
    finally:
        stop.set()


@pytest.mark.parametrize(("kind", "held_frames"), [(RtspCamera, 1), (UdpSender, 2)])
def test_only_the_demuxer_holds_frames_back(kind, held_frames, monkeypatch):
    for name in ("READ_TIMEOUT_S", "OPEN_TIMEOUT_S", "MAX_BACKLOG_S"):
        monkeypatch.setattr(capture, name, 600)  # so that no timeout flushes a buffer
    with kind() as sender, watching(sender.url) as (_, frames):
        sender.start()
        wait_for(lambda: len(frames) > 3)
        sender.limit = len(sender.sent_s) + FPS
        wait_for(lambda: number_of(frames[-1].pixels) >= sender.limit - 1 - held_frames)
        assert frames[0].fps == pytest.approx(FPS)
        assert set(np.diff([number_of(frame.pixels) for frame in frames])) == {1}
        assert (np.diff([frame.time_s for frame in frames]) > 0).all()


@pytest.mark.parametrize("kind", [RtspCamera, UdpSender])
def test_waits_for_a_stream_and_finds_it_again_at_another_size(kind, monkeypatch, caplog):
    monkeypatch.setattr(capture, "OPEN_TIMEOUT_S", 2)
    monkeypatch.setattr(capture, "READ_TIMEOUT_S", 0.5)
    with kind() as sender, watching(sender.url) as (feed, frames):
        wait_for(lambda: "No video from" in feed.trouble)
        for size in (Size(192, 128), Size(96, 64)):
            sender.start(size)
            wait_for(lambda size=size: frames and frames[-1].pixels.shape[1::-1] == size and not feed.trouble)
            sender.stop()
            assert "Trying again" in wait_for(lambda: feed.trouble)
    assert "is sending video" in caplog.text
    assert PASSWORD not in caplog.text


def test_resizes():
    with RtspCamera() as camera, watching(camera.url, Size(64, 64)) as (_, frames):
        camera.start()
        assert wait_for(lambda: frames)[0].pixels.shape == (64, 64, 3)


def test_a_wrong_password_is_final_and_not_repeated():
    with RtspCamera() as camera:
        camera.start()
        feed = CaptureFeed(find_address(camera.url.replace(PASSWORD, "guess")))
        with pytest.raises(InputError, match=r"401.*password") as raised:
            next(feed.frames(threading.Event()))
    assert "guess" not in str(raised.value)
    assert raised.value.__suppress_context__


def dated(stamps_s, arrivals_s):
    clock = CaptureClock()
    return [clock.capture_time_s(*times) for times in zip(stamps_s, arrivals_s, strict=True)]


def test_a_burst_keeps_its_spacing_and_its_age():
    stamps_s = 7 + np.arange(5) / 10
    assert dated(stamps_s, [100, 100.4, 100.4, 100.4, 100.4]) == pytest.approx(stamps_s + 93, abs=1e-3)


@pytest.mark.parametrize("stamps_s", [[7, 7.1, 0, 0.1], [7, 7.1, 900, 900.1], [7, 7, 7, 7], [None] * 4])
def test_timestamps_that_jump_or_are_missing_do_not_misdate_frames(stamps_s):
    arrivals_s = [100, 100.1, 100.2, 100.3]
    assert dated(stamps_s, arrivals_s) == pytest.approx(arrivals_s)


@pytest.mark.parametrize("speed", [0.9998, 1.0002])
def test_a_drifting_clock_builds_up_no_age(speed):
    arrivals_s = np.arange(3600.0)
    assert dated(arrivals_s * speed, arrivals_s) == pytest.approx(arrivals_s, abs=1e-6)


def test_a_delay_once_measured_is_not_forgotten():
    stamps_s = np.arange(0, 3600, 0.1)
    arrivals_s = stamps_s + 3 * (stamps_s > 1)
    assert arrivals_s[-1] - dated(stamps_s, arrivals_s)[-1] == pytest.approx(3, abs=0.001)


def test_a_stated_latency_is_doubted_after_a_restart_from_behind():
    clock = CaptureClock(latency_s=0.1)
    assert [clock.capture_time_s(*times) for times in ((0, 50), (1, 54))] == pytest.approx([49.9, 50.9])
    assert clock.is_delay_known
    clock.capture_time_s(0, 60)
    assert not clock.is_delay_known
    assert "3.0 s behind" in clock.doubt


@pytest.mark.parametrize(("delay_s", "is_known"), [(0.7, True), (-0.2, False), (1.7e9, False)])
def test_rtcp_times_are_believed_only_from_a_clock_that_is_set(delay_s, is_known):
    clock = CaptureClock()
    for stamp_s in range(5):
        clock.report(stamp_s, 100 + stamp_s - delay_s)
        time_s = clock.capture_time_s(stamp_s, 100 + stamp_s)
    assert (clock.is_delay_known, time_s) == (is_known, pytest.approx(104 - delay_s * is_known))


@pytest.mark.parametrize(("latency_s", "reported_s"), [(None, None), (0.5, None), (None, 1.0)])
def test_a_cameras_delay_is_known_from_an_option_or_from_rtcp(latency_s, reported_s):
    with RtspCamera(reported_s) as camera, watching(camera.url, latency_s=latency_s) as (feed, frames):
        camera.start()
        wait_for(lambda: len(frames) > 5)
    last, known_s = frames[-1], latency_s or reported_s
    assert (last.is_delay_known, bool(feed.notes)) == (bool(known_s), not known_s)
    if reported_s:
        assert last.time_s == pytest.approx(camera.started_s + number_of(last.pixels) / FPS - reported_s, abs=0.03)


def test_a_raw_streams_last_frame_is_not_dated_when_the_wait_for_another_ends():
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.options = 64, 48, "yuv420p", X264
    images, sent = moving_frames(30, px_per_frame=4), []
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        watching(f"tcp://127.0.0.1:{listener.getsockname()[1]}") as (feed, frames),
        listener.accept()[0] as client,
    ):
        for image in itertools.cycle(images):
            sent.append(image)
            client.sendall(b"".join(map(bytes, encoder.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))))
            time.sleep(0.05)
            if len(frames) > 2:
                break
        wait_for(lambda: distance(frames[-1].pixels, sent[-2]) < distance(sent[-1], sent[-2]) / 2)
        ended_s = time.monotonic()
        client.close()
        wait_for(lambda: feed.trouble)
    assert frames[-1].time_s < ended_s
