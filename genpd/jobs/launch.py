"""A Trainer for one process or several, and the run folder that they share."""

import logging
import os
import platform
import signal
import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import cv2
import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy

from genpd.callbacks.results import gathered
from genpd.core.errors import InputError, PredictionError, is_out_of_memory
from genpd.core.progress import say
from genpd.predictors.base import choose_device
from genpd.runs.problems import Problems, print_skips
from genpd.runs.run_folder import Record, RunFolder
from genpd.sources import Skipped

PROCESS_TIMEOUT = timedelta(days=7)  # processes meet only between models, and one may be hours behind


def make_trainer(devices: int | None, device: str | None = None, **settings: Any) -> Trainer:
    """Build a Trainer whose defaults spoil no measurement.

    Args:
        devices: GPUs, or CPU processes, on each node. Under torchrun or SLURM the launcher's count is the default.
        device: `cpu`, `cuda` or `mps`; by default CUDA where there is one.
        **settings: More arguments for the Trainer.
    """
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    processes, nodes = _launched_processes()
    devices = devices or processes // nodes
    device = device or choose_device(None).type
    if processes > 1 and devices * nodes != processes:
        fix = "Start the same number on each." if processes % nodes else f"Drop --devices {devices}."
        raise InputError(f"The launcher started {processes} processes on {nodes} nodes. {fix}")
    _check_devices(devices, device, is_launched=processes > 1)
    strategy: Any = "auto"
    if devices * nodes > 1:
        strategy = DDPStrategy(timeout=PROCESS_TIMEOUT, find_unused_parameters=True)
        cv2.setNumThreads(max(1, cv2.getNumThreads() // devices))
        if nodes == 1 and sys.platform == "linux":
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    plugins = settings.pop("plugins", [])
    if processes == 1:
        plugins.append(LightningEnvironment())
    elif "LOCAL_WORLD_SIZE" not in os.environ:
        plugins.append(SLURMEnvironment(auto_requeue=False))  # a repeated command resumes from the run's folder
    return Trainer(
        accelerator=device,
        devices=devices,
        num_nodes=nodes,
        strategy=strategy,
        plugins=plugins,
        default_root_dir=os.devnull,  # under SLURM, Lightning would load any hpc_ckpt_N.ckpt that lies there
        precision="32-true",  # each predictor owns its dtypes
        inference_mode=False,  # tensors cached under it would break training and recompile models
        use_distributed_sampler=False,  # it pads, and would score some clips twice
        logger=False,
        enable_autolog_hparams=False,  # a logger gets the run's own configuration
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **settings,
    )


def _check_devices(devices: int, device: str, is_launched: bool) -> None:
    if device == "cpu":
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        available = devices if is_launched else max(2, cores)
    else:
        available = torch.cuda.device_count() if device == "cuda" else int(torch.backends.mps.is_available())
    if not available:
        raise InputError(f"torch finds no {device} device here. Use --device cpu.")
    if devices > available and is_launched:
        raise InputError(
            f"The launcher started {devices} processes on this node, and this one sees {available} GPUs. Each must see "
            "them all: start no more than there are, and under SLURM use --gpus-per-node, not --gpus-per-task."
        )
    if devices > available:
        raise InputError(f"--devices {devices} is more than the {available} that can be used here. Lower it.")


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
    """Name the hardware that times are measured on. Every process gives the same answer, as they share a folder."""
    own = {_hardware_name(one) for one in getattr(trainer.strategy, "parallel_devices", [trainer.strategy.root_device])}
    if _launched_processes()[0] > 1:
        trainer.strategy.setup_environment()
        own = own.union(*gathered(trainer, own))
    return " and ".join(sorted(own))


def _hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return f"Apple GPU ({platform.machine()})"
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return "CPU " + next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"CPU {platform.processor() or platform.machine()}"


@contextmanager
def shared_run(
    trainer: Trainer,
    path: Path,
    command: str,
    config: Mapping[str, Any],
    skipped: list[Skipped],
    adopts: Callable[[Record], bool] | None = None,
    **entries: Any,
) -> Iterator[RunFolder]:
    """Open the run's folder. The first process claims it; the others write only once Lightning has joined them."""
    run = RunFolder(path)
    with _stopping_at_once(), _explaining_memory(), ExitStack() as stack:
        if trainer.is_global_zero:
            entries |= {"attempt": uuid.uuid4().hex[:8], "skipped": [asdict(skip) for skip in skipped]}
            entries["device"] = config.get("device") or _hardware_name(trainer.strategy.root_device)
            stack.enter_context(run.claim(command, config, adopts, **entries))
            print_skips(skipped)
        yield run


@contextmanager
def _stopping_at_once() -> Iterator[None]:
    """Treat SIGTERM as Ctrl+C. Lightning alone looks for it only between two batches."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        yield
    except SystemExit as stop:  # how Lightning reports both
        raise KeyboardInterrupt from stop
    finally:
        if earlier is not None:
            signal.signal(signal.SIGTERM, earlier)


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise PredictionError("Out of memory. Lower --resolution, --data.context or --data.horizon.") from error


def conclude(run: RunFolder, problems: Problems) -> int:
    """Say where the report is and what it lacks, and return the exit status."""
    print(f"Report: {run.path / 'report.html'}")
    if problems.failures:
        say(f"Incomplete: {', '.join(dict.fromkeys(failure.model for failure in problems.failures))} failed.")
    if damaged := sum(skip.is_damage for skip in problems.skipped):
        say(f"Incomplete: {damaged} files or clips could not be read. The report lists them.")
    return problems.exit_status
