import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.footage import moving_frames, save_video


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.mp4", "There is no file 'missing.mp4'"),
        ("me:hush@127.0.0.1/front", "starts like rtsp://"),
        ("synthetic rtsp://me:hush@127.0.0.1/front", "unrecognized arguments"),
        ("synthetic --port 70000", "a port up to 65535"),
        ("synthetic --host=", "Give an address"),
        ("synthetic --delay-ms 5000", "at most 4000"),
        ("synthetic --latency-ms 80", "for a camera or a stream"),
        ("synthetic --trace missing.csv", "not a file"),
        ("synthetic --trace.holes hold", "Name one with --trace"),
    ],
)
def test_refuses_bad_input(genpd, words, message):
    result = genpd("live", *words.split())
    assert result.status == 2
    assert message in result.err
    assert "hush" not in result.err


def test_a_port_in_use(genpd):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = genpd("live", "synthetic", "--port", taken.getsockname()[1])
    assert result.status == 2
    assert "is in use" in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux names cameras by path")
def test_a_missing_camera(genpd, tmp_path):
    result = genpd("live", f"camera:{tmp_path}/video0", "--model", "persistence", "--port", 0)
    assert result.status == 2
    assert "No such file or directory. Check that it is plugged in" in result.err


def test_neither_command_imports_the_heavy_libraries(tmp_path):
    video = save_video(tmp_path / "drive.mp4", moving_frames(8))
    script = """
import sys
from genpd.cli import main
assert main(["predict", sys.argv[1], "--out", sys.argv[2]]) == 0
assert main(["live", "camera:" + sys.argv[1], "--port", "0", "--trace", "fading_5g"]) == 2
heavy = {"lightning", "diffusers", "wandb", "ultralytics", "torchmetrics", "transformers", "matplotlib"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    command = [sys.executable, "-c", script, video, tmp_path / "out.mp4"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "Showing camera" in result.stdout
