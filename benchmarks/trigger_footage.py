"""How often the trigger fires with DETR on real footage, and how late it is for each road user that enters.

trigger_entries.csv lists the entries, model-labelled: the first frame, after thinning and cropping, in which any of the
road user shows, and the part of the picture that it crosses next. An announcement counts if it is centred there.
"""

import argparse
import csv
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

import genpd
from genpd.agents.detection import Detector
from genpd.agents.messages import decode_message
from genpd.agents.novelty import Novelty
from genpd.agents.trigger import PAPER_TRIGGER
from genpd.core.objects import AnnouncedObject
from genpd.core.size import Size
from genpd.sources.drive import crop_to_aspect
from genpd.sources.thinning import even_runs
from genpd.sources.video import VideoDrive
from genpd.sources.writer import write_video

SIZE, FPS = Size(512, 320), 15
MAX_LATE_FRAMES = 12
BACKDROP = 128


@dataclass
class ClipRecord:
    """What was sent about one clip. `firsts` has each object's first announcement, and its frame."""

    seconds: float = 0.0
    literal_objects: int = 0
    sizes_bytes: list[int] = field(default_factory=list)
    firsts: dict[int, tuple[int, AnnouncedObject]] = field(default_factory=dict)

    def lateness(self, entry: dict[str, str]) -> int | None:
        """Return how many frames after an entry it was announced."""
        left, top, right, bottom = (float(entry[side]) for side in ("left", "top", "right", "bottom"))
        for frame, announced in self.firsts.values():
            x, y = np.clip(announced.box, 0, 1).reshape(2, 2).mean(axis=0)
            if (
                0 <= (late := frame - int(entry["frame"])) <= MAX_LATE_FRAMES
                and left <= x <= right
                and top <= y <= bottom
            ):
                return late
        return None


def watch(drive: VideoDrive, indices: np.ndarray, detector: Detector, record: ClipRecord) -> Iterator[np.ndarray]:
    """Fill in `record`, and yield each frame beside what the messages about earlier frames alone would show."""
    trigger, literal = genpd.Trigger(detector), Novelty(PAPER_TRIGGER)
    record.seconds = drive.times_s[indices[-1]] - drive.times_s[indices[0]]
    with genpd.PredictiveDisplay(None) as display:
        for frame, index in enumerate(indices):
            image, t_s = crop_to_aspect(drive.frame(index), SIZE), float(drive.times_s[index])
            if frame == 0:
                display.push(np.full_like(image, BACKDROP), t_s)
            shown = display.render(t_s).image
            detections = detector.track(image)
            record.literal_objects += len(literal.update(detections, genpd.Frame(image, t_s).size))
            for message in trigger.observe(image, t_s, detections, delivered_until=t_s):
                display.announce(message)
                record.sizes_bytes.append(len(message))
                announced = decode_message(message)
                record.firsts.setdefault(announced.id, (frame, announced))
            yield cv2.putText(
                np.hstack([image, shown]), str(frame), (8, 28), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 0, 0), 2
            )


def main() -> None:
    """Print a table of clips and a table of entries, and write a video of each clip."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the folder of clips")
    parser.add_argument("--also", nargs="*", default=[], help="more clips, whose entries are not labelled")
    parser.add_argument("--out", type=Path, default=Path("runs/trigger"))
    args = parser.parse_args()
    entries = list(csv.DictReader(Path(__file__).with_name("trigger_entries.csv").read_text().splitlines()))
    records = {name: ClipRecord() for name in [*(entry["clip"] for entry in entries), *args.also]}
    detector = genpd.load_detector("detr")

    print("| Clip | Seconds | Eq. 7, objects/s | Gated, objects/s | Messages/s | Bytes/s |\n" + "|---" * 6 + "|")
    for name, record in records.items():
        drive = VideoDrive(args.footage / f"{name}.mp4", name)
        indices, fps = even_runs(drive, FPS)[0]
        write_video(args.out / f"{name}.mp4", watch(drive, indices, detector, record), fps)
        counts = record.literal_objects, len(record.firsts), len(record.sizes_bytes), sum(record.sizes_bytes)
        literal, gated, messages, rate = np.divide(counts, record.seconds)
        print(
            f"| {name} | {record.seconds:.1f} | {literal:.0f} | {gated:.1f} | {messages:.0f} | {rate:.0f} |", flush=True
        )

    print("\n| Clip | Frame | Road user | Frames late |\n|---|---|---|---|")
    for entry in entries:
        late = records[entry["clip"]].lateness(entry)
        print(f"| {entry['clip']} | {entry['frame']} | {entry['what']} | {'missed' if late is None else late} |")


if __name__ == "__main__":
    main()
