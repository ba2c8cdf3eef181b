"""The stale frame: what an operator sees without prediction."""

from genpd.core.frame import Frame
from genpd.predictors.base import Forecast, Predictor
from genpd.predictors.history import History


class Persistence(Predictor):
    """Repeats the last frame. Every other error is judged against this one."""

    context_frames = 1

    def forecast(self, history: History) -> Forecast:
        return HeldFrame(history.frames[-1], is_blind=True)


class HeldFrame(Forecast):
    """The same picture at every time."""

    is_quick = True

    def __init__(self, frame: Frame, is_blind: bool = False) -> None:
        self.frame = frame
        self.is_blind = is_blind

    def at(self, t_s: float) -> Frame:
        return self.frame
