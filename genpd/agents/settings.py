"""The `--trigger.*` options."""

from dataclasses import dataclass

from genpd.agents.messages import MAX_LIFETIME_S, MAX_MESSAGE_BYTES, MIN_MESSAGE_BYTES
from genpd.core.errors import require_between
from genpd.core.size import MAX_FRAMES

MAX_BUDGET_BYTES_PER_S = 10**9
ROAD_USERS = ("person", "bicycle", "car", "motorcycle", "bus", "truck", "dog", "horse", "sheep", "cow")


@dataclass(frozen=True)
class TriggerSettings:
    """What counts as a new object, and what is sent about it.

    Attributes:
        history_frames: An object is new if its id is absent from this many earlier frames (K in Eq. 7).
        gated: Count only road users that are large and certain enough, and are no part of a known one.
        classes: The road users, if gated.
        doubt_area_share: If gated, a new object must cover 0.1% of the picture, plus this share times the
            doubt about it, because small and doubtful boxes flicker.
        mask_only: Send what the paper does: one merged mask, with no class, picture or velocity, and no refresh.
        message_bytes: The most that one message takes.
        budget_bytes_per_s: The most that all messages take, on average; a second's worth may go at once.
        follow_s: How long a new object is refreshed for while video arrives, and how long a wait for it is an outage.
        lifetime_s: How long a message may be drawn for.
    """

    history_frames: int = 30
    gated: bool = True
    classes: tuple[str, ...] = ROAD_USERS
    doubt_area_share: float = 0.5
    mask_only: bool = False
    message_bytes: int = 512
    budget_bytes_per_s: int = 6000
    follow_s: float = 1.25
    lifetime_s: float = 0.5

    def __post_init__(self) -> None:
        limits = {
            "history_frames": (1, MAX_FRAMES),
            "doubt_area_share": (0, 1),
            "message_bytes": (MIN_MESSAGE_BYTES, MAX_MESSAGE_BYTES),
            "budget_bytes_per_s": (self.message_bytes, MAX_BUDGET_BYTES_PER_S),
            "follow_s": (0, MAX_LIFETIME_S),
            "lifetime_s": (0.01, MAX_LIFETIME_S),
        }
        for name, (low, high) in limits.items():
            require_between(f"`trigger.{name}`", getattr(self, name), low, high)


DEFAULT_TRIGGER = TriggerSettings()
#: Eq. 7 as written. Its budget is a full message in every frame at 60 FPS, so it holds nothing back.
PAPER_TRIGGER = TriggerSettings(
    gated=False,
    mask_only=True,
    lifetime_s=1.0,
    message_bytes=MAX_MESSAGE_BYTES,
    budget_bytes_per_s=60 * MAX_MESSAGE_BYTES,
)
