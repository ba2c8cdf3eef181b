import numpy as np

from genpd.datamodules.simulation import cut_clips, plan_episodes
from genpd.simulation.scenario import Scenario
from genpd.simulation.traces import load_trace
from genpd.sources.synthetic import SceneDrive


def spans(clips):
    return [(clip.start, len(clip.indices), clip.fps) for clip in clips]


def test_drives_are_thinned_and_cut_at_gaps_and_at_the_longest_clip():
    drive = SceneDrive(0, 10, 30)
    drive.times_s, drive.is_even = drive.times_s.copy(), False
    drive.times_s[200:] += 1
    clips, skipped = cut_clips([drive], 15, False, 3.2, ())
    assert spans(clips) == [(0, 48, 15), (96, 48, 15), (200, 48, 15)]
    assert "6 frames" in skipped[0].reason


def test_the_papers_scenario_replays_every_frame_in_whole_segments():
    assert spans(cut_clips([SceneDrive(0, 1.5, 30)], 20, True, 300, ())[0]) == [(0, 40, 20)]


def test_what_was_trained_on_is_left_out():
    clips, skipped = cut_clips(
        [SceneDrive(seed, 4, 15) for seed in range(2)], 15, False, 300, ["scene:0", "scene:1@40"]
    )
    assert (spans(clips), [skip.reason[:9] for skip in skipped]) == ([(40, 20, 15)], ["60 frames", "40 frames"])


def test_offsets_cover_the_trace_and_depend_on_the_clip_and_the_seed_alone():
    clips, trace = (
        cut_clips([SceneDrive(seed, 1, 15) for seed in range(2)], 15, False, 300, ())[0],
        load_trace("fading_5g"),
    )

    def offsets_s(clips, seed):
        return np.array([episode.offset_s for episode in plan_episodes(clips, Scenario(trace), 4, seed)])

    assert (offsets_s(clips, 0) * 4 // trace.duration_s).tolist() == [0, 1, 2, 3] * 2
    assert offsets_s(clips, 0)[4:].tolist() == offsets_s(clips[1:], 0).tolist()
    assert len({*offsets_s(clips, 0), *offsets_s(clips, 1)}) == 16


def test_a_stretch_at_another_rate_keeps_its_own():
    drive = SceneDrive(0, 4, 30)
    drive.times_s, drive.is_even = drive.times_s.copy(), False
    drive.times_s[80:] = drive.times_s[80] + np.arange(40) / 10
    assert spans(cut_clips([drive], 15, False, 300, ())[0]) == [(0, 41, 15), (81, 39, 10)]
