"""Measuring motion, and following it."""

import cv2
import numpy as np
import pytest
import torch

from genpd.predictors.motion.measure import measure_pair
from genpd.predictors.motion.shake import displacement, measure_shake
from genpd.predictors.motion.thumbnail import CELL
from genpd.predictors.motion.transport import follow
from tests.footage import moving_frames


@pytest.mark.parametrize("shift_px", [(0.3, 0.0), (-2.5, 1.25), (9.0, -4.0)])
@pytest.mark.parametrize("gain", [1.0, 1.1])
def test_a_pair_gives_its_shift_despite_a_change_of_brightness(shift_px, gain):
    older = moving_frames(1, (256, 160))[0][..., 0] * 0.8
    placement = np.column_stack([np.eye(2), shift_px])
    newer = gain * cv2.warpAffine(older, placement, (256, 160), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    pair = measure_pair(cv2.convertScaleAbs(newer), cv2.convertScaleAbs(older))
    assert np.median(np.abs(pair.flow * CELL + shift_px)) < 0.15
    assert pair.likeness > 0.8


def test_shake_is_found_despite_parallax_and_a_vehicle_that_swerves():
    torch.manual_seed(0)
    jolts = torch.randn(1, 8, 2) / 5
    velocities = torch.randn(2, 40, 64) + jolts[..., None, None]
    velocities[0, 0, 0, :16, :24] += 1
    found = measure_shake(velocities, torch.ones(1, 2, 40, 64))
    torch.testing.assert_close(found[:, 1:], jolts[:, 1:] - jolts[:, :1], atol=0.02, rtol=0)


@pytest.mark.parametrize(("steps", "expected"), [(0, 0), (2.5, 2), (8, 28), (20, 28)])
def test_a_path_is_summed_up_to_a_fractional_step(steps, expected):
    assert displacement(torch.arange(8.0).expand(1, 2, 8), torch.full((1, 1, 1), steps)).tolist() == [[expected] * 2]


def test_following_a_field_integrates_its_change():
    field = torch.tensor([1.0, 0.0, 0.5, -1.0])[None, :, None, None].expand(1, 4, 6, 8)
    flow = follow(field, torch.full((1, 1, 1, 1), 2.0))
    torch.testing.assert_close(flow[0, :, 3, 3], torch.tensor([3.0, -2.0]))
