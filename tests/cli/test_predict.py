import re
import tracemalloc
from fractions import Fraction
from typing import ClassVar

import av
import numpy as np
import pytest

from genpd.predictors import Predictor
from genpd.predictors.persistence import HeldFrame
from genpd.reporting.labels import STATE_COLOURS, mark_unseen
from tests.footage import distance, moving_frames, save_video
from tests.models import Linear

WIDTH, HEIGHT = 192, 128
BELOW_LABEL = np.s_[24:]


class Blocky(Linear):
    size_multiple = 32


@pytest.fixture(scope="module")
def frames():
    return moving_frames(20, (WIDTH, HEIGHT))


@pytest.fixture
def video(tmp_path, frames):
    return save_video(tmp_path / "drive.mp4", frames, fps=10)


def read(path):
    with av.open(str(path)) as container:
        return container.streams.video[0].average_rate, [
            frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)
        ]


def errors_in(text):
    return tuple(map(float, re.search(r"delayed ([\d.]+), predicted ([\d.]+)", text).groups()))


def state_of(panel):
    return min(STATE_COLOURS, key=lambda state: distance(panel[0, :40].mean(0), STATE_COLOURS[state]))


def test_writes_delayed_predicted_and_true(genpd, video, frames):
    result = genpd("predict", video, "--model", "flow", "--out", "new/out.mp4")
    assert result.status == 0
    rate, written = read("new/out.mp4")
    assert (rate, len(written), written[0].shape) == (10, len(frames), (HEIGHT, 3 * WIDTH, 3))
    delayed, predicted, true = np.hsplit(written[15], 3)
    for panel, index in ((delayed, 12), (predicted, 15), (true, 15)):
        assert np.argmin([distance(panel[BELOW_LABEL], frame[BELOW_LABEL]) for frame in frames]) == index
    assert (state_of(delayed), state_of(predicted)) == ("stale", "predicted")
    assert written[2][BELOW_LABEL][:, : 2 * WIDTH - 8].mean() < 2, "nothing has arrived yet"
    delayed_error, predicted_error = errors_in(result.out)
    assert delayed_error == pytest.approx(distance(frames[:-3], frames[3:]), rel=0.05)
    assert predicted_error < 0.5 * delayed_error


@pytest.mark.parametrize(
    ("flags", "state"), [(["--delay-ms", 0], "live"), (["--delay-ms", 500, "--max-age-ms", 200], "stale")]
)
def test_the_prediction_alone_is_labelled(genpd, video, flags, state):
    result = genpd("predict", video, "--model", "flow", "--alone", "--out", "out.mp4", *flags)
    _, written = read("out.mp4")
    assert written[-1].shape == (HEIGHT, WIDTH, 3)
    assert state_of(written[-1]) == state
    assert re.search(rf"arrived: \d+ {state}\.", result.out)


def test_keeps_an_odd_size_and_a_fractional_rate_whatever_the_model_needs(genpd, tmp_path):
    rate = Fraction(30000, 1001)
    video = save_video(tmp_path / "odd.mp4", moving_frames(8, (75, 51)), rate, pix_fmt="yuv444p")
    model = ["--model", f"{__name__}.Blocky", "--model.gain", 0]
    result = genpd("predict", video, *model, "--delay-ms", 60, "--alone", "--out", "out.mp4")
    written_rate, written = read("out.mp4")
    assert (written_rate, len(written), written[0].shape) == (rate, 8, (51, 75, 3))
    delayed, predicted = errors_in(result.out)
    assert predicted == delayed, "a gain of 0 holds the frame"


def test_the_default_model_on_a_built_in_scene(genpd):
    result = genpd("predict", "synthetic", "--data.scene_seconds", 1.4, "--resolution", "160x96", "--out", "out.mp4")
    assert read("out.mp4")[1][0].shape == (96, 480, 3)
    delayed, predicted = errors_in(result.out)
    assert predicted < delayed


def test_memory_does_not_grow_with_the_video(genpd, tmp_path):
    def peak_bytes(count):
        video = save_video(tmp_path / f"{count}.mp4", moving_frames(count, (WIDTH, HEIGHT)))
        tracemalloc.start()
        assert genpd("predict", video, "--model", "persistence", "--out", f"out{count}.mp4").status == 0
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    _, short, long = map(peak_bytes, (10, 30, 130))  # the first also counts what the command imports
    assert long - short < 20 * WIDTH * HEIGHT * 3


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_never_overwrites_its_input(genpd, video, link):
    before, out = video.read_bytes(), video.with_name("other.mp4") if link else "missing/../drive.mp4"
    if link:
        getattr(out, link)(video)
    result = genpd("predict", video, "--out", out, "--overwrite")
    assert (result.status, video.read_bytes()) == (2, before)
    assert "is an input" in result.err


def test_never_overwrites_the_recording_in_a_folder(genpd, video):
    before = video.read_bytes()
    assert genpd("predict", video.parent, "--out", video, "--overwrite").status == 2
    assert video.read_bytes() == before


def test_replaces_another_file_only_when_asked(genpd, video):
    out = video.with_name("out.mp4")
    out.write_text("precious")
    result = genpd("predict", video, "--model", "persistence", "--out", out)
    assert (result.status, out.read_text()) == (2, "precious")
    assert "--overwrite" in result.err
    assert genpd("predict", video, "--model", "persistence", "--out", out, "--overwrite").status == 0
    assert len(read(out)[1]) == 20


class Listening(Predictor):
    """Records the newest speed and steering that each forecast is given, by the time of its last frame."""

    uses_signals = True
    heard: ClassVar = {}

    def forecast(self, history):
        newest_s = {name: round(series.times_s[-1], 3) for name, series in history.signals.items()}
        self.heard[round(history.frames[-1].time_s, 3)] = newest_s
        return HeldFrame(history.frames[-1])


@pytest.mark.parametrize("flags", [[], ["--no-signals"]])
def test_measurements_arrive_late_and_commands_at_once(genpd, video, flags):
    rows = "".join(f"{tick / 50},{tick},{tick}\n" for tick in range(100))
    video.with_suffix(".csv").write_text(f"time_s,speed_mps,steering\n{rows}")
    result = genpd("predict", video, "--model", f"{__name__}.Listening", "--out", "out.mp4", *flags)
    expected = {} if flags else {"speed_mps": pytest.approx(0.97, abs=0.031), "steering": 1.2}
    assert Listening.heard[1.0] == expected
    assert ("also given" in result.out) == (not flags)


def test_unseen_pixels_are_hatched():
    unseen = np.zeros((60, 60), bool)
    unseen[:, :30] = True
    marked = mark_unseen(np.zeros((60, 60, 3), np.uint8), unseen)[..., 0] > 0
    assert 0 < marked[unseen].mean() < 0.2
    assert not marked[~unseen].any()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.mp4 --out out.mp4", "There is no file 'missing.mp4'"),
        ("text.mp4 --out out.mp4", "not a video"),
        ("udp://127.0.0.1:1 --out out.mp4", "not a recording"),
        ("drive.mp4 --out out.gif", "ends in .mp4"),
        ("drive.mp4 --out text.mp4/out.mp4", "Cannot write"),
        ("drive.mp4", "required: --out"),
        ("drive.mp4 --out out.mp4 --delay-ms -1", "--delay-ms"),
        ("drive.mp4 --out out.mp4 --delay-ms 3000", "no frame would arrive"),
        ("drive.mp4 --out out.mp4 --max-age-ms 99999", "at most 4000"),
        ("drive.mp4 --out out.mp4 --resolution 8000x64", "too wide"),
        ("drive.mp4 --out out.mp4 --model flow --model.steps 2", "option 'steps'"),
    ],
)
def test_refuses_bad_input(genpd, video, tmp_path, words, message):
    (tmp_path / "text.mp4").write_text("words")
    result = genpd("predict", *words.split())
    assert result.status == 2
    assert message in result.err
    assert {path.name for path in tmp_path.iterdir()} == {"drive.mp4", "text.mp4"}


def test_a_failing_model_leaves_no_video(genpd, video, tmp_path):
    result = genpd("predict", video, "--model", "tests.models.Broken", "--out", "out.mp4")
    assert result.status == 1
    assert "on purpose" in result.err
    assert list(tmp_path.iterdir()) == [video]
