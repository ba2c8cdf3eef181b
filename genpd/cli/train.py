"""Fine-tune or train a predictor on footage, with no labels."""

import argparse

from genpd.cli.arguments import add_model, whole_number
from genpd.cli.process import quick_imports
from genpd.cli.run_arguments import add_run_arguments, request_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add_model(parser, None, is_single=True)
    add_run_arguments(parser, is_single_size=True)
    parser.add_argument("--steps", type=whole_number(1), metavar="N", help="optimiser steps (default: the preset's)")
    parser.add_argument("--wandb-model", action="store_true", help="upload the model to W&B; implies --wandb")
    parser.epilog = (
        "Dotted options: --train.lr, --train.minutes, --train.batch_size, --train.lora_rank and the others that "
        "an unknown one lists; --model.weights; --data.fps."
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    with quick_imports():
        from genpd.jobs.train import Training

    if arguments.steps:
        arguments.options.setdefault("train", {})["steps"] = arguments.steps
    return Training(request_from(arguments)).run()
