import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from genpd import Operator
from tests.footage import moving_frames, save_video
from tests.senders import wait_for

ROOT = Path(__file__).parents[2]
LINK = ["--to", "127.0.0.1:9", "--key", "keys/vehicle.pem"]


@pytest.fixture
def operator(genpd):
    """An operator that notes the signals it is given."""

    class Noting(Operator):
        def push_signals(self, t_s, **values):
            self.signals.append((t_s, values))

    genpd("pair")
    Noting.signals = []
    with Noting(None, key="keys/operator.pem", listen=("127.0.0.1", 0)) as operator:
        yield operator


@contextmanager
def sending(operator, *words):
    """Run the command, and check that SIGTERM ends it cleanly and that it never imported torch."""
    program = "import sys, genpd.cli; status = genpd.cli.main(); assert 'torch' not in sys.modules; sys.exit(status)"
    link = ["--to", f"127.0.0.1:{operator.address[1]}", "--key", Path("keys/vehicle.pem").absolute()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", program, "send", *words, *link], cwd=ROOT, text=True, **pipes
    ) as process:
        try:
            assert process.stdout.readline().startswith("Sending"), process.stderr.read()
            yield process
        finally:
            process.terminate()
        assert process.wait() == 0, process.stderr.read()


def test_cameras_arrive_in_order_with_the_first_recordings_signals(operator):
    save_video(video := Path("drive.mp4").absolute(), moving_frames(15, (128, 80)))
    Path("drive.csv").write_text("time_s,speed_mps\n0.1,8\n0.2,8\n")
    with sending(operator, video, "synthetic"):
        wait_for(
            lambda: operator.signals and all(operator.render(time.monotonic(), n).image is not None for n in (0, 1))
        )
    assert [operator.render(time.monotonic(), n).image.shape for n in (0, 1)] == [(80, 128, 3), (320, 512, 3)]
    assert operator.signals[0][1] == {"speed_mps": 8}
    wait_for(lambda: operator.stats().peer is None)


def test_signals_on_standard_input_take_the_place_of_the_recordings(operator):
    with sending(operator, "synthetic", "--resolution", "64x48", "--signals", "-") as process:
        print("yaw_rate_rps", file=process.stdin)
        wait_for(lambda: print(0.25, file=process.stdin, flush=True) or operator.signals)
    assert {tuple(values.items()) for _, values in operator.signals} == {(("yaw_rate_rps", 0.25),)}


class ShapeNoter:
    """A user's own detector, which needs no torch."""

    def __init__(self, folder: str):
        self._folder = Path(folder)

    def detect(self, image):
        (self._folder / str(image.shape)).touch()
        return []


def test_each_camera_gets_a_detector_with_its_options(operator, tmp_path):
    save_video(video := tmp_path / "drive.mp4", moving_frames(15, (128, 80)))
    detector = ["--detector", "tests.cli.test_send.ShapeNoter", "--detector.folder", tmp_path]
    with sending(operator, video, "synthetic", *detector):
        assert wait_for(lambda: Path("(80, 128, 3)").exists() and Path("(320, 512, 3)").exists())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["synthetic"] * 5, "at most 4 cameras"),
        (["missing.mp4"], "no file"),
        (["synthetic", "--to", "4433"], "HOST:PORT"),
        (["synthetic", "--key", "keys/operator.pem"], "operator's key"),
        (["synthetic", "--signals", "missing.csv"], "Cannot read signals"),
        (["synthetic", "--signals", "unix.csv"], "from the first frame"),
        (["synthetic", "--detector", "nobody"], "nobody"),
        (["synthetic", "--trigger.follow_s", "1"], "without a detector"),
        (["synthetic", "--model.steps", "1"], "Unknown option"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(genpd, words, cause):
    genpd("pair")
    Path("unix.csv").write_text("time_s,speed_mps\n1800000000,8\n")
    result = genpd("send", *LINK, *words)
    assert cause in result.err
    assert (result.status, result.out) == (2, "")
