"""Measures of predicted frames against true ones."""

from genpd.metrics.catalogue import METRICS, MetricSettings, build_metrics
from genpd.metrics.clip import ClipMetric

__all__ = ["METRICS", "ClipMetric", "MetricSettings", "build_metrics"]
