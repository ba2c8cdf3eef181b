"""The W&B workspace that shows what `--wandb` logs."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

STEP = "trainer/global_step"


def build_dashboard(entity: str, project: str) -> Any:
    """Return the workspace, unsaved."""

    def bars(*metrics: str) -> list[Any]:
        return [panels.BarPlot(title=metric, metrics=[metric]) for metric in metrics]

    def curve(title: str, x: str, *y: str) -> Any:
        return panels.LinePlot(title=title, x=x, y=list(y))

    def table(name: str) -> Any:
        return panels.WeavePanelSummaryTable(table_name=name)

    trade_off = panels.ScatterPlot(
        title="Accuracy against time", x=panels.SummaryMetric("rollout_s"), y=panels.SummaryMetric("mad"), log_x=True
    )
    sections = {
        "Benchmark": [
            trade_off,
            curve("Error at each step", "horizon/step", "horizon/mad"),
            curve("Error on screen, compute charged", "delay/delay_ms", "delay/mad_on_screen"),
            *bars("mad", "ssim", "sharpness", "rollout_s", "peak_vram_gib"),
            curve("Error of each clip, as it is scored", "clip/number", "clip/mad"),
            table("summary"),
        ],
        "Rollouts": [panels.MediaBrowser(media_keys=["rollouts"]), panels.MediaBrowser(media_keys=["strips"])],
        "Outages": [
            *bars("mad", "srt_mean_ms", "srt_median_ms", "age_p95_ms", "frozen_s", "uplink_mbps"),
            curve("Error on screen", "timeline/time_s", "timeline/mad"),
            curve("Link rate", "timeline/time_s", "timeline/link_mbps"),
            curve("Transmission time", "timeline/time_s", "timeline/transmit_ms"),
            table("bands"),
            table("per_event"),
            panels.MediaBrowser(media_keys=["side_by_side"]),
        ],
        "Training": [
            curve("Loss", STEP, "train/loss"),
            curve("Validation MAD", STEP, "val/mad", "val/stale_mad"),
            curve("Learning rate", STEP, "train/lr"),
            curve("Memory", STEP, "train/peak_vram_gib", "train/peak_ram_gib"),
            panels.MediaBrowser(media_keys=["val/rollouts"]),
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="genpd",
        sections=[workspaces.Section(name=name, panels=content, is_open=True) for name, content in sections.items()],
    )
