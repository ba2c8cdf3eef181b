"""What a display hands to the screen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from genpd.core.objects import AnnouncedObject

State = Literal["live", "predicted", "stale"]


@dataclass(frozen=True)
class Shown:
    """One picture for the operator.

    Attributes:
        image: uint8 RGB (H, W, 3), the caller's to keep and draw on; None before the first frame.
        age_s: How old the newest real frame behind it is.
        state: `live` for a real frame under one interval old, `predicted` for an estimate of now, else `stale`.
        fault: What is wrong with the camera, the predictor or the clocks, if anything.
        objects: The announced objects that it shows.
        real: The newest real frame, uint8 RGB (H, W, 3), read-only; None before the first frame.
        real_age_s: How old `real` is.
        is_delay_known: If False, both ages are lower bounds, and the state is never `live`.
        find_unseen: Works out `unseen`; None for a picture that is not a prediction.
    """

    image: np.ndarray | None
    age_s: float
    state: State
    fault: str | None = None
    objects: Sequence[AnnouncedObject] = ()
    real: np.ndarray | None = field(default=None, repr=False)
    real_age_s: float = float("inf")
    is_delay_known: bool = True
    find_unseen: Callable[[], np.ndarray | None] | None = field(default=None, repr=False)

    @cached_property
    def unseen(self) -> np.ndarray | None:
        """Bool (H, W): the pixels of `image` that no camera has seen, such as stretched edges. Made on first use.

        None if there is no picture, or the predictor cannot tell.
        """
        if self.find_unseen:
            return self.find_unseen()
        return None if self.image is None else np.zeros(self.image.shape[:2], bool)

    @property
    def is_prediction(self) -> bool:
        """Whether `image` is a guess, advancing or stopped, and not a real frame."""
        return self.find_unseen is not None

    def held(self) -> "Shown":
        """Return the newest real frame in place of this picture, with its own state and age. It is read-only."""
        state: State = "live" if self.state == "live" else "stale"
        return replace(self, image=self.real, age_s=self.real_age_s, state=state, objects=(), find_unseen=None)

    @property
    def label(self) -> str:
        """The state and the age, for a caption: `predicted, 312 ms` or `stale, at least 2.4 s`."""
        if self.image is None:
            return "no picture"
        age = f"{self.age_s * 1000:.0f} ms" if abs(self.age_s) < 1 else f"{self.age_s:.1f} s"
        return f"{self.state}, {'' if self.is_delay_known else 'at least '}{age}"
