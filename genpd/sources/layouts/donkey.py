"""Donkey Car tubs: `images/` beside `catalog_N.catalog`, or the older pictures beside `record_N.json`."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.sources.frames import FramesDrive
from genpd.sources.names import ImageSeries

PATTERN = re.compile(r"#_cam[_-]image_array_")
PICTURE = "cam/image_array"


class DonkeyDrive(FramesDrive):
    """A tub. Recording pauses whenever the throttle is released, which only the records show."""

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        return bool(PATTERN.fullmatch(series.pattern))

    def stored_stamps_s(self, series: ImageSeries) -> np.ndarray | None:
        times_ms = {record[PICTURE]: _number(record, "_timestamp_ms", "milliseconds") for record in self._records()}
        stamps_s = np.array([times_ms.get(name, math.nan) for name in series.names]) / 1000
        return None if np.isnan(stamps_s).all() else stamps_s

    def logged_signals(self) -> Signals:
        records = list(self._records())
        angle, throttle = (np.array([_command(record, what) for record in records]) for what in ("angle", "throttle"))
        return self.signals_by_name([record[PICTURE] for record in records], steering=-angle, throttle=throttle)

    def _records(self) -> Iterator[dict[str, Any]]:
        """Yield the records that name a picture. A line that was torn by a loss of power names none."""
        catalogues = sorted(self.path.resolve().parent.glob("*.catalog"))
        for path in catalogues or self.path.glob("record_*.json"):
            try:
                text = path.read_bytes()
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
            for line in text.splitlines() if catalogues else [text]:
                with suppress(ValueError, TypeError, KeyError, AttributeError):
                    record = json.loads(line)
                    yield record | {PICTURE: record[PICTURE].rpartition("/")[2]}


def _command(record: dict[str, Any], what: str) -> float:
    """Return the autopilot's command where it was in charge, and otherwise the user's."""
    mode = record.get("user/mode")
    is_piloted = mode == "local" or (mode == "local_angle" and what == "angle")
    return _number(record, f"{'pilot' if is_piloted else 'user'}/{what}")


def _number(record: dict[str, Any], *keys: str) -> float:
    return next((float(record[key]) for key in keys if isinstance(record.get(key), int | float)), math.nan)
