"""Errors whose message is all a user needs: the command line prints them without a traceback.

A message names an option with its section, in backticks: `model.weights`. A program then reads the argument's name,
`weights`, and a user of the command line reads `--model.weights`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

SECTIONS = "model|train|data|metrics|detector|inpainting|trigger|link|trace"
OPTION = re.compile(rf"`(?P<section>(?:{SECTIONS})\.)(?P<name>(?!json|py|csv)\w+)`")  # but not such files as model.json
NO_MEMORY = re.compile("out ?of ?memory|insufficient memory|allocate memory|bad_alloc", re.IGNORECASE)

_spellings = [r"`\g<name>`"]


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Make the errors that are raised in this block speak of the command line's flags."""
    _spellings.append(r"--\g<section>\g<name>")
    try:
        yield
    finally:
        _spellings.pop()


def spell_options(message: str) -> str:
    """Return a message with its options as the reader would write them."""
    return OPTION.sub(_spellings[-1], message)


class InputError(ValueError):
    """A mistake in the input or the options. The message says what was found and what to do."""

    def __init__(self, message: object = "") -> None:
        super().__init__(spell_options(str(message)))


class OutputExistsError(InputError):
    """A file would be replaced, and nobody asked for that."""


class PredictionError(RuntimeError):
    """A predictor could not produce frames: it ran out of memory, or its output is not a picture."""

    def __init__(self, message: object = "") -> None:
        super().__init__(spell_options(str(message)))


def is_out_of_memory(error: Exception) -> bool:
    """Whether a library ran out of memory. Those of torch and OpenCV say so only in their text."""
    if isinstance(error, InputError | PredictionError):
        return False
    return isinstance(error, MemoryError) or bool(NO_MEMORY.search(f"{type(error).__name__} {error}"))


def require_between(option: str, value: float, low: float, high: float) -> None:
    """Refuse a value that is not from `low` to `high`. `option` is its name, as a message would write it."""
    if not low <= value <= high:
        raise InputError(f"{option} must be from {low:,} to {high:,}, not {value}.")
