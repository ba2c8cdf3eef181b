import math
import threading
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.core.errors import InputError
from genpd.core.signals import SIGNAL_NAMES
from genpd.sources import DataSettings, find_footage
from genpd.sources.signal_table import follow_lines, read_signals, signal_rows
from genpd.sources.synthetic import SceneDrive
from genpd.sources.thinning import even_runs
from tests.footage import moving_frames, save_frames, save_video

FRAMES = moving_frames(12, (16, 16))
ROWS = [(0.0, {"speed_mps": 10.0, "steering": -0.5}), (0.25, {"steering": 0.0}), (0.5, {"speed_mps": 12.5})]
CLEAN = "time_s,speed_mps,steering\n0,10,-0.5\n0.25,,0\n0.5,12.5,\n"
SPELLINGS = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,\r\n",
    "title": "Drive log\n\n" + CLEAN.replace("\n0.5", "\n\n0.5"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "other units": "Time (ms)\tnote\tSpeed [km/h]\tSteering angle\n0\ta\t36\t-0.5\n250\t\tNaN\t0\n500\t\t45\t-\n",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_signals_from_a_file_and_a_stream(tmp_path, name):
    path = tmp_path / "a.csv"
    path.write_text(SPELLINGS[name], "utf-8", newline="")
    assert read_signals(path).samples() == ROWS
    assert list(signal_rows(SPELLINGS[name].splitlines())) == ROWS


def test_rows_of_one_time_may_each_hold_another_signal(tmp_path):
    (tmp_path / "a.csv").write_text("time_s,yaw_rate_dps,brake\n1,180,\n1,,0.5\n")
    assert read_signals(tmp_path / "a.csv").samples() == [(1, {"yaw_rate_rps": math.pi, "brake": 0.5})]


@pytest.mark.parametrize("name", ["run.1.mp4", "run.1"])
def test_a_table_beside_the_footage_is_read_when_asked_for(tmp_path, name):
    path = (save_video if name.endswith("mp4") else lambda *given: save_frames(*given, "{}.png", range(90, 102)))(
        tmp_path / name, FRAMES
    )
    (drive,) = find_footage([str(path)], DataSettings(fps=15)).drives
    (tmp_path / "run.1.csv").write_text(CLEAN)
    assert (drive.times_s[0], drive.signals.samples()) == (0, ROWS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time_s,speed\n0,1", "'speed' states no unit"),
        ("time,steering\n0,1", "Call it time_s"),
        ("frame,steering\n0,1", "no times"),
        ("time_s,steering\n0,left", "Line 2: 'left'"),
        ("time_s,steering\n1700000000,1", "Count time_s from the first frame"),
    ],
)
def test_a_doubtful_table_is_refused_by_its_cause(tmp_path, content, cause):
    (drive,) = find_footage([str(save_video(tmp_path / "a.mp4", FRAMES))], DataSettings()).drives
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        drive.signals_between(0, 1)


def test_a_table_of_other_things_gives_no_signals(tmp_path):
    (tmp_path / "a.csv").write_text("frame,label,speed_limit\n0,car,50\n")
    assert not read_signals(tmp_path / "a.csv")


def test_a_stream_needs_a_header_but_no_times_and_outlives_a_bad_row():
    errors = []
    assert list(signal_rows(["steering", "0.5", "0.x", "1"], errors.append)) == [
        (None, {"steering": 0.5}),
        (None, {"steering": 1}),
    ]
    assert "Line 3" in str(errors[0])
    with pytest.raises(InputError, match="no header"):
        next(signal_rows(iter(lambda: "0,1", None)))


def test_a_growing_file_gives_only_whole_lines(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("time_s,steering\n1,0.")

    class Writing(threading.Event):
        def wait(self, timeout=None):
            with path.open("a") as stream:
                stream.write("25\n")

    assert next(signal_rows(follow_lines(path, Writing()))) == (1, {"steering": 0.25})


@given(st.lists(st.text('0123456789,;.-e" n', max_size=12)))
def test_any_line_of_a_stream_is_finite_or_reported(lines):
    for t_s, values in signal_rows(["time_s,brake", *lines], lambda error: None):
        assert math.isfinite(t_s + values["brake"])


@pytest.mark.parametrize("seed", [0, 1])
def test_a_scenes_signals_explain_its_pictures(seed):
    drive, size = SceneDrive(seed, 60, 15), (64, 40)
    rows = []
    for t_s in np.arange(1, 59, 2.9):
        signals = drive.signals_between(t_s + 0.01, t_s + 0.11)  # the gyro lags
        depth_m, flow = drive.scene.view(t_s, size).depth_m, drive.scene.flow(t_s, t_s + 0.1, size)
        y, x = np.nonzero(depth_m > 300)
        points = np.c_[x, y].astype(np.float32) - (31.5, 19.5)
        if len(points) > 50:
            (_, sheared, right), (turned, _, down), _ = cv2.findHomography(points, points + flow[y, x])[0]
            rates = [signals[f"{axis}_rate_rps"].values.mean() for axis in ("yaw", "pitch", "roll")]
            rows.append([right, -down, sheared - turned, *rates, signals["steering"].values.mean()])
    agreement = np.corrcoef(np.array(rows).T)
    assert min(agreement[0, 3], agreement[1, 4], agreement[2, 5], agreement[0, 6]) > 0.9


def test_a_scenes_signals_are_the_same_however_they_are_asked_for():
    whole = SceneDrive(3, 2, 15).signals
    assert set(whole) == set(SIGNAL_NAMES)
    assert SceneDrive(3, 2, 15).signals_between(0.7, 1.3).samples() == whole.between(0.7, 1.3).samples()


def test_a_hundred_day_long_scenes_take_the_memory_of_one():
    tracemalloc.start()
    drives = find_footage(["synthetic"], DataSettings(scenes=100, scene_seconds=86_400)).drives
    runs = [even_runs(drive, 15) for drive in drives]
    assert len(drives[-1].signals_between(86_000, 86_001)["speed_mps"].values) == 50
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(runs[-1][0].indices), peak_bytes < 50e6) == (1_296_000, True)
