import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
import torch
from hypothesis import settings

from genpd.cli import main

os.environ.update(WANDB_MODE="offline", WANDB_SILENT="true", OMP_NUM_THREADS="1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# On a busy machine two threads can be ten times slower than one.
torch.set_num_threads(1)
cv2.setNumThreads(1)


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="run tests/test_cuda.py, and nothing else, on the GPU")


def pytest_configure(config):
    """Hide any GPU from the other tests, which compare results exactly and start several CPU processes."""
    if not config.getoption("--cuda"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_ignore_collect(collection_path, config):
    is_for_cpu = collection_path.match("test_*.py") and collection_path.name != "test_cuda.py"
    return (is_for_cpu and config.getoption("--cuda")) or None


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GENPD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def test_data():
    """The folder of real footage and reference outputs, which is not part of the project."""
    if not os.environ.get("GENPD_TEST_DATA"):
        pytest.skip("GENPD_TEST_DATA is not set")
    return Path(os.environ["GENPD_TEST_DATA"])


@pytest.fixture(scope="session")
def test_weights():
    """The folder that tests/metrics/real_weights.py fills."""
    if not os.environ.get("GENPD_TEST_WEIGHTS"):
        pytest.skip("GENPD_TEST_WEIGHTS is not set")
    return Path(os.environ["GENPD_TEST_WEIGHTS"])


@pytest.fixture
def genpd(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        capsys.readouterr()
        status = main([str(word) for word in argv])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    """Return the path of tiny random weights, in the released layout, for a preset."""
    from tests.predictors.mcvd.tiny import save_tiny_checkpoint
    from tests.predictors.video.tiny import save_tiny_pipeline

    @cache
    def weights(name):
        folder = tmp_path_factory.mktemp(name)
        return save_tiny_checkpoint(folder) if name.startswith("mcvd") else save_tiny_pipeline(name, folder)

    return weights
