import math
import shutil
import threading

import av
import numpy as np
import pytest

from genpd import InputError, Shown
from genpd.teleop import recorder as module
from genpd.teleop.recorder import Recorder
from tests.footage import read_csv
from tests.senders import wait_for


def shown(level, shape=(48, 64), state="predicted"):
    return Shown(np.full((*shape, 3), level, np.uint8), level / 1000, state, real_age_s=0.3)


def pictures(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24").mean()) for frame in container.decode(video=0)]


def test_each_row_names_its_picture_through_a_new_size_and_a_restart(tmp_path):
    for start_s in (10, 20):
        recorder = Recorder(tmp_path)
        recorder.add(0, Shown(None, math.inf, "stale"), start_s)
        for step, shape in enumerate([(48, 64), (48, 64), (33, 47)]):
            for camera in (0, 1):
                recorder.add(camera, shown(start_s + 50 * step + 20 * camera, shape), start_s + step / 4)
        recorder.close()
    empty, *rows = read_csv(tmp_path / "frames.csv")
    assert (empty["state"], empty["age_ms"], empty["video"]) == ("stale", "", "")
    rows = [row for row in rows if row["video"]]
    assert len(rows) == 12
    for row in rows:
        time_s, level = pictures(tmp_path / row["video"])[int(row["frame"])]
        assert time_s == pytest.approx(int(row["frame"]) / 4, abs=0.002)
        assert level == pytest.approx(float(row["age_ms"]), abs=2)


def test_a_record_that_was_never_closed_lacks_at_most_its_last_picture(tmp_path):
    recorder = Recorder(tmp_path / "live")
    for step in range(10):
        recorder.add(0, shown(20 * step), step / 30)
    wait_for(lambda: len(read_csv(tmp_path / "live/frames.csv")) == 10)
    shutil.copytree(tmp_path / "live", tmp_path / "killed")
    recorder.close()
    assert len(pictures(tmp_path / "killed/camera0_000.mp4")) >= 9


def test_a_slow_disk_costs_pictures_and_not_rows_or_memory(tmp_path, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(module, "MAX_WAITING_BYTES", 20_000)
    monkeypatch.setattr(module._Video, "append", lambda *_: released.wait() and 0)
    recorder = Recorder(tmp_path)
    for step in range(10):
        recorder.add(0, shown(0), step)
    released.set()
    recorder.close()
    assert [bool(row["video"]) for row in read_csv(tmp_path / "frames.csv")] == [True] * 3 + [False] * 7


def test_a_full_disk_ends_the_record_and_not_the_drive(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(module._Video, "append", full)
    recorder = Recorder(tmp_path)
    recorder.add(0, shown(0), 0)
    wait_for(lambda: recorder.error)
    recorder.add(0, shown(0), 1)
    recorder.close()
    assert "No space left" in caplog.text


def test_another_commands_table_is_left_alone(tmp_path):
    (tmp_path / "frames.csv").write_text("episode,mad\n")
    with pytest.raises(InputError, match="another folder"):
        Recorder(tmp_path)
    assert (tmp_path / "frames.csv").read_text() == "episode,mad\n"
