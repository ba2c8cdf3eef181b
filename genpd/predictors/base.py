"""The interface that every job uses: `forecast(history)`, then `Forecast.at(t_s)`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from genpd.core.errors import InputError, PredictionError
from genpd.core.frame import Frame
from genpd.core.signals import Signals
from genpd.core.size import MAX_FRAMES, Size
from genpd.predictors.egomotion import Calibration
from genpd.predictors.history import History


def choose_device(device: str | torch.device | None) -> torch.device:
    """Return the device asked for, or by default CUDA where there is one."""
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def quickest_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` computes in it natively, and otherwise float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if is_native else torch.float32


class Forecast(ABC):
    """A predicted future that can be drawn at any time."""

    #: The model's own version of the newest context frames, (C, 3, H, W), if it returns one.
    returned_context: Tensor | None = None
    #: Whether `at` takes milliseconds and cannot hang. A live display then calls it for each exact time;
    #: otherwise it renders the frames of the grid ahead, in the background.
    is_quick = False
    #: Whether it holds the last frame without knowing that nothing moves. A display then shows it as stale.
    is_blind = False
    #: Whether `at` returns new pixels each time, which a display then need not copy.
    draws_afresh = False
    #: The history's calibration, improved by its frames and signals. A stream passes it on with the next history.
    calibration: Calibration | None = None

    @abstractmethod
    def at(self, t_s: float) -> Frame:
        """Render time `t_s`, on the clock of the history's frames."""

    def with_signals(self, signals: Signals) -> "Forecast":
        """Return this forecast as the signals known by now would have it. A display calls it for each picture."""
        return self

    def unseen(self, t_s: float) -> np.ndarray | None:
        """Return bool (H, W): where `at(t_s)` shows what no camera has seen. None if the model cannot tell."""
        return None

    def render(self, times_s: Sequence[float]) -> Tensor:
        """Render several times as float32 (K, 3, H, W). Override where a batch is faster."""
        return torch.stack([self.at(t_s).tensor for t_s in times_s])


def render_checked(forecast: Forecast, t_s: float, size: Size) -> np.ndarray:
    """Return a forecast's picture, checked."""
    image = forecast.at(t_s).pixels
    if image.shape != (size.height, size.width, 3) or image.dtype != np.uint8:
        raise PredictionError(f"It drew {image.dtype} {image.shape}. Draw uint8 {(size.height, size.width, 3)}.")
    return image


class Predictor(nn.Module, ABC):
    """Predicts frames from earlier ones, and keeps no state between calls.

    The constructor's signature is the schema of the model's options. It stores plain values and stays cheap;
    `load_weights` does the expensive part.

    Attributes:
        context_frames: The most past frames that it uses; None for all that it is given.
        min_context_frames: The fewest that it can work from.
        size_multiple: What both sides of a frame must be divisible by.
        native_size: The size to use when the user names none, for a model that is built for one.
        fixed_grid: Whether frames must be evenly spaced in time.
        block_frames: How many frames a fixed-grid model makes at once; a stream asks for multiples of it.
        slow: Whether a rollout takes seconds, so that runs default to few, small clips.
        uses_signals: Whether it reads `History.signals`.
        trained_on: Identities of the drives that its weights have seen.
        provenance: Where the weights came from and how they run (revisions, offloading); filled in by loading.
    """

    context_frames: int | None = None
    min_context_frames = 1
    size_multiple = 1
    native_size: Size | None = None
    fixed_grid = False
    block_frames = 8
    slow = False
    uses_signals = False

    def __init__(self) -> None:
        super().__init__()
        self.device = torch.device("cpu")
        self.is_loaded = False
        self.trained_on: frozenset[str] = frozenset()
        self.provenance: dict[str, str] = {}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Keep `device` true under `to`, `cuda` and `cpu`, also for a predictor that has no parameters."""
        self.device = fn(torch.empty(0, device=self.device)).device
        return super()._apply(fn, recurse)

    @abstractmethod
    def forecast(self, history: History) -> Forecast:
        """Predict what follows `history`. Called on a loaded predictor, without gradients."""

    def check_weights(self) -> None:
        """Raise `InputError` if the weights plainly cannot be had. Quick and offline: it runs before any model does."""

    def load_weights(self) -> None:
        """Load the weights onto `self.device`, with the dtypes that they run in."""
        self.to(self.device)

    def load(self, device: str | torch.device | None = None) -> Self:
        """Make the predictor ready, once."""
        if not self.is_loaded:
            self.check_weights()
            self.device = choose_device(device)
            self.load_weights()
            self.eval()
            self.is_loaded = True
        return self

    def check(self, size: Size, context: int, horizon: int) -> None:
        """Raise `InputError` unless `horizon` frames of `size` can be predicted from `context` frames."""
        name, multiple = type(self).__name__, self.size_multiple
        if any(side % multiple for side in size.checked()):
            nearest = Size(*(max(1, round(side / multiple)) * multiple for side in size))
            raise InputError(f"{name} needs sides divisible by {multiple}, and {size} is not. Try {nearest}.")
        if not self.min_context_frames <= context <= MAX_FRAMES:
            raise InputError(f"{name} takes {self.min_context_frames} to {MAX_FRAMES} context frames, not {context}.")
        if not 1 <= horizon <= MAX_FRAMES:
            raise InputError(f"The horizon must be 1 to {MAX_FRAMES} frames, not {horizon}.")

    def reconstruct(self, context: Tensor, future: Tensor) -> Tensor | None:
        """Return the true `future` (K, 3, H, W) as it survives the model's autoencoder, for a `slow` model with one.

        No prediction can beat this floor. It is a diagnostic, and never part of a forecast.
        """
        return None

    @torch.no_grad()
    def predict(self, context: Tensor, horizon: int = 8, fps: float = 15, seed: int = 0) -> Tensor:
        """Predict the frames that follow evenly spaced ones (Eq. 1).

        Args:
            context: Float RGB in [0, 1], (B, T, 3, H, W), oldest first.
            horizon: How many frames to predict.
            fps: The rate of `context` and of the result.
            seed: Decides all sampling, for each clip of the batch alike.

        Returns:
            Frames t+1 to t+horizon: float32 in [0, 1], (B, horizon, 3, H, W), on the device of `context`.
        """
        check_context(context, fps)
        self.check(Size(context.shape[-1], context.shape[-2]), context.shape[1], horizon)
        self.load()
        histories = (History.evenly_spaced(clip, fps, horizon, seed) for clip in context)
        clips = (self.forecast(history).render(history.future_times_s) for history in histories)
        if len(context) == 1:
            return next(clips)[None].to(context.device)
        future = context.new_empty((len(context), horizon, *context.shape[2:]), dtype=torch.float32)
        for index, clip in enumerate(clips):  # one at a time, so that the batch is never held twice
            future[index] = clip
        return future


def check_context(context: Tensor, fps: float) -> None:
    """Refuse what is not a batch of clips at a positive rate."""
    expected = "The context must be a float tensor (B, T, 3, H, W), RGB in [0, 1]"
    if not isinstance(context, Tensor):
        raise InputError(f"{expected}, not {type(context).__name__}.")
    if context.ndim != 5 or context.shape[2] != 3 or not context.is_floating_point() or not context.numel():
        raise InputError(f"{expected}, not {context.dtype} {tuple(context.shape)}.")
    low, high = (float(bound) for bound in context.aminmax())
    if not (low > -0.01 and high < 1.01):  # resampling overshoots a little
        raise InputError(f"{expected}; its values run from {low:g} to {high:g}.")
    if not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number, not {fps}.")
