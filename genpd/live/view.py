"""What the page shows at one moment, and its form on the wire."""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from genpd.link.codecs import encode_jpeg
from genpd.live.comparison import Errors, Pair

JPEG_QUALITY = 85
LENGTH_BYTES = 4


@dataclass(frozen=True)
class View:
    """Both pictures with their labels.

    Attributes:
        pair: The pictures.
        time_s: The time that they were rendered for, on the clock of `time.monotonic`.
        score: The time and errors of the last pair that had a true frame to be compared with.
        status: The source's name and trouble, and the settings of the controls.
    """

    pair: Pair
    time_s: float
    score: tuple[float, Errors] | None
    status: dict[str, Any]

    @cached_property
    def jpegs(self) -> list[bytes]:
        """Each picture, or nothing for a missing one. Encoded only if a page asks, and once for all pages."""
        return [b"" if shown.image is None else encode_jpeg(shown.image, JPEG_QUALITY) for shown in self.pair]

    def message(self, asked_s: float) -> bytes:
        """Return the length of a JSON header, the header, and the pictures: a label never travels without its picture.

        Args:
            asked_s: When the page's request came. Told how long it was held, the page knows the time in transit.
        """
        panels = [
            {
                "state": shown.state,
                "age_ms": 1000 * shown.age_s if jpeg else None,
                "fault": shown.fault,
                "bytes": len(jpeg),
            }
            for shown, jpeg in zip(self.pair, self.jpegs, strict=True)
        ]
        now = time.monotonic()
        times = {"time_s": self.time_s, "lag_ms": 1000 * (now - self.time_s), "held_ms": 1000 * (now - asked_s)}
        score = self.score and {"time_s": self.score[0], **self.score[1]._asdict()}
        header = json.dumps({"panels": panels, "score": score, **times, **self.status}).encode()
        return b"".join([len(header).to_bytes(LENGTH_BYTES), header, *self.jpegs])
