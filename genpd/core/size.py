"""Frame sizes, and the limits on what a run may ask for."""

import re
from typing import NamedTuple, Self

from genpd.core.errors import InputError

MIN_SIDE, MAX_SIDE = 16, 8192
MAX_FRAMES = 1024  # in a context, and in a horizon


class Size(NamedTuple):
    """A frame's size in pixels, in OpenCV's order."""

    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `WIDTHxHEIGHT`."""
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", text)
        if not match:
            raise InputError(f"{text!r} is not a resolution. Write WIDTHxHEIGHT, such as 512x320.")
        return cls(int(match[1]), int(match[2])).checked("The resolution")

    def checked(self, source: object = "The input") -> Self:
        """Return this size, or refuse it if it is past the limits."""
        if min(self) < MIN_SIDE or max(self) > MAX_SIDE:
            raise InputError(f"{source} has frames of {self}. Use sides of {MIN_SIDE} to {MAX_SIDE} pixels.")
        return self

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"
