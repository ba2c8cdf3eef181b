import os
from pathlib import Path

import cv2
import pytest
import torch
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_SILENT="true", OMP_NUM_THREADS="1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# On a busy machine two threads can be ten times slower than one.
torch.set_num_threads(1)
cv2.setNumThreads(1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GENPD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def test_data():
    """The folder of real footage and reference outputs, which is not part of the project."""
    if not os.environ.get("GENPD_TEST_DATA"):
        pytest.skip("GENPD_TEST_DATA is not set")
    return Path(os.environ["GENPD_TEST_DATA"])
