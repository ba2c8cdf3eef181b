import re
import time
from pathlib import Path

import cv2

from tests.senders import PATIENCE_S, SIZE, RtspCamera

MANUAL = (Path(__file__).parents[2] / "docs/live-display.md").read_text(encoding="utf-8")
ESCAPE = 27


def test_the_opencv_loop_predicts_and_turns_stale_when_the_stream_stops(monkeypatch):
    (loop,) = (code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "imshow" in code)
    assert len([line for line in loop.splitlines() if line]) == 10
    states, shapes, deadline_s = [], set(), time.monotonic() + PATIENCE_S

    def put_text(picture, label, *style, draw=cv2.putText):
        states.append(label.split()[0])
        return draw(picture, label, *style)

    def wait_key(wait_ms):
        assert time.monotonic() < deadline_s
        time.sleep(wait_ms / 1000)
        if "predicted" not in states:
            return -1
        camera.stop()
        return ESCAPE if states[-1] == "stale" else -1

    monkeypatch.setattr(cv2, "putText", put_text)
    monkeypatch.setattr(cv2, "waitKey", wait_key)
    monkeypatch.setattr(cv2, "imshow", lambda _, picture: shapes.add(picture.shape))
    with RtspCamera() as camera:
        camera.start()
        exec(loop, {"URL": camera.url, "LATENCY_S": 0.2})
    assert shapes == {(SIZE[1], SIZE[0], 3)}
