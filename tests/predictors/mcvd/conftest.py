import pytest
import torch

from tests.predictors.mcvd.tiny import SIDE, save_tiny_checkpoint


@pytest.fixture
def checkpoint(tmp_path):
    return save_tiny_checkpoint(tmp_path / "authors")


@pytest.fixture
def clip():
    """(1, 10, 3, H, W) frames of 8-bit values."""
    return torch.randint(256, (1, 10, 3, SIDE, SIDE), generator=torch.Generator().manual_seed(0)) / 255
