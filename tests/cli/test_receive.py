import socket
import time
from pathlib import Path

import pytest

import genpd as package
from genpd.cli import build_parser
from genpd.core.size import Size
from genpd.predictors.calibrating import calibrate
from genpd.sources.synthetic import SceneDrive
from tests.footage import moving_frames, read_csv
from tests.senders import wait_for

DESK = ["--key", "keys/operator.pem", "--listen", "127.0.0.1:0", "--port", "0"]


def test_it_listens_to_this_machine_alone_unless_asked():
    assert build_parser().parse_args(["receive", "--key", "k"]).listen[0] == "127.0.0.1"


def test_a_calibration_is_given_back_and_outlives_a_drive_without_signals(genpd, monkeypatch):
    drive = SceneDrive(0, 10, 10)
    frames = [package.Frame(drive.pictures(i, [Size(192, 120)])[0], t_s) for i, t_s in enumerate(drive.times_s)]
    learned = calibrate(package.load_predictor("flow"), frames, drive.signals, drive.fps)
    assert learned.signals
    learned.save("van/camera0.json")
    Path("van/camera0.json").write_text(Path("van/camera0.json").read_text() + " ")

    def serve(page, listener):
        operator = page.operator
        with package.Vehicle(operator.address, key="keys/vehicle.pem") as vehicle:
            (frame,) = moving_frames(1, (128, 80))
            wait_for(lambda: vehicle.push(frame, time.monotonic()) or page.view(time.monotonic()).panels[0].jpeg)
        assert operator.displays[0].calibration.signals.keys() == learned.signals.keys()

    monkeypatch.setattr("genpd.live.server.serve", serve)
    genpd("pair")
    result = genpd("receive", *DESK, "--model", "flow", "--calibration", "van", "--record", "record")
    assert result.status == 0, result.err
    assert not Path("van/camera0.json").read_text().endswith(" ")  # so it was saved again
    assert package.Calibration.load("van/camera0.json").signals.keys() == learned.signals.keys()
    assert read_csv(Path("record/frames.csv"))[-1]["video"] == "camera0_000.mp4"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--key", "keys/vehicle.pem"], "vehicle's key"),
        (["--listen", "4433"], "HOST:PORT"),
        (["--listen", "127.0.0.1:TAKEN"], "Cannot listen"),
        (["--signals", "missing.csv"], "Cannot read signals"),
        (["--record", "keys/vehicle.pem"], "Cannot record"),
        (["--calibration", "keys/vehicle.pem"], "Cannot keep calibrations"),
        (["--model", "nobody"], "nobody"),
        (["--data.fps", "1"], "Unknown option"),
    ],
)
def test_a_mistake_is_named_before_the_page_is_served(genpd, words, cause):
    genpd("pair")
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        words = [word.replace("TAKEN", str(taken.getsockname()[1])) for word in words]
        result = genpd("receive", *DESK, "--model", "persistence", *words)
    assert cause in result.err
    assert (result.status, result.out) == (2, "")
