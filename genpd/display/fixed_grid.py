"""Forecasting with a fixed-grid predictor: the sliding context of Eq. 6, and reconditioning (Eq. 8 to 10)."""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from genpd.agents.reconditioner import Reconditioner
from genpd.core.objects import AnnouncedObject
from genpd.core.signals import Signals
from genpd.display.forecasting import ForecastRequest, ReadyForecast
from genpd.predictors import Frame, History, Predictor
from genpd.predictors.base import render_checked
from genpd.predictors.grid import Prerendered

MAX_BLENDED_SLOTS = 3


class GridForecaster:
    """Keeps a line of slots, one frame interval apart, and rolls it forward a few blocks in each job.

    Slot 0 is the newest real frame. A slot holds the real frame if it has arrived, else the repaired one, else the
    predicted one. A new frame rewinds the line to slot 0, and an announcement to its own slot. Repaired frames
    condition the predictor and are never shown.
    """

    def __init__(
        self,
        predictor: Predictor,
        reconditioner: Reconditioner | None,
        fps: float,
        reach_s: float,
        seed: int,
        context: int,
    ) -> None:
        self.predictor = predictor
        self.reconditioner = reconditioner
        self.fps = fps
        self.last_slot = math.ceil(reach_s * fps)
        self.seed = seed
        self.context = context
        self._real: Sequence[Frame] = ()
        self._line: dict[int, Frame] = {}
        self._shown: list[Frame] = []
        self._signals = Signals()
        self._absorbed: list[AnnouncedObject] = []

    def advance(self, request: ForecastRequest) -> ReadyForecast:
        objects = [announced for announced in request.objects if self.reconditioner and announced.lifetime_s]
        is_outdated = any(known not in objects and known.crop is not None for known in self._absorbed)
        if is_outdated or tuple(request.frames) != self._real:
            self._restart(tuple(request.frames))
        if not self._line:
            return ReadyForecast(Prerendered(self._shown), self._shown[0].time_s, until_s=self._shown[0].time_s)
        self._signals = request.signals
        waiting = [announced for announced in objects if announced not in self._absorbed]
        waiting = [announced for announced in waiting if self._repair_slot(announced) < self.last_slot]
        predicted = repaired = 0
        for slot in sorted({self._repair_slot(announced) for announced in waiting}):
            predicted += self._roll_to(slot)
            repaired += self._repair(slot, [announced for announced in waiting if self._repair_slot(announced) == slot])
        predicted += self._roll_to(max(len(self._shown), self._slot(request.needed_s)))
        return ReadyForecast(
            Prerendered(self._shown),
            evidence_s=self._shown[0].time_s,
            until_s=self._shown[-1].time_s + 0.5 / self.fps,
            is_complete=len(self._shown) > self.last_slot,
            absorbed=[(known, self._shown_from_s(known)) for known in self._absorbed],
            predicted_frames=predicted,
            repaired_frames=repaired,
        )

    def _slot(self, t_s: float) -> int:
        return round((t_s - self._real[-1].time_s) * self.fps)

    def _repair_slot(self, announced: AnnouncedObject) -> int:
        return max(1, self._slot(announced.time_s))

    def _shown_from_s(self, announced: AnnouncedObject) -> float:
        """Return when the first frame that was predicted from an object's repaired context comes on screen."""
        return self._real[-1].time_s + (self._repair_slot(announced) + 0.5) / self.fps

    def _restart(self, real: Sequence[Frame]) -> None:
        """Anchor the grid at the newest frame, and fill the slots behind it; or none, if too few can be filled."""
        made = [frame for frame in self._line.values() if frame.size == real[-1].size]
        self._real, self._shown, self._absorbed = real, [real[-1]], []
        known = {self._slot(frame.time_s): frame for frame in (*made, *real)}
        self._line = {}
        for slot in range(0, -self.context, -1):
            if slot in known:
                self._line[slot] = Frame(known[slot].image, real[-1].time_s + slot / self.fps)
            elif len(self._line) >= self.predictor.min_context_frames:
                break  # a shorter context is true; a repeated frame would say that the world stood still
            elif (blended := _between(known, slot)) is None:
                self._line.clear()
                break
            else:
                self._line[slot] = Frame(blended, real[-1].time_s + slot / self.fps)

    def _context_slots(self, end: int) -> list[int]:
        return [slot for slot in range(end - self.context + 1, end + 1) if slot in self._line]

    def _roll_to(self, slot: int) -> int:
        """Predict whole blocks until the line reaches `slot` or its end. Returns how many frames that took."""
        end, block = len(self._shown) - 1, self.predictor.block_frames
        count = min(math.ceil((slot - end) / block) * block, self.last_slot - end)
        if count <= 0:
            return 0
        context = [self._line[index] for index in self._context_slots(end)]
        history = History(context, self.fps, count, self.seed + end, signals=self._signals)
        forecast = self.predictor.forecast(history)
        frames = [Frame(render_checked(forecast, t_s, self._real[-1].size), t_s) for t_s in history.future_times_s]
        self._line |= dict(enumerate(frames, start=end + 1))
        self._shown += frames
        return count

    def _repair(self, slot: int, objects: list[AnnouncedObject]) -> int:
        """Rewind to `slot` and repair the context that ends there. Returns how many frames that took."""
        del self._shown[slot + 1 :]
        self._line = {index: frame for index, frame in self._line.items() if index <= slot}
        self._absorbed = [known for known in self._absorbed if self._repair_slot(known) <= slot] + objects
        slots = [index for index in self._context_slots(slot) if index > 0]
        assert self.reconditioner
        frames = self.reconditioner.repair([self._line[index] for index in slots], objects)
        self._line |= dict(zip(slots, frames, strict=True))
        return len(slots)


def _between(known: Mapping[int, Frame], slot: int) -> np.ndarray | None:
    """Blend the frames on either side of an empty slot, if they are close."""
    before, after = max((one for one in known if one < slot), default=None), min(one for one in known if one > slot)
    if before is None or after - before > MAX_BLENDED_SLOTS:
        return None
    share = (slot - before) / (after - before)
    return cv2.addWeighted(known[before].pixels, 1 - share, known[after].pixels, share, 0)
