"""Build the Weights & Biases dashboard for runs logged with --wandb."""

import argparse
import os

from genpd.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    entity = os.environ.get("WANDB_ENTITY")
    parser.add_argument("--entity", default=entity, required=not entity, help="your W&B user or team")
    parser.add_argument("--project", help="default: WANDB_PROJECT, or genpd")


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.reporting import wandb_runs
    from genpd.reporting.dashboard import build_dashboard

    wandb_runs.require_login()
    dashboard = build_dashboard(arguments.entity, arguments.project or wandb_runs.project())
    if wandb_runs.is_offline():
        for section in dashboard.sections:
            print(f"{section.name}: {len(section.panels)} panels")
        print("W&B is offline, so the dashboard was built but not saved. Unset WANDB_MODE to save it.")
        return 0
    try:
        print(f"Dashboard: {dashboard.save().url}")
    except Exception as error:  # the library raises whatever its HTTP client does
        raise InputError(f"W&B did not save the dashboard: {error}. Check --entity and --project.") from error
    return 0
