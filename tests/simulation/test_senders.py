import av
import numpy as np
import pytest

from genpd.core.size import Size
from genpd.scenes import StreetScene
from genpd.simulation.channel import Channel
from genpd.simulation.compute import FREE
from genpd.simulation.network import Link
from genpd.simulation.old_codecs import H264, round_trip
from genpd.simulation.senders import AdaptiveSender, Capture, IntraSender, LinkSettings
from genpd.simulation.traces import Trace
from tests.footage import distance, moving_frames

FPS, SIZE = 15, Size(512, 320)
DIP = Trace("", [1, 2, 10], [4, 0.1, 4])


@pytest.fixture(scope="module")
def frames():
    scene = StreetScene(1)
    return [scene.render(index / FPS, SIZE) for index in range(4 * FPS)]


def offered_bytes(frames, link, sender):
    channel, settings = Channel(link, sender, FREE), LinkSettings()
    captures = [Capture(image, index, index / FPS, settings) for index, image in enumerate(frames)]
    return np.array([channel.step(capture, [], 0, capture.time_s).offered_bytes for capture in captures])


def adaptive_bytes(frames, trace):
    link = Link(trace)
    return offered_bytes(frames, link, AdaptiveSender(link, SIZE, FPS))


def test_adaptive_follows_the_link_within_three_frames_and_without_a_keyframe(frames):
    link = Link(DIP)
    sender, packets = AdaptiveSender(link, SIZE, FPS), []
    decode = sender.codec.decode
    sender.codec.decode = lambda data: packets.append(data) or decode(data)
    mbps = offered_bytes(frames, link, sender) * 8e-6 * FPS
    assert 1 < mbps[2 : FPS + 1].min() <= mbps.max() < 4
    assert mbps[FPS + 1 : 3 * FPS + 1].max() < 0.1  # from the first frame after it could know
    assert np.count_nonzero(mbps[2 * FPS + 3 : 3 * FPS]) == FPS - 3  # the full frame rate, once the queue has drained
    assert mbps[3 * FPS + 3 :].min() > 1
    decoder = av.CodecContext.create("h264", "r")
    keyframes = [frame.key_frame for data in packets for frame in decoder.decode(av.Packet(data))]
    assert keyframes == [True] + [False] * (len(packets) - 1)


def test_adaptive_knows_nothing_of_the_future(frames):
    dipping, steady = (adaptive_bytes(frames[: FPS + 2], trace) for trace in (DIP, Trace.constant("", 4)))
    assert (dipping == steady).tolist() == [True] * (FPS + 1) + [False]


@pytest.mark.parametrize("size", [Size(64, 48), Size(65, 47)])
def test_h264_keeps_the_colours_at_any_size(size):
    codec = H264(size, FPS, 2_000_000)
    for image in moving_frames(3, size):
        assert distance(round_trip(image, codec.encode, codec.decode).image, image) < 8


def test_the_papers_rule_rations_frames_at_or_below_5_mbps():
    link = Link(Trace("", [2, 2, 1], [5.1, 5, 9]))
    sent = offered_bytes(moving_frames(60), link, IntraSender(link, follows_paper=True))
    assert np.flatnonzero(sent).tolist() == [*range(2, 32), 40, 41]
