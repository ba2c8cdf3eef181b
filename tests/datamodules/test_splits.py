"""Seen and unseen footage, on real files."""

import cv2
import numpy as np
import pytest

from genpd import InputError
from genpd.core.digests import fingerprint
from genpd.datamodules.seen import Seen
from genpd.datamodules.splits import GAP_S, choose_unseen, chose_checkpoint, record_of, split, unseen_scenes
from genpd.datamodules.windows import cut_windows, spread
from genpd.sources import DataSettings, find_footage
from genpd.sources.video import VideoDrive
from tests.footage import moving_frames, save_frames, save_video

SIZE = (128, 80)
BLACK = [np.zeros((80, 128, 3), np.uint8)]


def frames(count, seed):
    return moving_frames(count, SIZE, px_per_frame=3, seed=seed)


def windows_in(*paths, hop=None, journey=None):
    settings = DataSettings(fps=15, hop=hop)
    drives = find_footage([str(path) for path in paths], settings).drives
    for drive in drives if journey else ():
        drive.journey = journey(drive.name)
    return cut_windows(drives, settings)[0]


def names(windows):
    return {window.drive.name for window in windows}


def unseen_starts(path, record):
    return [window.start for window in choose_unseen(windows_in(path), record).windows]


@pytest.fixture
def record(tmp_path):
    return record_of(windows_in(save_video(tmp_path / "trained.mp4", frames(136, seed=1)[34:102])))


@pytest.mark.parametrize("kind", ["remuxed", "re-encoded", "resized", "trimmed", "as frames", "half the rate"])
def test_a_copy_of_training_footage_is_left_out(tmp_path, record, kind):
    original, path = frames(136, seed=1)[34:102], tmp_path / "copy.mkv"
    copy = {
        "remuxed": lambda: save_video(path, original),
        "re-encoded": lambda: save_video(path, original, options={"crf": "32"}),
        "resized": lambda: save_video(path, [cv2.resize(frame, (96, 48)) for frame in original]),
        "trimmed": lambda: save_video(path, original[11:-20]),
        "as frames": lambda: save_frames(tmp_path / "copy", original[:-1], "{:03}.jpg"),
        "half the rate": lambda: save_video(path, original[1::2], fps=8),
    }[kind]()
    other = save_video(tmp_path / "other.mp4", frames(34, seed=2))
    chosen = choose_unseen(windows_in(copy, other), record, 2)
    assert (names(chosen.windows), chosen.available, [skip.name for skip in chosen.skipped]) == ({"other"}, 2, ["copy"])


@pytest.mark.parametrize("budget", [400, 1])
def test_of_a_longer_recording_only_the_part_that_was_trained_on_is_left_out(tmp_path, monkeypatch, budget):
    monkeypatch.setattr("genpd.datamodules.seen.HASH_BUDGET", budget)
    whole = frames(136, seed=1)
    record = record_of(windows_in(save_video(tmp_path / "part.mp4", whole[42:94])))
    assert unseen_starts(save_video(tmp_path / "whole.mp4", whole), record) == [0, 17, 102, 119]


def test_of_short_footage_a_copy_is_left_out_whole_however_few_clips_were_used(tmp_path):
    record = record_of(windows_in(save_video(tmp_path / "a.mp4", frames(136, seed=1))), training_clips=1)
    assert unseen_starts(save_video(tmp_path / "copy.mkv", frames(136, seed=1)), record) == []


def test_of_long_footage_only_the_clips_used_are_decoded_and_their_copies_are_recognised(tmp_path, monkeypatch):
    monkeypatch.setattr("genpd.datamodules.seen.HASHED_WHOLE_S", 1)
    original, decoded, decode = frames(340, seed=1), set(), VideoDrive.frame
    windows = windows_in(save_video(tmp_path / "a.mp4", original))
    earlier = record_of(windows_in(save_video(tmp_path / "other.mp4", frames(17, seed=2))))
    monkeypatch.setattr(VideoDrive, "frame", lambda drive, index: decoded.add(index) or decode(drive, index))
    parts = split(windows, windows, earlier, validation_clips=1, training_clips=2)
    used = spread(parts.training, 2)
    assert decoded == {index for window in [*used, *parts.validation] for index in window.indices}
    assert min(unseen_starts(tmp_path / "a.mp4", parts.record)) > parts.training[-1].start

    copy = save_video(tmp_path / "copy.mkv", original[17:], options={"crf": "30"})
    assert {window.start - 17 for window in used}.isdisjoint(unseen_starts(copy, parts.record))
    marked = {window.start + 17 for window in chose_checkpoint(windows_in(copy), parts.record)}
    assert parts.validation[0].start in marked


def test_of_long_footage_no_copy_of_a_clip_that_is_used_is_validated_on(tmp_path, monkeypatch):
    monkeypatch.setattr("genpd.datamodules.seen.HASHED_WHOLE_S", 1)
    for name, seed in {"a.mp4": 1, "b.mkv": 1, "c.mp4": 2}.items():
        save_video(tmp_path / name, frames(102, seed))
    windows = windows_in(tmp_path)
    parts = split(windows, windows, frozenset(), training_clips=2)
    used, _ = spread(parts.training, 2)
    assert (used.drive.name, names(parts.validation)) == ("a", {"b"})
    assert used.start not in [window.start for window in parts.validation]


def test_two_drives_that_begin_and_end_in_black_are_two(tmp_path):
    first, second = (save_frames(tmp_path / str(n), BLACK * 17 + frames(17, n) + BLACK * 17) for n in (1, 2))
    record = record_of(windows_in(first))
    assert unseen_starts(second, record) == [0, 17, 34]
    assert unseen_starts(save_video(tmp_path / "1.mp4", BLACK * 17 + frames(17, 1) + BLACK * 17), record) == []


def test_a_shared_bonnet_does_not_make_two_dark_drives_alike(tmp_path):
    def at_night(seed):
        dark = [frame // 16 for frame in frames(17, seed)]
        for frame in dark:
            frame[56:] = frames(1, seed=9)[0][56:]
        return save_frames(tmp_path / str(seed), dark)

    assert unseen_starts(at_night(2), record_of(windows_in(at_night(1)))) == [0]


def test_format_1_entries_are_honoured(tmp_path):
    path = save_video(tmp_path / "drive.mp4", frames(51, seed=1))
    identity = windows_in(path)[0].drive.identity
    assert (unseen_starts(path, {identity}), unseen_starts(path, {f"{identity}@17"})) == ([], [17, 34])


@pytest.mark.parametrize(
    "name_of",
    [
        lambda n: f"{'sweeps' if n % 6 else 'samples'}/CAM_FRONT/n008__CAM_FRONT__{1533151603000000 + n * 83333}.png",
        lambda n: f"run/20220415_1200{n // 20:02}_{n % 20 * 50:03}.png",
    ],
    ids=["nuScenes", "compact times"],
)
@pytest.mark.parametrize("end", ["", "@5"])
def test_a_format_1_entry_for_a_part_covers_the_drive_that_it_is_now_joined_to(tmp_path, name_of, end):
    paths = [tmp_path / name_of(n) for n in range(60)]
    for path, frame in zip(paths, frames(60, seed=1), strict=True):
        save_frames(path.parent, [frame], path.name)
    part = [path for path in paths if path.parent.parent.name == "sweeps"] or paths[20:40]
    windows = cut_windows(find_footage([str(tmp_path)], DataSettings()).drives, DataSettings())[0]
    chosen = choose_unseen(windows, {f"frames:{fingerprint([part[0], part[-1]])}{end}"})
    assert (len(windows), chosen.windows) == (3, [])


def test_a_damaged_record_is_refused():
    with pytest.raises(InputError, match="damaged"):
        Seen({"pictures:0.000:not base64"})


def test_the_cameras_of_a_journey_stay_on_one_side(tmp_path):
    for seed, name in enumerate(f"{journey}_{camera}" for journey in "abc" for camera in ("left", "right")):
        save_video(tmp_path / f"{name}.mp4", frames(17, seed))
    windows = windows_in(tmp_path, journey=lambda name: name[0])
    parts = split(windows, windows, frozenset())
    assert names(parts.validation) == {"b_left", "b_right"}
    assert names(parts.training) == names(windows) - names(parts.validation)
    assert chose_checkpoint(windows, parts.record) == set(choose_unseen(windows, parts.record).windows)
    one_camera = record_of([window for window in windows if window.drive.name == "a_left"])
    assert {name[0] for name in names(choose_unseen(windows, one_camera).windows)} == {"b", "c"}


def test_val_and_test_are_never_trained_on_however_they_are_given(tmp_path):
    for seed, side in enumerate(("train", "val", "test")):
        save_frames(tmp_path / side, frames(17, seed))
    for windows in (windows_in(tmp_path), windows_in(*tmp_path.iterdir())):
        parts = split(windows, windows, frozenset())
        assert (names(parts.training), names(parts.validation)) == ({"train"}, {"val"})


def test_a_copy_of_a_training_drive_is_not_validated_on(tmp_path):
    for name, seed in {"a.mp4": 1, "b.mkv": 1, "c.mp4": 2}.items():
        save_video(tmp_path / name, frames(17, seed))
    windows = windows_in(tmp_path)
    assert names(split(windows, windows, frozenset()).validation) == {"c"}


@pytest.mark.parametrize("copies", [1, 2])
def test_a_lone_drive_is_split_in_time_with_a_gap_and_only_its_end_is_scored_later(tmp_path, copies):
    for name in ("a.mp4", "b.mkv")[:copies]:
        save_video(tmp_path / name, frames(170, seed=1))
    windows = windows_in(tmp_path, hop=1)
    parts = split(windows, [window for window in windows if window.start % 17 == 0], frozenset())
    assert parts.validation[0].start - parts.training[-1].indices[-1] >= GAP_S * 15
    assert unseen_starts(tmp_path / "a.mp4", parts.record) == [one.start for one in parts.validation] == [136, 153]


def test_a_lone_drive_whose_end_was_seen_in_a_copy_is_validated_before_that(tmp_path):
    whole = frames(170, seed=1)
    earlier = record_of(windows_in(save_video(tmp_path / "end.mkv", whole[140:])))
    windows = windows_in(save_video(tmp_path / "a.mp4", whole))
    assert [window.start for window in split(windows, windows, earlier).validation] == [102, 119]


def test_a_lone_drive_that_is_short_or_seen_is_refused(tmp_path):
    short = windows_in(save_video(tmp_path / "a.mp4", frames(40, seed=1)))
    with pytest.raises(InputError, match="too short"):
        split(short, short, frozenset())
    with pytest.raises(InputError, match="have not seen"):
        split(short, short, record_of(short))


def test_scenes_move_past_those_that_were_seen():
    settings = DataSettings(first_scene=10, scenes=4)
    assert unseen_scenes(settings, {"scene:12", "validated:scene:20", "video:99"}).first_scene == 21
    assert unseen_scenes(settings, {"scene:14"}) == settings
