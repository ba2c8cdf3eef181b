"""Metrics from outside genpd."""

import pytest
import torch
from torchmetrics import MeanAbsoluteError, MeanMetric, Metric

from genpd import InputError
from genpd.core.size import Size
from genpd.metrics.catalogue import MetricSettings, build_metrics, describe_metrics
from tests.footage import moving_frames

PREDICTED, TRUTH = moving_frames(3, seed=1), moving_frames(3, seed=2)


class Mad(Metric):
    """Has a name of genpd's own, and reports each step and a second figure."""

    def __init__(self, scale: float = 1.0):
        super().__init__()
        self.scale = scale
        self.add_state("errors", [])

    def update(self, preds, target):
        self.errors.append(self.scale * (preds - target).abs().mean((1, 2, 3)))

    def compute(self):
        return {"all": torch.cat(self.errors), "worst": torch.cat(self.errors).max()}


class WholeSets(MeanMetric):
    def update(self, imgs, real):
        pass


def columns(*names):
    metrics = build_metrics(names, MetricSettings(), torch.device("cpu"), [Size(64, 48)], 17)
    return {key: value for metric in metrics.values() for key, value in metric.of_clip(PREDICTED, TRUTH).items()}


def test_stock_metrics_agree_with_genpds_own():
    row = columns("mad", "psnr", MeanAbsoluteError(), "torchmetrics.image.PeakSignalNoiseRatio")
    assert 255 * row["mean_absolute_error"] == pytest.approx(row["mad"])
    assert row["peak_signal_noise_ratio"] == pytest.approx(row["psnr"])


def test_a_metric_that_needs_no_truth_gets_the_prediction():
    assert columns("torchmetrics.image.TotalVariation")["total_variation"] > 0


def test_a_yaml_file_gives_arguments_and_no_column_of_genpds_is_replaced(tmp_path):
    (path := tmp_path / "mad.yaml").write_text(f"class_path: {__name__}.Mad\ninit_args: {{scale: 255}}")
    row = columns("mad", str(path))
    assert [row[f"mad_custom_all{step}"] for step in ("", "_3")] == pytest.approx([row["mad"], row["mad_3"]])
    assert row["mad_custom_worst"] == pytest.approx(max(row[f"mad_{step}"] for step in (1, 2, 3)))
    assert describe_metrics([str(path)])[0]["init_args"] == {"scale": 255}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mda", "Unknown metric"),
        ("nowhere.Metric", "Cannot import"),
        ("pathlib.Path", "not a metric"),
        ("torchmetrics.MinkowskiDistance", "init_args"),
        ("torchmetrics.image.MultiScaleStructuralSimilarityIndexMeasure", "cannot score frames of 64x48"),
        (f"{__name__}.WholeSets", "whole sets"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_at_once(name, cause):
    with pytest.raises(InputError, match=cause):
        columns(name)
