import json
import os
from pathlib import Path

import pytest

from genpd.core.errors import InputError
from genpd.sources import DataSettings, choose_split, find_footage
from tests.footage import moving_frames, save_frames, save_video

FRAMES = moving_frames(10, (16, 16))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return save_video(tmp_path_factory.mktemp("video") / "a.mp4", FRAMES).read_bytes()


@pytest.fixture
def lay_out(tmp_path, monkeypatch, video):
    """Write a video for each path with a suffix, and frames for the others, below the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(*paths):
        for path in map(Path, paths):
            if "{" in path.name:
                save_frames(path.parent, FRAMES, path.name)
            elif path.suffix:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(video)
            else:
                save_frames(path, FRAMES)

    return write


def find(*sources, **settings):
    return find_footage(sources, DataSettings(fps=15, **settings))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{}/image_02/data", "{}/image_03/data"),
        ("image_02/{}", "image_03/{}"),
        ("{}/mav0/cam0/data", "{}/mav0/cam1/data"),
        ("{}/rgb_front", "{}/stereo_rear_left"),
        ("{}/center_{{}}.png", "{}/left_{{}}.png"),
        ("{}/CAM_F0", "{}/CAM_L1"),
        ("{}/image_lcam_front", "{}/image_rcam_front"),
        ("{}/Stereo_Left/Omni_F", "{}/Stereo_Right/Omni_B"),
        ("{}/image_00/data_rect", "{}/image_02/data_rgb"),
        ("{}/rgb", "{}/rgb_augmented"),
        ("{}/front.mp4", "{}/rear.mp4"),
        ("front/{}.mp4", "rear/{}.mp4"),
        ("{}-front.mp4", "{}-left_repeater.mp4"),
        ("{}_part1.mp4", "{}_part2.mp4"),
        ("{}_120000_F.mp4", "{}_120000_R.mp4"),
    ],
)
def test_cameras_and_parts_of_one_recording_share_a_journey(lay_out, first, second):
    lay_out(*(f"ds/{path.format(day)}" for day in ("monday", "friday") for path in (first, second)))
    drives = find("ds").drives
    assert len(drives) == 4
    assert {(drive.journey, "monday" in drive.name) for drive in drives} == {
        (next(drive.journey for drive in drives if day in drive.name), day == "monday") for day in ("monday", "friday")
    }
    assert len({drive.journey for drive in drives}) == 2


def test_cameras_that_are_named_one_by_one_share_a_journey(lay_out):
    lay_out("run/cam0", "run/cam1")
    assert [drive.journey for drive in find("run/cam0", "run/cam1").drives] == ["run", "run"]


def test_unrelated_drives_share_no_journey(lay_out):
    lay_out("a/drive_1.mp4", "b/drive_1.mp4", "a/drive_2.mp4", "a/turn_left.mp4", "a/turn_right.mp4")
    lay_out("a/front_01.mp4", "a/front_02.mp4", "a/camera_001", "a/camera_002", "a/x_{}.png", "a/y_{}.png")
    drives = find("a", "b", "synthetic", scenes=2).drives
    assert len({drive.journey for drive in drives}) == len(drives) == 13


@pytest.mark.parametrize("sources", [["ds"], ["ds/test", "ds/train", "ds/val"], ["ds", "ds/train", "./ds/../ds/val"]])
@pytest.mark.parametrize("inner", ["", "/a.mp4", "/city/run"])
def test_splits_are_found_wherever_they_stand_and_nothing_is_read_twice(lay_out, sources, inner):
    lay_out(*(f"ds/{split}{inner}" for split in ("train", "val", "test")))
    assert [drive.split for drive in find(*sources).drives] == ["test", "train", "val"]


def test_a_link_gives_a_drive_its_split(lay_out):
    lay_out("ds/all/a.mp4", "ds/all/b")
    Path("ds/test").mkdir()
    for name in ("a.mp4", "b"):
        Path("ds/test", name).symlink_to(Path("ds/all", name).absolute())
    assert [drive.split for drive in find("ds").drives] == ["test", "test"]


def test_a_doubtful_name_is_a_split_only_beside_its_twin(lay_out):
    lay_out("a/test.mp4", "b/testing/x.mp4", "c/test.mp4", "c/train.mp4", "d/testing/x.mp4", "d/training/x.mp4")
    assert [drive.split for drive in find(".").drives] == [None, None, "test", "train", "test", "train"]


def test_a_split_may_be_one_word_of_a_name_beside_its_twin(lay_out):
    lay_out("a/Test_set", "a/Train_set", "b/train2017", "b/val2017", "c/test_1.mp4", "c/train_22.mp4")
    lay_out("d/test_track", "d/train_station")
    assert [drive.split for drive in find(".").drives] == ["test", "train", "train", "val", "test", "train", None, None]


def test_scoring_takes_the_test_split_and_lists_the_others(lay_out):
    lay_out("ds/train/a.mp4", "ds/train/b.mp4", "ds/val/a.mp4", "ds/test/a.mp4", "ds/extra.mp4")
    footage = choose_split(find("ds"), None)
    assert [drive.name for drive in footage.drives] == ["extra", "test/a"]
    assert [(skip.name, skip.reason[:8]) for skip in footage.skipped] == [("train", "2 drives"), ("val", "1 drive ")]
    assert [drive.name for drive in find("ds", split="val").drives] == ["val/a"]
    assert len(choose_split(find("ds"), "all").drives) == 5
    assert len(choose_split(find("ds/train"), None).drives) == 2
    with pytest.raises(InputError, match=r"named test\. Give `split` train"):
        find("ds/train", split="test")


def test_only_genpds_own_folders_are_passed_over_and_they_are_listed(lay_out):
    lay_out("ds/mine/a.mp4", "ds/results/samples/a.mp4")
    Path("ds/mine/run.json").write_text('{"driver": "A"}')
    Path("ds/results/run.json").write_text(json.dumps({"format_version": 1, "command": "evaluate"}))
    footage = find("ds")
    assert ([drive.name for drive in footage.drives], [skip.name for skip in footage.skipped]) == (
        ["mine/a"],
        ["results"],
    )


def test_results_that_were_written_among_the_footage_are_no_drives(lay_out):
    lay_out("ds/a.mp4", "ds/more/b.mp4", "ds/samples/flow/clip.mp4")
    Path("ds/run.json").write_text(json.dumps({"format_version": 2, "command": "evaluate"}))
    assert [drive.name for drive in find("ds").drives] == ["a", "more/b"]


def test_an_unreadable_folder_is_damage(lay_out, monkeypatch):
    lay_out("ds/a.mp4", "ds/locked/b.mp4")
    scandir = os.scandir

    def refusing(path):  # permissions would not stop an administrator
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert [(skip.name, skip.is_damage) for skip in find("ds").skipped] == [("locked", True)]
