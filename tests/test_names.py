import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.core.names import unique_names
from tests.footage import moving_frames, save_video


def test_a_repeat_takes_no_name_that_a_file_has():
    assert unique_names(["a", "a", "a (2)", "b", "a"]) == ["a", "a (3)", "a (2)", "b", "a (4)"]


@given(st.lists(st.sampled_from(["a", "a (2)", "a (3)", "a (2) (2)"])))
def test_names_come_out_unique(names):
    assert len(set(unique_names(names))) == len(names)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize("command", ["simulate --strategy hold --offsets 1 --data", "predict --out {}.out.mp4"])
def test_a_file_name_that_is_not_utf8_is_plotted_and_printed(genpd, tmp_path, command):
    video = save_video(tmp_path / "a.mp4", moving_frames(12)).rename(os.fsdecode(b"caf\xe9.mp4"))
    argv = [*command.format(video).split(), video, "--model", "persistence", "--resolution", "64x32"]
    assert genpd(*argv).status == 0
