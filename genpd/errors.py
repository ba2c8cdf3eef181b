"""Errors whose message is all a user needs: the command line prints them without a traceback."""


class InputError(ValueError):
    """A mistake in the input or the options. The message says what was found and what to do."""


class PredictionError(RuntimeError):
    """A predictor could not produce frames: it ran out of memory, or its output is not a picture."""
