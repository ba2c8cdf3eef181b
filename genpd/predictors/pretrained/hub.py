"""Asking the Hugging Face hub, with retries, and with advice for each way in which it refuses."""

import re
import time
from collections.abc import Callable
from textwrap import shorten
from typing import TypeVar

from huggingface_hub import errors

from genpd.core.errors import InputError

T = TypeVar("T")

PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
WAITS_S = (1, 2, 4, 8)
MAX_WAIT_S = 60
LOCAL_ADVICE = "or give a local copy as `model.weights`"


def ask_hub(name: str, request: Callable[[], T]) -> T:
    """Return the answer to a request about the repository `name`, asking again while the hub is busy."""
    waits_s = iter(WAITS_S)
    while True:
        try:
            return request()
        except Exception as error:  # the hub's transports have no error class in common
            wait_s = next(waits_s, None)
            if wait_s is None or _status(error) not in PASSING_STATUSES:
                raise InputError(_advice(name, error)) from error
            asked_s = getattr(error, "response").headers.get("Retry-After", "")  # noqa: B009
            time.sleep(min(int(asked_s), MAX_WAIT_S) if asked_s.isdecimal() else wait_s)


def brief(error: BaseException | None) -> str:
    """Return the first sentence of an error."""
    return shorten((str(error).strip() or type(error).__name__).splitlines()[0].partition(". ")[0], 240)


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _advice(name: str, error: Exception) -> str:
    status = _status(error)
    bad_token = f"The hub refused your token for {name}: it has expired, or lacks access. Run `hf auth login`"
    if status == 401 and re.search("expired|invalid credentials", str(getattr(error, "server_message", "")), re.I):
        return f"{bad_token}, or renew HF_TOKEN."
    if isinstance(error, errors.GatedRepoError):
        return (
            f"{name} is gated. Accept its licence at https://huggingface.co/{name}, then run `hf auth login` "
            "or set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name} has no such revision. Check `model.revision`."
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"{name} is no folder here, and is not on the hub, or is private. "
            f"Check the name, run `hf auth login`, {LOCAL_ADVICE}."
        )
    if status in (401, 403):
        return f"{bad_token}, {LOCAL_ADVICE}."
    if status in PASSING_STATUSES:
        return f"The hub is busy, and kept answering {status} for {name}. Try again later, {LOCAL_ADVICE}."
    return (
        f"{name} could not be fetched from the hub ({brief(error)}). "
        f"Check the connection and HF_HUB_OFFLINE, {LOCAL_ADVICE}."
    )
