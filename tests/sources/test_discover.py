import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.sources.drive import fit
from genpd.sources.names import numbered_series
from tests.footage import moving_frames, save_frames, save_video
from tests.sources.drives import find, run_lengths

FRAMES = moving_frames(20, (32, 24))


def test_unpadded_numbers_upper_case_and_strays_change_nothing(tmp_path):
    folder = save_frames(tmp_path / "mes vidéos", FRAMES, "Frame {}.PNG", range(95, 115))
    save_frames(folder, FRAMES[:2], "Screenshot {}.jpg")
    for stray in ("._Frame 96.PNG", "notes.txt", "Thumbs.db"):
        (folder / stray).write_text("not a picture")
    footage = find(folder, fps=15)
    (drive,) = footage.drives
    assert drive.name == "mes vidéos"
    assert all(np.array_equal(drive.frame(index), frame) for index, frame in enumerate(FRAMES))
    assert "2 pictures" in footage.skipped[0].reason


@pytest.mark.parametrize(
    "stored",
    [
        lambda grey: grey,
        lambda grey: np.dstack([grey, grey, grey, np.full_like(grey, 9)]),
        lambda grey: grey.astype(np.uint16) * 257,
        lambda grey: np.dstack([grey] * 3).astype(np.uint16) * 257,
    ],
    ids=["grey", "rgba", "grey 16", "rgb 16"],
)
def test_other_pixel_formats_equal_their_clean_twin(tmp_path, stored):
    for index, frame in enumerate(FRAMES):
        cv2.imwrite(str(tmp_path / f"{index}.png"), stored(frame[..., 0].copy()))
    assert np.array_equal(find(tmp_path, fps=15).drives[0].frame(3), FRAMES[3][..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_truncated_picture_is_named(tmp_path, suffix):
    path = save_frames(tmp_path, moving_frames(20), "{}." + suffix) / f"3.{suffix}"
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=rf"3\.{suffix} is corrupt"):
        find(tmp_path, fps=15).drives[0].frame(3)


def test_mile_runs_are_found_by_their_camera_frames_and_need_a_rate(tmp_path):
    for run in ("train/Town01/0000", "val/Town02/0000"):
        for kind in ("image", "birdview", "routemap"):
            save_frames(tmp_path / run / kind, FRAMES, kind + "_{:09}.png")
        (tmp_path / run / "pd_dataframe.pkl").write_bytes(b"never opened")
    with pytest.raises(InputError, match=r"`fps`.*25.*15"):
        find(tmp_path)
    footage = find(tmp_path, fps=25)
    assert [drive.name for drive in footage.drives] == ["train/Town01/0000", "val/Town02/0000"]
    assert [skip.name[-8:] for skip in footage.skipped] == ["birdview", "routemap"] * 2


def test_carla_numbers_may_skip_and_outgrow_their_padding(tmp_path):
    numbers = [*range(999_985, 1_000_021, 3), *range(1_000_100, 1_000_124, 3)]
    (drive,) = find(save_frames(tmp_path / "_out", FRAMES, "{:06}.png", numbers), fps=15).drives
    assert run_lengths(drive) == [12, 8]


@pytest.mark.parametrize(
    "name_of",
    [
        lambda n: f"frame{n:04}_{1700000000000 + 100 * n + n % 3}",
        lambda n: f"{n / 10:g}",
        lambda n: f"{1700000009 + n / 10:.6f}",
        lambda n: f"center_2016_12_01_13_{30 + n // 10}_{59 * (n < 10):02}_{n % 10}00",
    ],
    ids=["counter and stamp", "seconds", "unix", "date"],
)
def test_frames_may_be_named_by_their_time(tmp_path, name_of):
    (drive,) = find(save_frames(tmp_path, FRAMES, "{}.png", [name_of(n) for n in range(20)]), fps=10).drives
    assert run_lengths(drive) == [20]
    assert all(np.array_equal(drive.frame(index), frame) for index, frame in enumerate(FRAMES))


def test_cameras_in_one_folder_are_drives_of_their_own(tmp_path):
    for camera in range(2):
        save_frames(tmp_path / "rig", FRAMES, f"{{:03}}_cam{camera}.png")
    assert [(drive.name, run_lengths(drive)) for drive in find(tmp_path, fps=15).drives] == [
        ("rig/#_cam0", [20]),
        ("rig/#_cam1", [20]),
    ]


def test_cityscapes_snippets_part_at_one_missing_frame_and_at_a_jump_in_time(tmp_path):
    city = tmp_path / "leftImg8bit_sequence" / "train" / "strasbourg"
    numbers = [*range(29001, 29011), *range(29012, 29022)]
    save_frames(city, FRAMES, "strasbourg_000000_{:06}_leftImg8bit.png", numbers)
    save_frames(tmp_path / "gtFine" / "train" / "strasbourg", FRAMES, "strasbourg_000000_{:06}_gtFine_color.png")
    (drive,) = find(tmp_path).drives
    assert (drive.fps, run_lengths(drive)) == (17, [10, 10])

    stamps = tmp_path / "timestamp_sequence" / "train" / "strasbourg"
    stamps.mkdir(parents=True)
    for number in numbers:
        nanoseconds = (number + 5 * (number > 29003)) * 58_800_000
        (stamps / f"strasbourg_000000_{number:06}_timestamp.txt").write_text(f"{nanoseconds}\n")
    assert run_lengths(find(tmp_path).drives[0]) == [3, 7, 10]


def test_cityscapes_demo_video_has_an_underscore_in_its_city(tmp_path):
    folder = tmp_path / "leftImg8bit" / "demoVideo" / "stuttgart_02"
    save_frames(folder, FRAMES, "stuttgart_02_000000_{:06}_leftImg8bit.png", range(5100, 5120))
    assert run_lengths(find(tmp_path).drives[0]) == [20]


def test_cityscapes_stills_name_the_right_package(tmp_path):
    save_frames(tmp_path / "leftImg8bit" / "val" / "lindau", FRAMES, "lindau_{:06}_000019_leftImg8bit.png")
    with pytest.raises(InputError, match="leftImg8bit_sequence"):
        find(tmp_path)


def test_a_bad_video_among_good_ones_is_counted_and_a_renamed_copy_is_recognised(tmp_path):
    video = save_video(tmp_path / "a.mp4", FRAMES)
    (tmp_path / "a.MOV").write_bytes(video.read_bytes())
    (tmp_path / "bad.mp4").write_text("no video")
    (tmp_path / "loop").symlink_to(tmp_path)
    footage = find(tmp_path)
    assert [drive.name for drive in footage.drives] == ["a.MOV", "a.mp4"]
    assert footage.drives[0].identity == footage.drives[1].identity
    assert [(skip.name, skip.is_damage) for skip in footage.skipped] == [("bad", True)]


def test_frames_are_cropped_to_the_centre_unless_stretched():
    image = np.zeros((40, 120, 3), np.uint8)
    image[:, 40:80] = 255
    assert fit(image, Size(20, 20)).min() == 255
    assert fit(image, Size(30, 30), stretch=True).mean() == 85


@given(st.sets(st.integers(0, 10**18), min_size=1), st.integers(0, 9), st.text("ab_ -1", max_size=4))
def test_a_series_is_in_numeric_order_whatever_its_padding(tmp_path_factory, numbers, padding, prefix):
    names = {f"{prefix}_{number:0{padding}}.png": number for number in numbers}
    (series,) = numbered_series(tmp_path_factory.getbasetemp(), sorted(names))
    assert [names[file] for file in series.names] == sorted(numbers)


@given(st.text())
def test_any_text_is_a_size_or_a_clear_refusal(text):
    try:
        size = Size.parse(text)
    except InputError:
        return
    assert Size.parse(str(size)) == size
