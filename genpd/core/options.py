"""Options checked against a constructor's signature, which is the only schema."""

import json
from collections.abc import Mapping
from functools import cache
from os import PathLike, fspath
from typing import Any, TypeVar

from jsonargparse import ArgumentError, ArgumentParser

from genpd.core.errors import InputError

T = TypeVar("T")


@cache
def _parser(cls: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False, add_help=False)
    parser.add_class_arguments(cls, "options", fail_untyped=False)
    return parser


def option_names(cls: type) -> list[str]:
    """List the options that a class takes."""
    return sorted(_parser(cls).get_defaults().as_dict().get("options", {}))


def resolve_options(cls: type, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Return every option of `cls` as plain values: the defaults, overridden by `given`.

    Args:
        cls: The class whose constructor declares the options.
        given: Values, or their spelling on a command line.
        owner: What to call the class in a message.
    """
    return json.loads(json.dumps(_parse(cls, given, owner), default=str))


def _parse(cls: type, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    known = option_names(cls)
    for name in given:
        if name not in known:
            raise InputError(f"{owner} has no option {name!r}. Its options: {', '.join(known) or 'none'}.")
    if not known:
        return {}
    plain = {name: fspath(value) if isinstance(value, PathLike) else value for name, value in given.items()}
    try:
        return _parser(cls).parse_object({"options": plain}).as_dict()["options"]
    except ArgumentError as error:
        reason = " ".join(str(error).replace("options.", "").replace("Parser key", "option").split())[:400]
        raise InputError(f"{owner}: {reason}") from error


def instantiate(cls: type[T], given: Mapping[str, Any], owner: str) -> T:
    """Build `cls` from checked options."""
    return cls(**_parse(cls, given, owner))
