import pytest

from tests.footage import moving_frames, save_frames


@pytest.fixture(scope="session")
def drives(tmp_path_factory):
    """Options for two lossless drives, of three clips and two."""
    root = tmp_path_factory.mktemp("drives")
    for seed, (name, count) in enumerate({"east": 51, "west": 34}.items()):
        save_frames(root / name, moving_frames(count, (64, 32), seed=seed))
    return ["--data", str(root), "--data.fps", "15", "--resolution", "64x32"]
