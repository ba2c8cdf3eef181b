"""A record of what the operator was shown, which a crash or a kill leaves readable."""

import csv
import itertools
import logging
import math
import queue
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

import av
import numpy as np

from genpd.core.errors import InputError
from genpd.sources.writer import BT601, to_yuv

if TYPE_CHECKING:
    from genpd.display.shown import Shown

logger = logging.getLogger(__name__)

TABLE = "frames.csv"
HEADER = "time_s,utc,camera,state,age_ms,real_age_ms,is_delay_known,is_prediction,fault,video,frame\r\n"
MAX_WAITING_BYTES, MAX_WAITING_ROWS = 200_000_000, 100_000
#: Each frame is a fragment of its own and goes straight to the disk, so the file is whole without its ending.
CONTAINER_OPTIONS = {"movflags": "empty_moov+frag_every_frame+default_base_moof", "flush_packets": "1"}
X264_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "20", "g": "120", "threads": "1"}
TICK = Fraction(1, 1000)


class _Entry(NamedTuple):
    camera: int
    time_s: float
    cells: list[object]
    image: np.ndarray | None


class _Video:
    """One camera's pictures of one size, each at the time that it was shown."""

    def __init__(self, folder: Path, entry: _Entry, shape: tuple[int, ...]) -> None:
        paths = (folder / f"camera{entry.camera}_{part:03}.mp4" for part in itertools.count())
        self.path, self.shape = next(path for path in paths if not path.exists()), shape
        self._start_s, self._pts, self._numbers = entry.time_s, -1, itertools.count()
        self._container = av.open(str(self.path.absolute()), "w", format="mp4", container_options=CONTAINER_OPTIONS)
        self._stream = self._container.add_stream("libx264", 30, options=X264_OPTIONS)
        self._codec = self._stream.codec_context
        self._codec.height, self._codec.width = shape[:2]
        self._codec.colorspace, self._codec.time_base = BT601, TICK

    def append(self, image: np.ndarray, time_s: float) -> int:
        """Write a picture, and return its number in the file."""
        frame = to_yuv(image)
        if not self._codec.is_open:
            self._codec.pix_fmt = frame.format.name
        self._pts = max(self._pts + 1, round((time_s - self._start_s) / TICK))
        frame.pts, frame.time_base = self._pts, TICK
        self._container.mux(self._stream.encode(frame))
        return next(self._numbers)

    def close(self) -> None:
        self._container.close()


class Recorder:
    """Writes videos and `frames.csv` into `folder`, on a thread. It adds to an earlier record, and replaces nothing.

    The screen never waits for it. If the disk falls behind, rows are written without their pictures.

    Attributes:
        error: What ended the recording early, such as a full disk.
    """

    def __init__(self, folder: Path) -> None:
        self.error: Exception | None = None
        self._folder = folder
        self._file = _open_table(folder / TABLE)
        self._videos: dict[int, _Video] = {}
        self._waiting = queue.SimpleQueue[_Entry | None]()
        self._added_bytes = self._written_bytes = 0  # each is changed by one thread alone
        self._has_warned = False
        self._thread = threading.Thread(target=self._run, name="genpd-recorder", daemon=True)
        self._thread.start()

    def add(self, camera: int, shown: "Shown", now_s: float) -> None:
        """Keep what a camera's screen showed at `now_s`, on `time.monotonic`. Call it from one thread."""
        if self.error or self._waiting.qsize() > MAX_WAITING_ROWS:
            return
        image = shown.image
        if image is not None and self._added_bytes - self._written_bytes > MAX_WAITING_BYTES:
            if not self._has_warned:
                logger.warning("The recording has fallen behind. Some of its rows will have no picture.")
            image, self._has_warned = None, True
        utc = datetime.fromtimestamp(time.time() - time.monotonic() + now_s, UTC).isoformat(timespec="milliseconds")
        ages_ms = (f"{1000 * age_s:.1f}" if math.isfinite(age_s) else "" for age_s in (shown.age_s, shown.real_age_s))
        remarks = shown.is_delay_known, shown.is_prediction, " ".join((shown.fault or "").split())
        cells: list[object] = [f"{now_s:.4f}", utc, camera, shown.state, *ages_ms, *remarks]
        self._added_bytes += 0 if image is None else image.nbytes
        self._waiting.put(_Entry(camera, now_s, cells, image))

    def close(self) -> None:
        """Write what is waiting, and finish the files."""
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        try:
            with self._file, ExitStack() as ending:
                ending.callback(self._close_videos)
                table = csv.writer(self._file)
                while entry := self._waiting.get():
                    table.writerow([*entry.cells, *self._write_picture(entry)])
        except Exception as error:
            self.error = error
            logger.warning("The recording in %s has stopped, and the picture goes on: %s", self._folder, error)

    def _write_picture(self, entry: _Entry) -> tuple[str, object]:
        """Return the video that holds it, and its number there."""
        if entry.image is None:
            return "", ""
        video = self._videos.get(entry.camera)
        if video is None or video.shape != entry.image.shape:
            if video:
                video.close()
            video = self._videos[entry.camera] = _Video(self._folder, entry, entry.image.shape)
        number = video.append(entry.image, entry.time_s)
        self._written_bytes += entry.image.nbytes
        return video.path.name, number

    def _close_videos(self) -> None:
        for video in self._videos.values():
            video.close()


def _open_table(path: Path) -> TextIO:
    """Open the table for adding rows, each of which is written at once."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+", buffering=1, encoding="utf-8", errors="replace", newline="")
        file.seek(0)
        if not (first := file.readline(len(HEADER))):
            file.write(HEADER)
    except OSError as error:
        raise InputError(f"Cannot record in {path.parent}: {error.strerror}. Name another folder.") from error
    if first and first != HEADER:
        file.close()
        raise InputError(f"{path} is not a record of what an operator was shown. Name another folder.")
    return file
