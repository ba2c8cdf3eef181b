"""Parsing that commands share: dotted options, experiments, argument types and the commonest flags."""

import argparse
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from genpd.core.errors import InputError
from genpd.core.presets import preset_names, read_preset
from genpd.core.size import Size

T = TypeVar("T")

DOTTED = re.compile(r"--([^=]+)\.([\w-]+)(?:=(.*))?", re.DOTALL)
MODEL_HELP = "a YAML file, the import path of a class, a folder that train.py wrote, a .ckpt file, or one of: "


class Parser(argparse.ArgumentParser):
    """Takes no abbreviations, and reports a mistake like any other."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class Gather(argparse.Action):
    """Takes several values, and joins a repeated flag's. They replace the default."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, values if earlier is self.default else [*earlier, *values])


def parse(parser: Parser, argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. Dotted options go to `.options`, by prefix; an experiment supplies what is not given."""
    argv = _with_experiment(list(argv))
    plain, options = [], defaultdict[str, dict[str, str]](dict)
    while argv:
        word = argv.pop(0)
        if not (match := DOTTED.fullmatch(word)):
            plain.append(word)
            continue
        value = match[3]
        if value is None:
            value = argv.pop(0) if argv and not argv[0].startswith("--") else "true"
        options[match[1]][match[2].replace("-", "_")] = value
    arguments = parser.parse_args(plain)
    if options and not {"model", "detector"} & vars(arguments).keys():
        parser.error(f"{arguments.command} takes no --{next(iter(options))}.* option")
    arguments.options = dict(options)
    return arguments


def refuse_other_options(arguments: argparse.Namespace, prefixes: Sequence[str]) -> None:
    """Refuse a dotted option with any other prefix. For a command with models, `Request.find_models` does this."""
    for prefix, options in arguments.options.items():
        if prefix not in prefixes:
            known = ", ".join(f"--{one}.*" for one in prefixes)
            raise InputError(f"Unknown option --{prefix}.{next(iter(options))}. {arguments.command} takes {known}.")


def _with_experiment(argv: list[str]) -> list[str]:
    finder = Parser(prog="genpd evaluate", add_help=False)
    finder.add_argument("--experiment")
    name = finder.parse_known_args(argv)[0].experiment
    if name is None:
        return argv
    given = {word.partition("=")[0] for word in argv}
    preset = read_preset("experiment", name)
    command = preset.pop("command", argv[0])
    # An experiment's `model.steps` is meant for its own model, and goes when another is chosen.
    chosen = {word.rpartition("=")[2] for word in argv}
    replaced = tuple(
        f"{key}."
        for key, value in preset.items()
        if f"--{key}" in given and chosen.isdisjoint(map(str, value if isinstance(value, list) else [value]))
    )
    words = []
    for key, value in preset.items():
        flag = f"--{key}" if "." in str(key) else f"--{key}".replace("_", "-")
        if flag in given or value is None or str(key).startswith(replaced):
            continue
        if DOTTED.fullmatch(flag):
            words.append(f"{flag}={value if isinstance(value, str) else json.dumps(value, default=str)}")
        elif isinstance(value, bool):
            words += [flag] * value
        else:
            words += [flag, *map(str, value if isinstance(value, list) else [value])]
    return [str(command), *words, *argv[1:]]


def whole_number(lowest: int) -> Callable[[str], int]:
    """Return an argument type for integers from `lowest` up."""

    def convert(text: str) -> int:
        if not (text.isdecimal() and lowest <= int(text) < 2**32):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {lowest}")
        return int(text)

    return convert


def parsed_by(read: Callable[[str], T]) -> Callable[[str], T]:
    """Return an argument type that keeps the reason of an `InputError`, which argparse would drop."""

    def convert(text: str) -> T:
        try:
            return read(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error).rstrip(".")) from error

    return convert


resolution = parsed_by(Size.parse)


def path(text: str) -> Path:
    """Read a path. A shell leaves the `~` of `--out=~/runs` as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's method raises at a name such as ~draft)


def add_model(parser: argparse.ArgumentParser, default: list[str] | None, is_single: bool = False) -> None:
    """Add `--model`."""
    text = MODEL_HELP + ", ".join(preset_names("model")) + (f" (default: {' '.join(default)})" if default else "")
    many: dict[str, Any] = {"nargs": 1} if is_single else {"nargs": "+", "action": Gather}
    parser.add_argument("--model", metavar="M", default=default, required=not default, help=text, **many)


def add_device(parser: argparse.ArgumentParser) -> None:
    """Add `--device`."""
    text = "where models run; mps is Apple's GPU (default: cuda if there is one, else cpu)"
    parser.add_argument("--device", type=str.lower, choices=["cpu", "cuda", "mps"], help=text)


def add_max_age(parser: argparse.ArgumentParser) -> None:
    """Add `--max-age-ms`."""
    text = "a prediction from frames older than this stops and is stale (default: the display's)"
    parser.add_argument("--max-age-ms", type=whole_number(1), metavar="MS", help=text)
