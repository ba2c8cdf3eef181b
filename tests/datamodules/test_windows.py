from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.core.size import Size
from genpd.datamodules.windows import WindowReader, cut_windows, share_of, spread
from genpd.sources import DataSettings, Drive


class Counting(Drive):
    """Each frame is filled with its own number."""

    kind = "test"

    def __init__(self, name, ticks, fps=15):
        super().__init__(name, np.asarray(ticks) / fps, fps)
        self.decoded = []

    def content_id(self):
        return self.name

    def frame(self, index):
        self.decoded.append(index)
        return np.full((16, 16, 3), index, np.uint8)


def windows_of(*drives, **settings):
    return cut_windows(drives, DataSettings(**settings))[0]


@given(
    st.lists(st.sampled_from([1] * 20 + [0, 2, 3, 40]), max_size=200),
    st.sampled_from([10, 15, 17, 25, 29.97, 60]),
    st.integers(1, 4),
    st.integers(1, 4),
)
def test_windows_are_evenly_spaced_and_never_overlap(steps, fps, context, horizon):
    drive = Counting("a", np.cumsum([0, *steps]), fps)
    windows, skipped = cut_windows([drive], DataSettings(context=context, horizon=horizon))
    assert windows or skipped
    for window in windows:
        assert (window.context, window.horizon) == (context, horizon)
        assert np.diff(drive.times_s[window.indices]) == pytest.approx(1 / window.fps)
    indices = [index for window in windows for index in window.indices]
    assert indices == sorted(set(indices))


@pytest.mark.parametrize(("fps", "thinned", "stride"), [(10, 10, 1), (17, 17, 1), (25, 12.5, 2), (60, 15, 4)])
def test_a_source_is_thinned_by_a_whole_stride(fps, thinned, stride):
    windows = windows_of(Counting("a", range(17 * 3 * stride), fps))
    assert [(window.start, window.fps) for window in windows] == [(17 * stride * n, thinned) for n in range(3)]


@pytest.mark.parametrize("fps", [15, 30])
def test_jitter_changes_no_window(fps):
    ticks = np.arange(340) + np.random.default_rng(0).uniform(-0.3, 0.3, 340)
    jittered, clean = (windows_of(Counting("a", times, fps)) for times in (ticks, range(340)))
    assert np.array_equal([window.indices for window in jittered], [window.indices for window in clean])


@pytest.mark.parametrize(("fps", "other_fps", "thinned"), [(30, 20, 20), (30, 10, 10), (15, 5, 5), (60, 12, 12)])
def test_a_stretch_at_another_rate_is_cut_at_its_own(fps, other_fps, thinned):
    drive = Counting("a", np.cumsum([1] * 140 + [fps / other_fps] * 55 + [1] * 140), fps)
    windows = windows_of(drive)
    assert [rate for rate, _ in groupby(window.fps for window in windows)] == [15, thinned, 15]
    assert sum(window.fps == thinned for window in windows) == 3
    for window in windows:
        assert np.diff(drive.times_s[window.indices]) == pytest.approx(1 / window.fps)
    assert (np.diff(np.concatenate([window.indices for window in windows])) > 0).all()


def test_a_stretch_full_of_gaps_is_left_out_with_its_cause():
    windows, (skip,) = cut_windows([Counting("a", np.cumsum([1] * 34 + [3, 1, 1, 1] * 20))], DataSettings())
    assert ([window.start for window in windows], "frames are missing" in skip.reason) == ([0, 17], True)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(1, 60))
def test_spread_takes_the_count_and_shares_it_between_drives(lengths, count):
    windows = windows_of(*(Counting(str(n), range(17 * length)) for n, length in enumerate(lengths)))
    chosen = spread(windows, count)
    assert len(set(chosen)) == len(chosen) == min(count, len(windows))
    taken = Counter(int(window.drive.name) for window in chosen)
    assert all(taken[n] >= min(length, max(taken.values()) - 1) for n, length in enumerate(lengths))


@given(st.integers(0, 30), st.integers(1, 7))
def test_processes_share_every_item_exactly_once(count, world_size):
    assert [item for rank in range(world_size) for item in share_of(range(count), rank, world_size)] == [*range(count)]


def test_the_reader_decodes_each_frame_once_for_all_sizes_and_overlaps():
    drive = Counting("a", range(21))
    reader = WindowReader([Size(16, 16), Size(32, 16)], stretch=False)
    _, (small, large) = map(reader.read, windows_of(drive, hop=4))
    assert drive.decoded == list(range(21))
    assert [frame[0, 0, 0] for frame in small.past] == list(range(4, 13))
    assert [frame[0, 0, 0] for frame in large.future] == list(range(13, 21))
