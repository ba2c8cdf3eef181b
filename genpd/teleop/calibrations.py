"""Keeping what each camera's display has learned of the signals, from one drive to the next."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from genpd.core.errors import InputError
from genpd.link.messages import MAX_CAMERAS
from genpd.predictors.egomotion import Calibration
from genpd.teleop.operator import Operator

logger = logging.getLogger(__name__)

SAVE_EVERY_S = 10.0


class CalibrationFolder:
    """Holds `camera0.json` and so on. It is made if it is not there."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep calibrations in {folder}: {error.strerror}. Name a folder.") from error
        self._paths = {camera: folder / f"camera{camera}.json" for camera in range(MAX_CAMERAS)}

    def load(self) -> dict[int, Calibration]:
        """Return the calibration of each camera that has one."""
        return {camera: Calibration.load(path) for camera, path in self._paths.items() if path.exists()}

    @contextmanager
    def keeping(self, operator: Operator) -> Iterator[None]:
        """Save now and then while the block runs, so that a kill loses little, and when it ends."""
        stop = threading.Event()

        def keep() -> None:
            while not stop.wait(SAVE_EVERY_S) and self._save(operator):
                pass

        keeper = threading.Thread(target=keep, name="genpd-calibration", daemon=True)
        keeper.start()
        try:
            yield
        finally:
            stop.set()
            keeper.join()
            self._save(operator)

    def _save(self, operator: Operator) -> bool:
        """Save those that use a signal: a drive without signals must not erase what an earlier one learned."""
        try:
            for camera, display in operator.displays.items():
                if (calibration := display.calibration) and calibration.signals:
                    calibration.save(self._paths[camera])
        except OSError as error:
            logger.warning("Cannot save a calibration in %s: %s.", self._paths[0].parent, error.strerror)
            return False
        return True
