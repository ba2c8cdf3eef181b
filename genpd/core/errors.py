"""Errors whose message is all a user needs: the command line prints them without a traceback."""


class InputError(ValueError):
    """A mistake in the input or the options. The message says what was found and what to do."""


class OutputExistsError(InputError):
    """A file would be replaced, and nobody asked for that."""


class PredictionError(RuntimeError):
    """A predictor could not produce frames: it ran out of memory, or its output is not a picture."""


def require_between(option: str, value: float, low: float, high: float) -> None:
    """Refuse a value of `option`, such as `--link.quality`, that is not from `low` to `high`."""
    if not low <= value <= high:
        raise InputError(f"{option} must be from {low:,} to {high:,}, not {value}.")
