"""A Trainer for one process or several, and the run folder that they share."""

import logging
import os
import platform
import sys
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import cv2
import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy

from genpd.core.errors import InputError
from genpd.core.progress import say
from genpd.runs.problems import Problems, print_skips
from genpd.runs.run_folder import RunFolder
from genpd.sources import Skipped
from genpd.sources.discover import SYNTHETIC

MAX_DEVICES = 256
PROCESS_TIMEOUT = timedelta(days=7)  # processes meet only between models, and one may be hours behind


def make_trainer(devices: int | None, **settings: Any) -> Trainer:
    """Build a Trainer whose defaults spoil no measurement.

    Args:
        devices: GPUs, or CPU processes, on each node. Under torchrun or SLURM the launcher's count is the default.
        **settings: More arguments for the Trainer.
    """
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    processes, nodes = _launched_processes()
    devices = devices or processes // nodes
    gpus = torch.cuda.device_count()
    if devices > (gpus or MAX_DEVICES):
        raise InputError(f"--devices {devices} is more than the {gpus or MAX_DEVICES} that can be used here. Lower it.")
    if processes > 1 and devices * nodes != processes:
        fix = "Start the same number on each." if processes % nodes else f"Drop --devices {devices}."
        raise InputError(f"The launcher started {processes} processes on {nodes} nodes. {fix}")
    strategy: Any = "auto"
    if devices * nodes > 1:
        strategy = DDPStrategy(timeout=PROCESS_TIMEOUT, find_unused_parameters=True)
        cv2.setNumThreads(max(1, cv2.getNumThreads() // devices))
        if nodes == 1 and sys.platform == "linux":
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    return Trainer(
        accelerator="cuda" if gpus else "cpu",
        devices=devices,
        num_nodes=nodes,
        strategy=strategy,
        plugins=None if processes > 1 else [LightningEnvironment()],
        precision="32-true",  # each predictor owns its dtypes
        inference_mode=False,  # tensors cached under it would break training and recompile models
        use_distributed_sampler=False,  # it pads, and would score some clips twice
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **settings,
    )


def _launched_processes() -> tuple[int, int]:
    """Return how many processes torchrun or SLURM started, and on how many nodes."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        processes = int(os.environ["WORLD_SIZE"])
        return processes, processes // int(os.environ["LOCAL_WORLD_SIZE"])
    # Only srun sets these. In a job named `bash` or `interactive`, Lightning would give every process rank 0.
    if "SLURM_STEP_NUM_TASKS" in os.environ and SLURMEnvironment.detect():
        processes = int(os.environ["SLURM_STEP_NUM_TASKS"])
        if processes > 1 and "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise InputError(f"SLURM started {processes} tasks, with no count for a node. Use --ntasks-per-node.")
        return processes, int(os.environ["SLURM_STEP_NUM_NODES"])
    return 1, 1


def device_name(trainer: Trainer) -> str:
    """Name the hardware that times are measured on."""
    device = trainer.strategy.root_device
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return "CPU " + next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"CPU {platform.processor() or platform.machine()}"


def recorded_sources(sources: Sequence[str]) -> list[str]:
    """Spell `--data` the same from any folder."""
    return [source if source == SYNTHETIC else str(Path(source).expanduser().resolve()) for source in sources]


@contextmanager
def shared_run(
    trainer: Trainer, path: Path, command: str, config: Mapping[str, Any], skipped: list[Skipped], **entries: Any
) -> Iterator[RunFolder]:
    """Open the run's folder. The first process claims it; the others write only once Lightning has joined them."""
    run = RunFolder(path)
    if not trainer.is_global_zero:
        yield run
        return
    entries |= {"attempt": uuid.uuid4().hex[:8], "skipped": [asdict(skip) for skip in skipped]}
    with run.claim(command, config, device=device_name(trainer), **entries):
        print_skips(skipped)
        try:
            yield run
        except SystemExit as stop:  # how Lightning reports Ctrl+C
            raise KeyboardInterrupt from stop


def conclude(run: RunFolder, problems: Problems) -> int:
    """Say where the report is and what it lacks, and return the exit status."""
    print(f"Report: {run.path / 'report.html'}")
    if problems.failures:
        say(f"Incomplete: {', '.join(dict.fromkeys(failure.model for failure in problems.failures))} failed.")
    if damaged := sum(skip.is_damage for skip in problems.skipped):
        say(f"Incomplete: {damaged} files or clips could not be read. The report lists them.")
    return problems.exit_status
