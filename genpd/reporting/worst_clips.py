"""The clips that a page shows: each model's worst, and a few that all models share."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

from genpd.reporting.samples import Sample, clip_path, strip_steps
from genpd.reporting.series import Series
from genpd.reporting.tables import Row
from genpd.sources.writer import read_video

OUTLINE_COLOUR = (255, 210, 0)
CLOSE_UP_WIDTH = 384
CLOSE_UP_SPAN = 2.5  # times the room that the road user's path takes


@dataclass
class ShownClip:
    """One clip, with the rollouts that have pictures.

    Attributes:
        row: Which clip it is.
        rollouts: Each one's name, its MAD and its pictures.
    """

    row: Row
    rollouts: list[tuple[str, float, Sample]] = field(default_factory=list)

    @property
    def title(self) -> str:
        return "{drive}, from frame {start}".format_map(self.row)

    @property
    def steps(self) -> list[int]:
        return strip_steps(self.row["horizon"])

    def add(self, name: str, mad: float, sample: Sample) -> "ShownClip":
        if all(path.exists() for path in (sample.video, sample.strip, sample.true_strip)):
            self.rollouts.append((name, mad, sample))
        return self


def sample_of(series: Series, row: Row) -> Sample:
    """Return where a clip's pictures are, if it has any."""
    return Sample(clip_path(series.run.path / "samples", row["model"], row["resolution"], row["drive"], row["start"]))


def samples_of(series: Series) -> list[tuple[Row, Sample]]:
    """Return the clips that the run chose to keep for every model, with their pictures."""
    pairs = [(row, sample_of(series, row)) for row in series.rows if row.get("is_sample")]
    return [(row, sample) for row, sample in pairs if sample.video.exists()]


def shared_clips(series: Sequence[Series]) -> list[ShownClip]:
    """Return the kept clips of series that have the same clips, each with every model's rollout."""
    clips: dict[int, ShownClip] = {}
    for one in series:
        for index, row in enumerate(one.rows):
            if row.get("is_sample"):
                clips.setdefault(index, ShownClip(row)).add(one.model, row["mad"], sample_of(one, row))
    return [clip for clip in clips.values() if clip.rollouts]


def worst_clip(series: Series, measure: str) -> ShownClip | None:
    """Return the clip with the most of `measure`; None if no clip has any."""
    row = max(series.rows, key=lambda row: row.get(measure) or 0)
    return ShownClip(row).add(series.model, row["mad"], sample_of(series, row)) if row.get(measure) else None


def close_ups(clip: ShownClip) -> dict[str, bytes]:
    """Return JPEGs, by caption, of the largest road user that a rollout erased: last seen, predicted and true."""
    if not clip.rollouts or not clip.row.get("erased_at"):
        return {}
    (name, _, sample), (step, before, after) = clip.rollouts[0], clip.row["erased_at"]
    frames, last = read_video(sample.video), clip.row["context"] - 1
    seen, later = frames[last], frames[last + step]
    (predicted, truth), ahead = np.hsplit(later, 2), f"{1000 * step / clip.row['fps']:.0f} ms later"
    low, high = np.minimum(before[:2], after[:2]), np.maximum(before[2:], after[2:])
    span = float(np.clip(CLOSE_UP_SPAN * (high - low).max(), 0.25, 1))
    corner = np.clip((low + high - span) / 2, 0, 1 - span)
    return {
        "The last real frame": _close_up(np.hsplit(seen, 2)[1], corner, span, before),
        f"{name}, {ahead}": _close_up(predicted, corner, span, after),
        f"The truth, {ahead}": _close_up(truth, corner, span, after),
    }


def _close_up(frame: np.ndarray, corner: np.ndarray, span: float, box: Sequence[float]) -> bytes:
    """Enlarge `span` of a frame's sides from `corner`, and outline `box`. All are fractions of the frame."""
    source = np.array(frame.shape[1::-1])
    size = (source * CLOSE_UP_WIDTH / source[0]).round().astype(int)
    region = np.tile(source, 2) * [*corner, *(corner + span).clip(max=1)]
    image = np.array(Image.fromarray(frame).resize(tuple(size), Image.Resampling.BICUBIC, tuple(region)))
    near, far = ((np.reshape(box, (2, 2)) - corner) / span * size + [[-4], [4]]).astype(int).tolist()
    cv2.rectangle(image, near, far, OUTLINE_COLOUR)
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "JPEG", quality=88)
    return stream.getvalue()
