import cv2
import numpy as np
import pytest
import torch
from torchmetrics.functional import image as stock

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.metrics.fvd import frechet_distance, fvd_columns
from genpd.scenes import StreetScene
from tests.footage import moving_frames

FRAMES = moving_frames(8, (128, 96), px_per_frame=3)


def metric(name, size=(128, 96), **weights):
    settings = MetricSettings(**{key: str(path) for key, path in weights.items()})
    return build_metrics([name], settings, torch.device("cpu"), [Size(*size)], 17)[name]


def as_tensor(frames):
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).double()


def blurred(frames, sigma):
    return [cv2.GaussianBlur(frame, (0, 0), sigma) for frame in frames]


def test_mad_is_per_step_and_does_not_wrap_around():
    predicted, truth = ([np.full((16, 16, 3), value, np.uint8) for value in values] for values in ((1, 250), (2, 5)))
    assert metric("mad").of_clip(predicted, truth) == {"mad": 123, "mad_1": 1, "mad_2": 245}


@pytest.mark.parametrize("brightness", [0, 200])
def test_ssim_and_psnr_equal_torchmetrics(brightness):
    frames = [frame // 5 + brightness if brightness else frame for frame in FRAMES]
    pair = as_tensor(frames[:4]), as_tensor(frames[1:5])
    ssim = stock.structural_similarity_index_measure(*pair, data_range=255.0)
    psnr = stock.peak_signal_noise_ratio(*pair, data_range=255.0)
    assert metric("ssim").of_clip(frames[:4], frames[1:5])["ssim"] == pytest.approx(float(ssim), abs=2e-5)
    assert metric("psnr").of_clip(frames[:4], frames[1:5])["psnr"] == pytest.approx(float(psnr))


def test_identical_and_flat_frames_give_finite_results():
    flat = [np.zeros((16, 16, 3), np.uint8)]
    assert metric("psnr").of_clip(flat, flat)["psnr"] == pytest.approx(58.92, abs=0.01)
    assert metric("sharpness").of_clip(flat, flat) == {"sharpness": None}
    assert metric("displacement").of_clip(flat, flat) == {"displacement_px": 0}


def test_sharpness_falls_with_blur():
    assert metric("sharpness").of_clip(FRAMES, FRAMES)["sharpness"] == 1
    assert metric("sharpness").of_clip(blurred(FRAMES, 3), FRAMES)["sharpness"] < 0.8


def test_displacement_is_in_pixels():
    assert metric("displacement").of_clip(FRAMES[:4], FRAMES[2:6])["displacement_px"] == pytest.approx(6, abs=0.5)


def test_frechet_distance_equals_the_textbook_formula():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6)), rng.normal(1, 2, size=(40, 6))
    a, b = np.cov(first.T), np.cov(second.T)
    root = np.sqrt(np.linalg.eigvals(a @ b).real).sum()
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b) - 2 * root
    assert frechet_distance(first, second) == pytest.approx(expected)
    assert frechet_distance(first[:3], first[:3]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", ["lpips", "fvd"])
def test_missing_or_foreign_weights_are_an_error(name, tmp_path):
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pth")
    for file in ("missing.pth", "other.pth"):
        with pytest.raises(InputError, match=f"`{name}_weights`"):
            metric(name, **{f"{name}_weights": tmp_path / file})


def test_lpips_rises_with_blur_and_refuses_tiny_frames(test_weights):
    weights = test_weights / "alexnet.safetensors"
    lpips, truth = metric("lpips", lpips_weights=weights), [StreetScene(0).render(1, (128, 96))]
    scores = [lpips.of_clip(frames, truth)["lpips"] for frames in (truth, blurred(truth, 1), blurred(truth, 3))]
    assert scores[0] == 0
    assert 0.05 < scores[1] < scores[2] < 1
    with pytest.raises(InputError, match="31 pixels"):
        metric("lpips", (64, 16), lpips_weights=weights)


def test_fvd_rises_with_blur_and_carries_its_clip_count(test_weights):
    features = metric("fvd", fvd_weights=test_weights / "i3d_torchscript.pt")
    clips = [[StreetScene(seed).render(step / 15, (128, 96)) for step in range(9)] for seed in range(2)]
    slight, heavy = ([features.of_clip(blurred(c[2:], sigma), c[2:], c[:2]) for c in clips] for sigma in (0.5, 4))
    assert 0 < fvd_columns(slight)["fvd"] < fvd_columns(heavy)["fvd"] / 2
    assert (fvd_columns(slight)["fvd_clips"], fvd_columns(slight[:1])) == (2, {})
