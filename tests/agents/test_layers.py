from dataclasses import replace

import numpy as np

from genpd import Frame
from genpd.agents.reconditioner import Pasting
from genpd.core.objects import AnnouncedObject

CROP = np.random.default_rng(0).integers(1, 256, (10, 20, 3), np.uint8)
CAR = AnnouncedObject(1, "car", 5.0, (0.1, 0.2, 0.3, 0.4), np.full((1, 1), 255, np.uint8), CROP, (0.2, 0, 0.2, 0))
BLACK = np.zeros((50, 100, 3), np.uint8)


def test_pasting_puts_the_crop_where_the_object_is_in_each_frame():
    repaired = Pasting().repair([Frame(BLACK, t_s) for t_s in (4.0, 5.0, 6.0, 99.0)], [CAR])
    expected = np.zeros((4, *BLACK.shape), np.uint8)
    expected[0, 10:20, :10], expected[1, 10:20, 10:30], expected[2, 10:20, 30:50] = CROP[:, 10:], CROP, CROP
    assert np.array_equal([frame.pixels for frame in repaired], expected)
    assert not BLACK.any()


def test_only_masked_pixels_are_drawn():
    image, coverage = BLACK.copy(), BLACK[..., 0].copy()
    left_half = replace(CAR, mask=np.tile(np.repeat(np.uint8([255, 0]), 10), (10, 1)))
    left_half.draw(image, 5.0)
    left_half.draw_mask(coverage, 5.0)
    assert np.array_equal(image[10:20, 10:20], CROP[:, :10])
    assert np.array_equal(image.any(axis=2), coverage == 255)
    assert np.count_nonzero(coverage) == 100


def test_a_box_that_has_shrunk_to_nothing_draws_nothing():
    image = BLACK.copy()
    replace(CAR, velocity=(0.2, 0, -0.2, 0)).draw(image, 6.0)
    assert not image.any()
