import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

from genpd.core.errors import InputError
from genpd.sources.thinning import even_runs
from genpd.sources.video import VideoDrive
from genpd.sources.writer import write_video
from tests.footage import distance, moving_frames, save_video

FRAMES = moving_frames(60, px_per_frame=4)


def nearest(image):
    return int(np.argmin([distance(image, frame) for frame in FRAMES]))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "libx264"), ("a.MOV", "libx265")],
)
def test_any_order_of_reading_gives_the_right_frames(tmp_path, name, codec):
    drive = VideoDrive(save_video(tmp_path / name, FRAMES, 30, codec), "a")
    assert (len(drive.times_s), drive.fps) == (60, pytest.approx(30, abs=0.02))
    order = [0, 1, 2, 40, 41, 13, 59, 24, 24, 0]
    assert [nearest(drive.frame(index)) for index in order] == order


def tagged(matrix, code, full_range):
    def prepare(stream):
        colour_range = ColorRange.JPEG if full_range else ColorRange.MPEG
        stream.codec_context.colorspace, stream.codec_context.color_range = code, colour_range
        return {"dst_colorspace": matrix, "dst_color_range": colour_range}

    return prepare


@pytest.mark.parametrize("pix_fmt", ["yuv444p", "yuv444p10le"])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("matrix", "code"), [(Colorspace.ITU601, 6), (Colorspace.ITU709, 1)])
def test_colours_survive_any_matrix_range_and_depth_at_an_odd_size(tmp_path, pix_fmt, full_range, matrix, code):
    frames = moving_frames(3, (65, 47))
    settings = {"pix_fmt": pix_fmt, "options": {"qp": "0"}, "prepare": tagged(matrix, code, full_range)}
    assert distance(VideoDrive(save_video(tmp_path / "a.mkv", frames, **settings), "a").frame(1), frames[1]) < 1


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_rotation_flag_is_applied(tmp_path, degrees):
    stored = [np.ascontiguousarray(np.rot90(frame, -degrees // 90)) for frame in FRAMES[:3]]
    path = save_video(tmp_path / "a.mp4", stored, prepare=lambda stream: stream.set_display_rotation(degrees))
    assert distance(VideoDrive(path, "a").frame(1), FRAMES[1]) < 8


def test_a_gap_splits_the_drive_and_a_frame_that_thinning_drops_does_not(tmp_path):
    ticks = [tick for tick in range(80) if tick != 7 and not 30 <= tick < 49]
    drive = VideoDrive(save_video(tmp_path / "a.mp4", FRAMES, 30, ticks=ticks), "a")
    runs = [[ticks[index] for index in run] for run, _ in even_runs(drive, 15)]
    assert runs == [list(range(0, 30, 2)), list(range(49, 80, 2))]


def test_a_raw_stream_needs_its_rate(tmp_path):
    path = save_video(tmp_path / "a.h264", FRAMES)
    with pytest.raises(InputError, match=r"--data\.fps"):
        VideoDrive(path, "a")
    drive = VideoDrive(path, "a", fps=20)
    assert (drive.fps, nearest(drive.frame(30))) == (20, 30)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = save_video(tmp_path / name, FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        VideoDrive(path, "a")


def test_a_damaged_frame_is_named_and_later_ones_still_read(tmp_path):
    path = save_video(tmp_path / "a.mp4", FRAMES)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 1500] = bytes(1500)
    path.write_bytes(data)
    drive = VideoDrive(path, "a")
    with pytest.raises(InputError, match=r"a\.mp4 is corrupt at frame"):
        list(map(drive.frame, range(60)))
    assert nearest(drive.frame(59)) == 59


@pytest.mark.parametrize("size", [(64, 48), (65, 47)])
def test_written_video_reads_back(tmp_path, size):
    frames = moving_frames(5, size)
    write_video(tmp_path / "out.mp4", frames, 12.5, crf=1)
    drive = VideoDrive(tmp_path / "out.mp4", "out")
    assert (len(drive.times_s), drive.fps) == (5, 12.5)
    assert distance(drive.frame(4), frames[4]) < 8
