"""Parsing that commands share: dotted options, experiments, and the flags of a run."""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from genpd.core.errors import InputError
from genpd.core.presets import preset_names, read_preset
from genpd.core.size import Size

if TYPE_CHECKING:
    from genpd.jobs.request import Request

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


def resolution(text: str) -> Size:
    """Read a size, keeping the reason if it is none."""
    try:
        return Size.parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from error


def add_model(parser: argparse.ArgumentParser, default: list[str] | None, is_single: bool = False) -> None:
    """Add `--model`."""
    text = MODEL_HELP + ", ".join(preset_names("model")) + (f" (default: {' '.join(default)})" if default else "")
    many: dict[str, Any] = {"nargs": 1} if is_single else {"nargs": "+", "action": Gather}
    parser.add_argument("--model", metavar="M", default=default, required=not default, help=text, **many)


def add_device(parser: argparse.ArgumentParser) -> None:
    """Add `--device`."""
    text = "where models run; mps is Apple's GPU (default: cuda if there is one, else cpu)"
    parser.add_argument("--device", type=str.lower, choices=["cpu", "cuda", "mps"], help=text)


def add_run_arguments(parser: argparse.ArgumentParser, is_single_size: bool = False) -> None:
    """Add the flags of every command that reads footage and writes a run folder."""
    add = parser.add_argument
    data_help = "synthetic (the default), a video, a ROS bag, or a folder of those, of frames, of CARLA or Cityscapes"
    add("--data", nargs="+", action=Gather, default=["synthetic"], metavar="D", help=data_help)
    add_job_arguments(parser, is_single_size)


def add_job_arguments(parser: argparse.ArgumentParser, is_single_size: bool = False) -> None:
    """Add the flags of every command that writes a run folder."""
    add = parser.add_argument
    many: dict[str, Any] = {"nargs": 1} if is_single_size else {"nargs": "+", "action": Gather}
    add("--resolution", type=resolution, default=[], metavar="WxH", help="default: what suits the models", **many)
    add("--seed", type=whole_number(0), default=0, metavar="N", help="decides all sampling (default: 0)")
    add("--devices", type=whole_number(1), metavar="N", help="GPUs, or CPU processes, on each node (default: 1)")
    add_device(parser)
    add("--wandb", action="store_true", help="also log to Weights & Biases")
    add("--wandb-name", metavar="NAME", help="what to call the W&B runs; implies --wandb")
    add("--wandb-tags", nargs="+", action=Gather, default=[], metavar="TAG", help="their tags; implies --wandb")
    add(
        "--out",
        type=lambda text: Path(text).expanduser(),
        metavar="DIR",
        help="the run's folder; the same command resumes there",
    )


def request_from(arguments: argparse.Namespace) -> "Request":
    """Collect what `add_model` and `add_run_arguments` parsed."""
    from genpd.jobs.request import Request
    from genpd.reporting.wandb_settings import WandbSettings

    wandb = WandbSettings(arguments.wandb_name, tuple(arguments.wandb_tags), getattr(arguments, "wandb_model", False))
    if is_logged := arguments.wandb or wandb != WandbSettings():
        from genpd.reporting.wandb_runs import require_login

        require_login()
    flags = {name: getattr(arguments, name) for name in ("options", "out", "seed", "devices", "device")}
    return Request(arguments.model, arguments.data, arguments.resolution, wandb=wandb if is_logged else None, **flags)
