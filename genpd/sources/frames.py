"""Folders of numbered pictures. Each data set's layout is a subclass, in `layouts`."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from genpd.core.digests import fingerprint
from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.sources.bit_depth import BitDepth
from genpd.sources.clocks import RESTART_GAP_S, mean_fps, repair_stamps, timeline
from genpd.sources.drive import Drive, Skipped, usual_fps, usual_step
from genpd.sources.names import ImageSeries, format_1_ends

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
STAND_IN_FPS = 15.0
FPS_TOLERANCE = 0.12  # KITTI's 10 FPS are 9.7, and a simulator's 15 may be 14


def decode_image(data: np.ndarray, source: object) -> np.ndarray:
    """Decode a compressed picture, grey or RGBA too, to RGB of 8 or 16 bits."""
    try:
        image = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image = None
    if image is None or image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{source} is corrupt, or is not an 8- or 16-bit picture. Replace or delete it.")
    return image


def read_image(path: Path) -> np.ndarray:
    """Read a picture file as RGB of 8 or 16 bits."""
    from PIL import Image  # which a vehicle does without

    try:
        with Image.open(path) as header:
            Size(*header.size).checked(path)
            if header.format == "JPEG":  # OpenCV pads a truncated JPEG with grey; at 1/8 size this check is cheap
                header.draft(None, (1, 1))
                header.load()
        return decode_image(np.fromfile(path, np.uint8), path)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is corrupt or unreadable. Replace or delete it.") from error


class FramesDrive(Drive):
    """Picture files, timed by their names or else by `fps`. A layout overrides what it knows better.

    Args:
        folder: Where they are.
        series: Which they are.
        name: What results call the drive.
        fps: Their rate. It must agree with any times that are stored.
    """

    kind = "frames"
    path: Path

    def __init__(self, folder: Path, series: ImageSeries, name: str, fps: float | None) -> None:
        self.path, self.name, self.camera = folder, name, series.pattern
        self.names = series.names
        self.left_out: list[Skipped] = []
        self._ends = series.names[0], series.names[-1]
        self._bit_depth = BitDepth()
        super().__init__(name, *self._timing(series, fps))

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        """Whether pictures are in this layout."""
        return True

    @classmethod
    def complete(cls, folder: Path, series: ImageSeries) -> tuple[Path, ImageSeries]:
        """Return the whole of a recording that is spread over folders.

        Raises:
            InputError: With the reason, if these pictures are no recording.
        """
        return folder, series

    @classmethod
    def name_for(cls, place: Path, series: ImageSeries) -> str | None:
        """Return the drive's name, in a layout whose files name their recording. `place` is below the root."""
        return None

    @classmethod
    def passes_over(cls, children: Sequence[str]) -> dict[str, str | None]:
        """Return the subfolders that hold no footage, each with the reason to list, or None if it is put to use."""
        return {}

    @classmethod
    def recording_for(cls, real_folder: Path, series: ImageSeries, has_company: bool) -> str:
        """Return the drive's `recording`, which tells its journey. `has_company`: the folder holds other drives."""
        return f"{real_folder}/{series.pattern}" if has_company else str(real_folder)

    def stored_stamps_s(self, series: ImageSeries) -> np.ndarray | None:
        """Return each picture's time on the recording's own clock, with NaN for one that has none."""
        return series.stamps_s

    def signals_by_name(self, names: Sequence[str], **columns: np.ndarray) -> Signals:
        """Return a log that has a row for each picture, with each row at its picture's time."""
        times_s = dict(zip(self.names, self.times_s.tolist(), strict=True))
        return Signals.from_columns([times_s.get(name, math.nan) for name in names], **columns)

    def files(self, indices: Iterable[int]) -> list[Path]:
        return [self.path / self.names[index] for index in indices]

    def content_id(self) -> str:
        return fingerprint(self.path / name for name in self._ends)

    @cached_property
    def identities(self) -> list[str]:
        parts = (fingerprint(self.path / name for name in ends) for ends in format_1_ends(self.names))
        return [self.identity, *(f"{self.kind}:{part}" for part in parts)]

    def frame(self, index: int) -> np.ndarray:
        return self._bit_depth.to_8_bits(lambda at: read_image(self.path / self.names[at]), index, len(self.names))

    def _timing(self, series: ImageSeries, fps: float | None) -> tuple[np.ndarray, float]:
        """Return the frames' times and their rate."""
        try:
            stamps_s = self.stored_stamps_s(series)
        except InputError as error:
            if fps is None:
                raise InputError(f"{error} Or give the rate with `data.fps`.") from error
            self.left_out.append(Skipped(self.name, f"Its stored times are not used, so pauses go unseen. {error}"))
            stamps_s = None
        ticks = series.ticks
        if stamps_s is not None:
            stamps_s, ticks = self._timed(stamps_s, ticks)
            believed_s = repair_stamps(stamps_s, ticks * usual_step(stamps_s), stamps_s == 0)
            if believed_s is not None:
                return self._by_stamps(believed_s, fps)
            # Even a coarse clock shows the pauses.
            pauses = np.append(0, np.cumsum(np.abs(np.diff(stamps_s)) > RESTART_GAP_S))
            ticks = ticks + pauses * RESTART_GAP_S * (fps or STAND_IN_FPS)
        if fps is None:
            self.refusal = (
                f"The {len(self.names)} frames in {self.path} store no frame rate. Give it with `data.fps` "
                "(for CARLA: MILE records at 25, and the benchmark paper recorded at 15)."
            )
            self.is_rate_known, fps = False, STAND_IN_FPS
        return ticks / fps, fps

    def _timed(self, stamps_s: np.ndarray, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        has_time = ~np.isnan(stamps_s)
        if untimed := int((~has_time).sum()):
            first = self.names[int(has_time.argmin())]
            reason = f"Its log has no time for {untimed} of the pictures, such as {self.path / first}."
            self.left_out.append(Skipped(self.name, reason))
            self.names = [name for name, is_kept in zip(self.names, has_time, strict=True) if is_kept]
        return stamps_s[has_time], ticks[has_time]

    def _by_stamps(self, stamps_s: np.ndarray, fps: float | None) -> tuple[np.ndarray, float]:
        order, times_s, stamps_s = timeline(stamps_s)
        self.names = [self.names[place] for place in order.tolist()]
        self.origin_s = float(stamps_s[0])
        rates = mean_fps(times_s), usual_fps(times_s)
        if fps is not None and not any(math.isclose(fps, rate, rel_tol=FPS_TOLERANCE) for rate in rates):
            self.refusal = (
                f"`data.fps` {fps:g} contradicts the times stored with {self.path}, which give {rates[0]:.3g} FPS. "
                "Leave it out, and use footage that needs it in a run of its own."
            )
        return times_s, rates[0]
