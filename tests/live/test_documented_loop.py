import re
import time
from pathlib import Path

import cv2
import pytest

from tests.senders import PATIENCE_S, SIZE, RtspCamera

MANUAL = (Path(__file__).parents[2] / "docs/live-display.md").read_text(encoding="utf-8")


def test_the_loop_runs_as_written_and_turns_stale_when_the_stream_stops(tmp_path, monkeypatch):
    (loop,) = (code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "VideoCapture" in code)
    states, deadline_s = [], time.monotonic() + PATIENCE_S

    def watch(label):
        assert time.monotonic() < deadline_s
        states.append(label.split(",")[0])
        if "predicted" in states:
            camera.stop()
            if states[-1] == "stale":
                raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    with RtspCamera() as camera:
        camera.start()
        with pytest.raises(KeyboardInterrupt):
            exec(loop, {"URL": camera.url, "LATENCY_S": 0.2, "print": watch})
    assert cv2.imread("now.jpg").shape == (SIZE[1], SIZE[0], 3)
