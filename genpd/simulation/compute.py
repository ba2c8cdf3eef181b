"""What computation costs in virtual time: what was measured, or what a table states."""

from dataclasses import asdict, dataclass

from genpd.core.errors import require_between
from genpd.display.executors import Outcome

PAPER_DETECT_MS = 20.0
PAPER_PREDICT_MS = 50.0
PAPER_INPAINT_MS = 145.0
MAX_COST_MS = 3_600_000


@dataclass(frozen=True)
class Compute:
    """The `--compute.*` options. A cost of None is measured.

    Attributes:
        detect_ms: The detector and the trigger, for a frame.
        codec_ms: Encoding a frame, and again decoding it.
        predict_ms: A frame of a fixed-grid predictor, or one forecast of any other.
        inpaint_ms: Inpainting a frame, where `predict_ms` is stated. Pasting a crop is then free.
        draw_ms: Drawing the picture on screen.
        table: What these costs started from.
    """

    detect_ms: float | None = None
    codec_ms: float | None = None
    predict_ms: float | None = None
    inpaint_ms: float = PAPER_INPAINT_MS
    draw_ms: float | None = None
    table: str = "measured"

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name != "table" and value is not None:
                require_between(f"compute.{name}", value, 0, MAX_COST_MS)

    def job_s(self, outcome: Outcome, measured_s: float, inpaints: bool) -> float:
        """Return the cost of one of the display's jobs."""
        if self.predict_ms is None:
            return measured_s
        inpainted_frames = outcome.repaired_frames if inpaints else 0
        return (self.predict_ms * max(1, outcome.predicted_frames) + self.inpaint_ms * inpainted_frames) / 1000


def charged_s(stated_ms: float | None, measured_s: float) -> float:
    """Return a stated cost, or else the measured one."""
    return measured_s if stated_ms is None else stated_ms / 1000


FREE = Compute(0, 0, 0, 0, 0, "free")
COMPUTE_TABLES = {
    "measured": Compute(),
    "paper": Compute(PAPER_DETECT_MS, 0, PAPER_PREDICT_MS, PAPER_INPAINT_MS, 0, "paper"),
    "free": FREE,
}
