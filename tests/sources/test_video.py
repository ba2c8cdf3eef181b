from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

from genpd.core.errors import InputError
from genpd.sources.thinning import even_runs
from genpd.sources.video import VideoDrive
from genpd.sources.writer import write_video
from tests.footage import distance, moving_frames, save_video
from tests.sources.drives import find, run_lengths

FRAMES = moving_frames(60, px_per_frame=4)


def nearest(image):
    return int(np.argmin([cv2.norm(image, frame, cv2.NORM_L1) for frame in FRAMES]))


def shown(drive):
    return [nearest(drive.frame(index)) for index in range(len(drive.times_s))]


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
    with pytest.raises(InputError, match=r"`fps`"):
        VideoDrive(path, "a")
    drive = VideoDrive(path, "a", fps=20)
    assert (drive.fps, nearest(drive.frame(30))) == (20, 30)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_the_sound_part_of_a_cut_file_is_read_and_the_cut_reported(tmp_path, name):
    path = save_video(tmp_path / name, FRAMES, options={"crf": "8", "x264-params": "keyint=12:scenecut=0"})
    with av.open(str(path)) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux() if packet.is_keyframe][3]
    path.write_bytes(path.read_bytes()[: start + size // 2])
    footage = find(path)
    assert shown(footage.drives[0]) == list(range(36))
    assert "after 36" in footage.skipped[0].reason


def test_a_matroska_file_that_was_never_finished_is_reported(tmp_path):
    whole = save_video(tmp_path / "a.mkv", FRAMES)
    with av.open(str(whole)) as source, av.open(str(tmp_path / "b.mkv"), "w", options={"live": "1"}) as copy:
        copy.add_stream_from_template(source.streams.video[0])
        copy.mux([packet for packet in source.demux() if packet.size])
    drive = VideoDrive(tmp_path / "b.mkv", "b")
    assert (len(drive.times_s), "never finished" in drive.left_out[0].reason) == (60, True)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_change_of_size_that_is_announced_once_can_be_sought_past(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("libx264", 15, width=64, height=48)
        for first, size in ((0, (64, 48)), (24, (128, 96))):
            encoder = av.CodecContext.create("libx264", "w")
            encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = *size, "yuv420p", Fraction(1, 15)
            encoder.options = {"tune": "zerolatency", "x264-params": "keyint=6:scenecut=0"}
            for index in range(first, first + 24):
                frame = av.VideoFrame.from_ndarray(cv2.resize(FRAMES[index], size), "rgb24")
                data = bytes(encoder.encode(frame)[0])
                packet = av.Packet(data[data.find(b"\0\0\1\x65") :] if index % 6 == 0 and index != first else data)
                packet.pts = packet.dts = index
                packet.stream, packet.time_base, packet.is_keyframe = stream, encoder.time_base, index % 6 == 0
                container.mux(packet)
    drive, order = VideoDrive(tmp_path / name, "a"), [44, 8, 31, 25]
    assert [nearest(cv2.resize(drive.frame(index), (64, 48))) for index in order] == order


def test_an_mp4_without_its_index_is_told_what_rebuilds_it(tmp_path):
    path = save_video(tmp_path / "a.mov", FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"a\.mov is truncated.*untrunc"):
        VideoDrive(path, "a")


OPEN_GOPS = {
    "h264.mp4": ("libx264", {"x264-params": "open-gop=1:keyint=12:scenecut=0:b-adapt=0"}),
    "h264.ts": ("libx264", {"x264-params": "open-gop=1:keyint=12:scenecut=0:b-adapt=0"}),
    "refreshed.mkv": ("libx264", {"x264-params": "intra-refresh=1:keyint=12:scenecut=0"}),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=12:scenecut=0:b-adapt=0:log-level=none"}),
    "mpeg2.ts": ("mpeg2video", {"g": "12", "bf": "2", "b": "2M"}),
    "mpeg2.mpg": ("mpeg2video", {"g": "12", "bf": "2", "b": "2M"}),
}


@pytest.mark.parametrize("name", OPEN_GOPS)
def test_keyframes_that_lean_on_earlier_frames_can_be_sought(tmp_path, name):
    codec, options = OPEN_GOPS[name]
    drive = VideoDrive(save_video(tmp_path / name, FRAMES, 30, codec, options=options), "a")
    order = [*range(59, 0, -5), 35, 36, 23, 12, 11, 0]
    assert ([nearest(drive.frame(index)) for index in order], drive.left_out) == (order, [])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_raw_stream_that_was_stamped_in_the_order_of_decoding_is_sound(tmp_path, name):
    raw = save_video(tmp_path / "a.h264", FRAMES, 30, options={"g": "12", "b_strategy": "0"})
    with av.open(raw) as source, av.open(tmp_path / name, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(one for one in source.demux() if one.size):
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 30), 1
            packet.pts = packet.dts = number
            target.mux(packet)
    drive, order = VideoDrive(tmp_path / name, "a"), [*range(59, 0, -7), 1, 2, 3]
    assert [nearest(drive.frame(index)) for index in order] == order


@pytest.mark.parametrize("name", ["h264.ts", "mpeg2.ts"])
def test_a_transport_stream_may_start_anywhere_and_end_in_unused_space(tmp_path, name):
    codec, options = OPEN_GOPS[name]
    path = save_video(tmp_path / name, FRAMES, 30, codec, options=options)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][4]
    path.write_bytes(path.read_bytes()[start:] + bytes(200_000))
    drive = VideoDrive(path, "a")
    assert (shown(drive), drive.left_out) == (list(range(12, 60)), [])


def test_frames_that_need_a_lost_packet_are_left_out(tmp_path):
    path = save_video(tmp_path / "a.ts", FRAMES, options={"x264-params": "keyint=12:scenecut=0:bframes=0"})
    with av.open(str(path)) as container:
        start, end = [packet.pos for packet in container.demux()][16:18]
    path.write_bytes(path.read_bytes()[:start] + path.read_bytes()[end:])
    drive = VideoDrive(path, "a")
    assert (shown(drive), drive.left_out[0].is_damage) == ([*range(16), *range(24, 60)], True)


def test_a_clock_that_restarts_splits_a_video_even_as_its_size_changes(tmp_path):
    halves = FRAMES[:30], [cv2.resize(frame, (128, 96)) for frame in FRAMES[30:]]
    path = tmp_path / "a.ts"
    path.write_bytes(b"".join([save_video(path, half).read_bytes() for half in halves]))
    drive = VideoDrive(path, "a")
    assert run_lengths(drive) == [30, 30]
    order = [50, 10, 29, 30, 59, 45]
    assert [nearest(cv2.resize(drive.frame(index), (64, 48))) for index in order] == order


def test_a_clock_that_wraps_does_not_split_a_video(tmp_path):
    first = 2**33 * 15 // 90_000 - 45
    drive = VideoDrive(save_video(tmp_path / "a.ts", FRAMES, ticks=range(first, first + 60)), "a")
    assert run_lengths(drive) == [60]
    assert [nearest(drive.frame(index)) for index in (58, 3, 40)] == [58, 3, 40]


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    path = save_video(
        tmp_path / "a.mp4", FRAMES[:3], prepare=lambda stream: stream.container.metadata.update(title="Koln")
    )
    assert b"Koln" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Koln", "Köln".encode("latin-1")))
    assert distance(VideoDrive(path, "a").frame(1), FRAMES[1]) < 8


def test_pixels_that_are_not_square_are_made_so(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    squeezed = [cv2.resize(frame, (32, 48)) for frame in FRAMES[:3]]
    assert distance(VideoDrive(save_video(tmp_path / "a.mp4", squeezed, prepare=widen), "a").frame(1), FRAMES[1]) < 12


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_mirroring_flag_is_applied(tmp_path, degrees):
    stored = [np.ascontiguousarray(np.rot90(frame[:, ::-1], -degrees // 90)) for frame in FRAMES[:3]]
    path = save_video(
        tmp_path / "a.mp4", stored, prepare=lambda stream: stream.set_display_rotation(degrees, hflip=True)
    )
    assert distance(VideoDrive(path, "a").frame(1), FRAMES[1]) < 8


def test_the_largest_stream_is_read_and_the_other_listed(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("ffv1", 15, width=side, height=side) for side in (16, 32)]
        for stream in streams:
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(FRAMES[0], "rgb24")), *stream.encode()])
    largest, asked = (find(tmp_path, stream=stream) for stream in (None, 0))
    assert (len(largest.drives[0].frame(0)), len(asked.drives[0].frame(0))) == (32, 16)
    assert "`stream` 0" in largest.skipped[0].reason
    assert largest.drives[0].identity != asked.drives[0].identity  # by which encoded clips and hashes are cached
    assert largest.drives[0].identity in asked.drives[0].identities


@pytest.mark.parametrize(("codec", "pix_fmt"), [("libx264", "yuv420p"), ("mjpeg", "yuvj420p")])
def test_a_video_padded_with_repeats_has_its_cameras_rate(tmp_path, codec, pix_fmt):
    padded = [FRAMES[index // 3] for index in range(1, 61)]
    drive = VideoDrive(
        save_video(tmp_path / "a.mov", padded, 30, codec, pix_fmt, options={"qmin": "4", "qmax": "4"}), "a"
    )
    assert (drive.fps, shown(drive)) == (10, list(range(20)))


def test_uneven_repeats_are_reported_and_a_stop_is_not(tmp_path):
    uneven = VideoDrive(save_video(tmp_path / "a.mp4", [FRAMES[index * 4 // 5] for index in range(60)], 30), "a")
    assert "camera of about 24" in uneven.left_out[0].reason
    stopping = VideoDrive(save_video(tmp_path / "b.mp4", [FRAMES[min(index, 25)] for index in range(60)], 30), "b")
    assert (stopping.fps, stopping.left_out) == (30, [])


def test_twelve_bits_in_a_video_of_sixteen_are_not_black(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 15, width=64, height=48, pix_fmt="gray16le")
        frame = av.VideoFrame.from_ndarray(FRAMES[0][..., 0].astype(np.uint16) * 16, "gray16le")
        container.mux([*stream.encode(frame), *stream.encode()])
    assert distance(VideoDrive(tmp_path / "a.mkv", "a").frame(0)[..., 1], FRAMES[0][..., 0]) < 1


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
