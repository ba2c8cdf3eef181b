"""The files that training leaves."""

import os

import pytest
import torch

from genpd.predictors.trained import Saved, write_tensors


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_weights_follow_the_umask(tmp_path, umask, mode):
    path, earlier = tmp_path / "weights.safetensors", os.umask(umask)
    try:
        write_tensors(path, {"weight": torch.ones(2)})
    finally:
        os.umask(earlier)
    assert path.stat().st_mode & 0o777 == mode
    assert Saved.read(path).tensors["weight"].tolist() == [1, 1]
