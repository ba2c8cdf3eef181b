import gc
import weakref

import pytest

from genpd.core.size import Size
from genpd.link.codecs import H264, Unchanged
from genpd.link.messages import MalformedError
from tests.footage import distance, moving_frames


@pytest.mark.parametrize("size", [Size(64, 48), Size(65, 47)])
def test_h264_keeps_the_colours_at_any_size(size):
    encode, decode = H264().encoder(size, 15), H264().decoder(size)
    for image in moving_frames(3, size):
        assert distance(decode(encode(image, 10_000))(), image) < 10


def test_no_budget_is_met_with_a_grey_or_frozen_picture():
    size = Size(320, 192)
    encode, decode = H264().encoder(size, 30), H264().decoder(size)
    for image in moving_frames(1, size) + moving_frames(2, size, seed=1):
        assert distance(decode(encode(image, 1))(), image) < 20


@pytest.mark.parametrize("size", [Size(80, 48), Size(640, 480)])
def test_a_picture_of_another_size_than_was_declared_is_refused(size):
    data = H264().encoder(size, 15)(moving_frames(1, size)[0], 500)
    with pytest.raises(MalformedError):
        H264().decoder(Size(64, 48))(data)


def test_unchanged_frames_that_never_arrive_go_with_their_stream():
    codec, image = Unchanged(), moving_frames(1)[0].copy()
    codec.encoder(Size(64, 48), 15)(image, 0)
    lost, image = weakref.ref(image), None
    gc.collect(0)
    assert lost() is None
