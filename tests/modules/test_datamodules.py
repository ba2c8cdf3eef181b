import gc
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from genpd import InputError
from genpd.core.signals import SIGNAL_NAMES
from genpd.datamodules import CarlaDataModule, CityscapesDataModule, DriveDataModule
from genpd.datamodules.batches import clips_of
from tests.footage import moving_frames, save_video


def places(loader):
    return [
        (drive, int(start)) for batch in loader for drive, start in zip(batch["drive"], batch["start"], strict=True)
    ]


def drives(loader):
    return {drive for drive, _ in places(loader)}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_holds_the_frames_and_where_they_are(carla, workers):
    data = CarlaDataModule(carla, fps=15, resolution="64x64", batch_size=2, num_workers=workers)
    batch, last = data.test_dataloader()
    frames = torch.from_numpy(np.stack(moving_frames(51, (64, 64), seed=3))).permute(0, 3, 1, 2) / 255
    assert torch.equal(batch["context"], torch.stack([frames[:9], frames[17:26]]))
    assert torch.equal(last["future"], frames[None, 43:])
    assert batch["times_s"][1].tolist() == pytest.approx([index / 15 for index in range(17, 34)])
    assert places([batch]) == [("test/Town05/0000", 0), ("test/Town05/0000", 17)]


def test_folders_are_the_splits_and_each_epoch_is_one_new_shuffle(data, cityscapes):
    served = data()
    served.setup()
    loader = served.train_dataloader()
    first, second = places(loader), places(loader)
    assert (len(set(first)), len(loader), sorted(first)) == (5, 5, sorted(second))
    assert first != second
    assert drives(loader) == {"train/Town01/0000", "train/Town03/0000"}
    assert drives(served.val_dataloader()) == {"val/Town02/0000"}
    (batch,) = CityscapesDataModule(cityscapes, "32x32").test_dataloader()
    assert ("bonn" in batch["drive"][0], float(batch["fps"])) == (True, 17)


def test_without_folders_all_is_tested_until_a_part_is_trained_on(tmp_path):
    for seed in range(3):
        save_video(tmp_path / "drives" / f"{seed}.mp4", moving_frames(17, seed=seed))
    data = DriveDataModule(tmp_path / "drives", (32, 32))
    assert drives(data.test_dataloader()) == {"0", "1", "2"}
    assert drives(data.train_dataloader()) == {"0", "2"}
    assert drives(data.test_dataloader()) == drives(data.val_dataloader()) == {"1"}


def test_a_dataset_that_has_been_read_can_be_sent_to_another_process(tmp_path):
    video = save_video(tmp_path / "drive.mp4", moving_frames(34))
    data = DriveDataModule(video, "32x32", num_workers=1)
    first = data.test_dataset[0]["context"]
    assert torch.equal(next(iter(data.test_dataloader()))["context"][0], first)
    assert torch.equal(pickle.loads(pickle.dumps(data.test_dataset))[0]["context"], first)


def test_a_stock_loader_forks_safely_from_open_and_forgotten_decoders(tmp_path):
    video = save_video(tmp_path / "drive.mp4", moving_frames(34))
    dataset = DriveDataModule(video, "32x32").test_dataset
    first = dataset[0]["context"]
    assert torch.equal(DriveDataModule(video, "32x32").test_dataset[0]["context"], first)
    loader = DataLoader(dataset, num_workers=1, timeout=60, worker_init_fn=lambda _: gc.collect())
    assert torch.equal(next(iter(loader))["context"][0], first)


def test_signals_collate_with_nan_for_what_is_absent(tmp_path):
    for name in "ab":
        save_video(tmp_path / "drives" / f"{name}.mp4", moving_frames(17, seed=ord(name)))
    rows = "".join(f"{tenth / 10},{tenth}\n" for tenth in range(30))
    (tmp_path / "drives" / "a.csv").write_text("time_s,speed_mps\n" + rows)
    (batch,) = DataLoader(DriveDataModule(tmp_path / "drives", "32x32").test_dataset, batch_size=2)
    assert {name: values.isfinite().sum(1).tolist() for name, values in batch["signals"].items()} == {
        name: [11 * (name == "speed_mps"), 0] for name in SIGNAL_NAMES
    }
    logged, bare = clips_of(batch)
    assert logged.signals["speed_mps"].times_s * 10 == pytest.approx(logged.signals["speed_mps"].values)
    assert not bare.signals


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fsp": 15}, "no option 'fsp'"),
        ({"fps": 15, "batch_size": 0}, "batch_size"),
        ({"resolution": "big"}, "WIDTHxHEIGHT"),
        ({}, "frame rate"),
    ],
)
def test_a_mistake_gets_its_cause(carla, options, cause):
    with pytest.raises(InputError, match=cause):
        CarlaDataModule(carla, **options).setup()
