"""A vehicle and an operator in one process, on a modelled network in real time, which a page may delay or cut."""

from contextlib import ExitStack, closing
from typing import Any

from genpd.link.codecs import H264, Unchanged
from genpd.link.rate import FixedRate, RateControl
from genpd.predictors import Predictor
from genpd.predictors.egomotion import Calibration
from genpd.simulation.clocks import RealClock
from genpd.simulation.network import Network
from genpd.simulation.traces import Trace
from genpd.teleop.operator import Operator
from genpd.teleop.vehicle import Vehicle


class ModelledLink:
    """Both ends and the network between them, running until `close`.

    Args:
        predictor: A loaded predictor.
        delay_ms: The delay to add, until a browser changes it.
        trace: The uplink's rate, which H.264 then follows. Without one, frames cross unchanged.
        max_age_ms: As for `PredictiveDisplay`.
        calibration: As for `PredictiveDisplay`.
    """

    def __init__(
        self,
        predictor: Predictor,
        delay_ms: int,
        trace: Trace | None,
        max_age_ms: float,
        calibration: Calibration | None = None,
    ) -> None:
        with ExitStack() as parts:
            clock = parts.enter_context(closing(RealClock()))
            self.network = network = Network(clock, trace, delay_ms / 1000, offset_s=-clock.now_s())
            codec, control = (H264(), RateControl()) if trace else (Unchanged(), FixedRate())
            known = {0: calibration} if calibration else None
            operator = Operator(
                predictor, listen=network.operator, max_age_ms=max_age_ms, calibrations=known, codec=codec
            )
            self.operator = parts.enter_context(operator)
            self.vehicle = parts.enter_context(Vehicle(network.vehicle, codec=codec, control=control))
            self._parts = parts.pop_all()

    @property
    def delay_ms(self) -> int:
        return round(1000 * self.network.delay_s)

    def close(self) -> None:
        self._parts.close()

    def status(self) -> dict[str, Any]:
        """Return what link-controls.js shows."""
        return {"delay_ms": self.delay_ms, "is_cut": self.network.is_cut}

    def alerts(self, has_stopped: bool, trouble: str | None = None) -> list[str]:
        """Say why video has stopped, if it has. `trouble` is the source's own."""
        cause = "The link is cut." if self.network.is_cut else trouble
        return [cause or "No new video is getting through."] if cause or has_stopped else []

    def obey(self, control: Any, max_delay_ms: int) -> bool:
        """Apply what link-controls.js sends; False for anything else."""
        match control:
            case {"delay_ms": int(delay_ms)} if 0 <= delay_ms <= max_delay_ms:
                self.network.delay_s = delay_ms / 1000
            case {"is_cut": bool(is_cut)}:
                self.network.is_cut = is_cut
            case _:
                return False
        return True
