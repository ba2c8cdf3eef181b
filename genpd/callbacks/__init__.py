"""Lightning callbacks for metrics, time, memory and videos. Each works alone, and logs through the Trainer's logger."""

from genpd.callbacks.meters import PeakMemory, RolloutTimer
from genpd.callbacks.metrics import RolloutMetrics
from genpd.callbacks.videos import RolloutVideos

__all__ = ["PeakMemory", "RolloutMetrics", "RolloutTimer", "RolloutVideos"]
