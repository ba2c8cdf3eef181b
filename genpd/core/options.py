"""Options checked against a constructor's signature, which is the only schema."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from os import PathLike, fspath
from pkgutil import resolve_name
from typing import Any, TypeVar

from jsonargparse import ArgumentError, ArgumentParser

from genpd.core.errors import InputError
from genpd.core.size import Size

T = TypeVar("T")

#: The `metadata` of a dataclass field that decides no result, such as where the results go.
INCIDENTAL = {"is_incidental": True}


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


def plain_values(config: Any) -> Any:
    """Return a config object as what JSON holds, without its `INCIDENTAL` fields.

    An object with a `describe` method stands for what that returns.
    """
    if callable(getattr(config, "describe", None)):
        return plain_values(config.describe())
    if is_dataclass(config):
        kept = (field.name for field in fields(config) if not field.metadata.get("is_incidental"))
        return {name: plain_values(getattr(config, name)) for name in kept}
    match config:
        case Size() | PathLike():
            return str(config)
        case Enum():
            return plain_values(config.value)
        case Mapping():
            return {str(key): plain_values(value) for key, value in config.items()}
        case set() | frozenset():
            return sorted(map(plain_values, config))
        case list() | tuple():
            return [plain_values(value) for value in config]
    return json.loads(json.dumps(config))


def import_class(path: str) -> Any:
    """Return what an import path such as `package.module.Class` names.

    Raises:
        InputError: If it cannot be imported, with the cause.
    """
    try:  # without a colon, an import that fails inside the module would be reported as a missing attribute
        return resolve_name(":".join(path.replace(":", ".").rsplit(".", 1)))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {path!r}: {error}.") from error


def is_import_path(name: str) -> bool:
    """Whether `name` is spelled like `package.module.Class`."""
    return bool(re.fullmatch(r"\w+([.:]\w+)+", name))
