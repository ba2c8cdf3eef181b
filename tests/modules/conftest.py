import lightning
import pytest
import torch

from genpd.datamodules import DriveDataModule
from tests.footage import moving_frames, save_frames

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def carla(tmp_path_factory):
    """A tree as MILE records it, with five training clips, two for validation and three for testing."""
    root = tmp_path_factory.mktemp("carla")
    runs = {"train/Town01/0000": 51, "train/Town03/0000": 34, "val/Town02/0000": 34, "test/Town05/0000": 51}
    for seed, (run, count) in enumerate(runs.items()):
        save_frames(root / run / "image", moving_frames(count, (64, 64), seed=seed), "image_{:09}.png")
    return root


@pytest.fixture(scope="session")
def cityscapes(tmp_path_factory):
    """A snippet of 30 frames in each split, and two in `train`."""
    root = tmp_path_factory.mktemp("cityscapes")
    for seed, (split, city) in enumerate([("train", "aachen"), ("train", "ulm"), ("val", "lindau"), ("test", "bonn")]):
        frames = moving_frames(30, (64, 64), seed=10 + seed)
        save_frames(root / "leftImg8bit_sequence" / split / city, frames, city + "_000000_{:06}_leftImg8bit.png")
    return root


@pytest.fixture
def data(carla):
    return lambda **options: DriveDataModule(carla, "32x32", fps=15, **options)


def trainer(**settings):
    return lightning.Trainer(**QUIET | {"num_sanity_val_steps": 0} | settings)
