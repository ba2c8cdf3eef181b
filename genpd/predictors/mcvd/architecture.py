"""The numbers that decide an MCVD network's shape."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from genpd.core.errors import InputError
from genpd.core.files import read_versioned_json, write_json
from genpd.core.size import MAX_SIDE, MIN_SIDE

ARCHITECTURE_FILE = "architecture.json"
FORMAT_VERSION = 1
COLOURS = 3
MAX_LEVELS = 8
MAX_CHANNELS = 4096
LIMITS = {
    "image_size": (MIN_SIDE, MAX_SIDE),
    "past_frames": (1, 64),
    "block_frames": (1, 64),
    "future_frames": (0, 64),
    "channels": (4, MAX_CHANNELS),
    "blocks_per_level": (1, 16),
    "head_channels": (1, MAX_CHANNELS),
    "spade_channels": (0, MAX_CHANNELS),
}


@dataclass(frozen=True)
class Architecture:
    """An MCVD network's shape. The defaults are those of the released Cityscapes concat model.

    Attributes:
        image_size: The side, in pixels, of the square frames that it is built for.
        past_frames: Frames that condition a block.
        block_frames: Frames generated at once.
        future_frames: Frames after the block that condition it in training. Prediction masks them.
        channels: Feature channels at full resolution.
        multipliers: Each level's channels as a multiple of `channels`. Each level halves the resolution.
        blocks_per_level: Residual blocks in a level on the way down; the way up has one more.
        attention_levels: The levels that have attention, counted from 0 at full resolution.
        head_channels: Channels in an attention head.
        spade_channels: Hidden channels of the SPADE layers; 0 for the concat variant.
        predicts_velocity: The output is the velocity instead of the noise. The authors' models predict noise,
            which is slower to get a picture's overall brightness and colour right.
    """

    image_size: int = 128
    past_frames: int = 2
    block_frames: int = 5
    future_frames: int = 0
    channels: int = 192
    multipliers: tuple[int, ...] = (1, 1, 2, 3, 4)
    blocks_per_level: int = 2
    attention_levels: tuple[int, ...] = (2, 3, 4)
    head_channels: int = 192
    spade_channels: int = 0
    predicts_velocity: bool = False

    def __post_init__(self) -> None:
        for name in ("multipliers", "attention_levels"):  # JSON and YAML give lists
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name, (low, high) in LIMITS.items():
            _require_between(name, getattr(self, name), low, high)
        _require_between("number of multipliers", len(self.multipliers), 1, MAX_LEVELS)
        for multiplier in self.multipliers:
            _require_between("multipliers", multiplier, 1, MAX_CHANNELS // self.channels)
        for level in self.attention_levels:
            _require_between("attention_levels", level, 0, len(self.multipliers) - 1)
        if self.channels % 2:
            raise InputError(f"MCVD's channels must be even, not {self.channels}.")
        if self.image_size % self.size_multiple:
            raise InputError(f"MCVD's image_size must be divisible by {self.size_multiple}, not {self.image_size}.")
        for level in (*self.attention_levels, -1):  # the middle always has attention
            channels = self.level_channels[level]
            if channels % self.heads(channels):
                raise InputError(f"{channels} channels do not split into heads of {self.head_channels}. Use a divisor.")

    @property
    def level_channels(self) -> list[int]:
        return [self.channels * multiplier for multiplier in self.multipliers]

    @property
    def time_channels(self) -> int:
        return 4 * self.channels

    @property
    def block_channels(self) -> int:
        return COLOURS * self.block_frames

    @property
    def condition_channels(self) -> int:
        return COLOURS * (self.past_frames + self.future_frames)

    @property
    def size_multiple(self) -> int:
        return 2 ** (len(self.multipliers) - 1)

    def heads(self, channels: int) -> int:
        """Return how many attention heads share `channels`."""
        return max(1, channels // self.head_channels)

    def save(self, folder: Path) -> None:
        """Keep the architecture beside the weights that training writes."""
        write_json(folder / ARCHITECTURE_FILE, {"format_version": FORMAT_VERSION, "architecture": asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read what `save` wrote."""
        path = folder / ARCHITECTURE_FILE
        content = read_versioned_json(path, FORMAT_VERSION)
        try:
            return cls(**content["architecture"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} does not describe an MCVD network ({error!r}). Restore it.") from error


def _require_between(name: str, value: Any, low: int, high: int) -> None:
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"MCVD's {name} must be whole and from {low} to {high}, not {value!r}.")
