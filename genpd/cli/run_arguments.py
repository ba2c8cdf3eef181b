"""The flags of the commands that write a run folder."""

import argparse
from typing import TYPE_CHECKING, Any

from genpd.cli.arguments import Gather, add_device, path, resolution, whole_number
from genpd.core.presets import preset_names

if TYPE_CHECKING:
    from genpd.jobs.request import Request

DEFAULT_METRICS = ["mad", "psnr", "ssim", "sharpness"]


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the commands that score footage."""
    add_run_arguments(parser)
    add = parser.add_argument
    add(
        "--clips",
        type=_clips,
        metavar="N",
        help="clips spread over the drives, or `all` (default: 32 with a diffusion model, else all)",
    )
    metrics_help = (
        f"default: {' '.join(DEFAULT_METRICS)}; also displacement, lpips, fvd, the import path of a torchmetrics class,"
        " or a YAML file"
    )
    add(
        "--metrics",
        nargs="+",
        action=Gather,
        type=lambda name: name if {".", ":"} & set(name) else name.lower(),
        default=DEFAULT_METRICS,
        metavar="NAME",
        help=metrics_help,
    )
    add(
        "--experiment",
        metavar="NAME",
        help=f"a YAML file of these options, or: {', '.join(preset_names('experiment'))}",
    )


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
    add("--out", type=path, metavar="DIR", help="the run's folder; the same command resumes there")


def add_compute(parser: argparse.ArgumentParser, default: str | None) -> None:
    """Add `--compute`."""
    text = "what computation costs: measured (the default), or a table with which a run repeats exactly"
    parser.add_argument("--compute", choices=("measured", "paper", "free"), default=default, help=text)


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


def _clips(text: str) -> int | str:
    return text if text == "all" else whole_number(1)(text)
