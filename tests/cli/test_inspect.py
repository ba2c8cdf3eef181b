import subprocess
import sys

from tests.footage import moving_frames, save_frames, save_video
from tests.sources.bags import camera, write_bag

FRAMES = moving_frames(40, (16, 16))


def test_it_lists_each_journey_and_all_that_is_left_out(genpd, tmp_path):
    for name in ("front", "rear"):
        save_video(tmp_path / f"ds/test/monday/{name}.mp4", FRAMES, ticks=[*range(20), *range(50, 70)])
    (tmp_path / "ds/test/monday/front.csv").write_text("time_s,steering\n0,1\n")
    save_video(tmp_path / "ds/train/friday.mp4", FRAMES[:12])
    save_frames(tmp_path / "ds/train/depth", FRAMES)
    result = genpd("inspect", "ds")
    lines = [line.split() for line in result.out.splitlines()]
    assert result.status == 0
    assert lines[1:4] == [
        ["test/monday", "front", "test", "40", "15", "2.67", "s", "1", "2", "steering"],
        ["rear", "test", "40", "15", "2.67", "s", "1", "2", "-"],
        ["train/friday", "-", "train", "12", "15", "800", "ms", "0", "0", "-"],
    ]
    assert [line[0] for line in lines[lines.index(["Left", "out:"]) + 1 :]] == [
        "train:",
        "train/depth:",
        "train/friday:",
    ]


def test_it_says_which_options_a_run_needs_and_what_is_damaged(genpd, tmp_path):
    save_frames(tmp_path / "frames", FRAMES)
    write_bag(tmp_path / "bag", camera(topic="/a") + camera(topic="/b"))
    (tmp_path / "bad.mp4").write_text("no video")
    result = genpd("inspect", ".")
    assert result.status == 2
    for expected in ("/a", "/b", "(damage) bad:", "--data.fps", "--data.topic"):
        assert expected in result.out
    assert "Needed" not in genpd("inspect", ".", "--data.fps", "15", "--data.topic", "a").out


def test_it_imports_no_torch(tmp_path):
    save_video(tmp_path / "a.mp4", FRAMES)
    program = "import sys, genpd.cli; genpd.cli.main(['inspect', sys.argv[1]]); sys.exit('torch' in sys.modules)"
    assert "1 journey" in subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
