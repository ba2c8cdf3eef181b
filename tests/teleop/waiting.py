import time

PATIENCE_S = 60  # only a failing test waits this long


def until(condition, every_s=0.02):
    """Return the first true value of `condition()`."""
    deadline_s = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(every_s)
    return value
