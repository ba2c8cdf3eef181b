import time

import numpy as np
import pytest

import genpd
from genpd.live.pipeline import Pipeline
from genpd.live.uplink import Uplink
from genpd.sources.feed import Captured, Feed
from tests.senders import wait_for


class Brightening(Feed):
    """Frames at 10 FPS, each a level brighter than the last, handed over `late_s` after their capture."""

    def __init__(self, late_s):
        super().__init__("ramp", None)
        self.late_s = late_s

    def frames(self, stop):
        started_s = time.monotonic()
        for level in range(256):
            time_s = started_s + level / 10
            if stop.wait(max(0, time_s + self.late_s - time.monotonic())):
                return
            yield Captured(np.full((16, 16, 3), level, np.uint8), time_s, 10)


@pytest.mark.parametrize("late_s", [0, 0.15])
def test_scores_what_was_on_screen_at_capture_even_if_the_true_frame_is_late(late_s):
    pipeline = Pipeline(Brightening(late_s), Uplink(350), genpd.load_predictor("persistence"), 1000)
    views, errors = [], []
    pipeline.start(views.append, errors.append)
    wait_for(lambda: len({view.score for view in views}) > 4 or errors)
    pipeline.close()
    assert not errors
    assert min(view.score[1] for view in views if view.score) == (4, 4)
