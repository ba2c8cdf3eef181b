"""A fresh environment after `pip install ./vehicle`, which `make test-light` names in GENPD_TEST_VEHICLE."""

import os
import subprocess
import time
from pathlib import Path

import pytest

import genpd
from tests.footage import moving_frames, save_video
from tests.senders import wait_for

ENVIRONMENT = Path(os.environ.get("GENPD_TEST_VEHICLE", ""))
pytestmark = pytest.mark.skipif(not ENVIRONMENT.name, reason="GENPD_TEST_VEHICLE is not set")


@pytest.fixture
def light(tmp_path, monkeypatch):
    """Start the light install's own command, away from the source tree."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def start(*words):
        return subprocess.Popen([ENVIRONMENT / "bin/genpd", *words], stderr=subprocess.PIPE, text=True)

    with start("pair") as pairing:
        assert pairing.wait() == 0
    return start


def is_shown(operator):
    return all(operator.render(time.monotonic(), camera).image is not None for camera in (0, 1))


def test_it_is_small_and_has_no_torch():
    files = [path for path in ENVIRONMENT.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 400e6
    assert not [path for path in files if "torch" in path.relative_to(ENVIRONMENT).parts]


def test_it_sends_a_scene_and_a_video_that_has_signals(light):
    save_video(Path("drive.mp4"), moving_frames(30, (128, 80)))
    Path("drive.csv").write_text("time_s,speed_mps\n0.1,8\n0.2,8\n")
    with genpd.Operator(None, key="keys/operator.pem", listen=("127.0.0.1", 0)) as operator:
        to = f"127.0.0.1:{operator.address[1]}"
        with light("send", "drive.mp4", "synthetic", "--to", to, "--key", "keys/vehicle.pem") as vehicle:
            try:
                wait_for(lambda: vehicle.poll() is not None or is_shown(operator))
            finally:
                vehicle.terminate()
            assert vehicle.wait() == 0, vehicle.stderr.read()
        assert is_shown(operator)


@pytest.mark.parametrize(
    "command",
    [
        "evaluate",
        "receive --key keys/operator.pem",
        "send synthetic --to 127.0.0.1:9 --key keys/vehicle.pem --detector detr",
    ],
)
def test_what_it_lacks_is_named_with_the_remedy(light, command):
    with light(*command.split()) as process:
        assert "pip install ." in process.stderr.read()
        assert process.wait() == 2
