"""Compare genpd's video models with the warm, resident stock pipelines, at full size with random weights.

    python -m benchmarks.video_models count                    arithmetic and resident weights; runs anywhere
    python -m benchmarks.video_models time --model ltx_2b      seconds and peak memory, on a GPU if there is one

Steps and guidance are the reference ones, and only exact savings are on. The exit status is 1 if a target is missed.
"""

import argparse
import gc
import platform
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.video_models_full_size import full_size_predictor, full_size_stock
from benchmarks.video_models_stock import NAMES, stock_clip
from genpd.core.size import Size
from genpd.predictors.pretrained.memory import GIB, resident_bytes
from genpd.registry import find_model

SMALL, LARGE = Size(256, 160), Size(512, 320)
CONTEXT, HORIZON, FPS = 9, 8, 15
MAX_FLOP_RATIO = {"ltx_2b": 0.65, "wan_i2v": 0.90}  # at SMALL
MAX_RESIDENT_GIB = {"ltx_2b": 6, "wan_i2v": 6}
MAX_GPU_TIME_RATIO = {"ltx_2b": 0.5, "wan_i2v": 0.5}  # at SMALL
MAX_GPU_SECONDS = {"ltx_2b": HORIZON / FPS}  # at LARGE
#: genpd's options in each variant that is timed against `stock`.
VARIANTS: dict[str, dict[str, bool]] = {"genpd": {}, "compiled": {"compile": True}, "no_graphs": {"cuda_graphs": False}}

#: What was measured, its value, and the most that it may be.
Target = tuple[str, float, float]


def context_of(size: Size) -> Tensor:
    """Return nine frames of noise."""
    return torch.rand(CONTEXT, 3, size.height, size.width, generator=torch.Generator().manual_seed(0))


def reference_steps(name: str) -> int:
    """Return the preset's step count."""
    return find_model(name).options["steps"]


def count_flops(rollout: Callable[[int], Any], steps: int) -> int:
    """Count a warm rollout's matrix products and convolutions. Every step costs the same, so two counts suffice."""
    rollout(1)
    counts = []
    for few in (1, 2):
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            rollout(few)
        counts.append(counter.get_total_flops())
    return counts[0] + (steps - 1) * (counts[1] - counts[0])


def avoid_reading_values(pipeline: Any) -> None:
    """Let a stock pipeline run on tensors without values. None of this changes the arithmetic that is counted."""
    scheduler, set_timesteps = pipeline.scheduler, pipeline.scheduler.set_timesteps
    scheduler.index_for_timestep = lambda *_: 0
    if hasattr(pipeline, "text_encoder"):  # drop the prompt's mask
        pipeline.text_encoder.register_forward_pre_hook(lambda _, args, __: (args[:1], {}), with_kwargs=True)
    else:  # keep SVD's noise levels on the CPU, and tell it that its guidance is on
        scheduler.set_timesteps = lambda steps, device: set_timesteps(steps)
        pipeline.__class__ = type("Guided", (type(pipeline),), {"do_classifier_free_guidance": True})


def count(name: str, sizes: list[Size]) -> Iterator[Target]:
    """Print FLOPs and resident bytes, from tensors that have shapes but no values."""
    meta = torch.device("meta")
    predictor, pipeline = full_size_predictor(name, meta), full_size_stock(name, meta)
    avoid_reading_values(pipeline)

    def genpd_rollout(context: Tensor, steps: int) -> None:
        predictor.steps = steps
        predictor.rollout(context[-(predictor.context_frames or CONTEXT) :].to(meta), HORIZON, FPS, torch.Generator())

    for size in sizes:
        stock, ours = (
            count_flops(partial(rollout, context_of(size)), reference_steps(name)) / 1e12
            for rollout in (partial(stock_clip, name, pipeline), genpd_rollout)
        )
        print(f"{name} {size}: stock {stock:.1f} TFLOP, genpd {ours:.1f} TFLOP, ratio {ours / stock:.2f}", flush=True)
        if size == SMALL and name in MAX_FLOP_RATIO:
            yield f"{name} FLOP ratio at {size}", ours / stock, MAX_FLOP_RATIO[name]
    stock = sum(resident_bytes(part) for part in pipeline.components.values() if isinstance(part, nn.Module)) / GIB
    ours = resident_bytes(predictor) / GIB
    print(f"{name} resident: stock {stock:.2f} GiB, genpd {ours:.2f} GiB", flush=True)
    if name in MAX_RESIDENT_GIB:
        yield f"{name} resident GiB", ours, MAX_RESIDENT_GIB[name]


def median_seconds(label: str, rollout: Callable[[], Tensor], device: torch.device, repeats: int) -> float:
    """Time `rollout` after warming it up, and print the result with the peak memory."""
    on_gpu, seconds = device.type == "cuda", []
    for index in range(1 + repeats):
        start = time.perf_counter()
        rollout().cpu()  # the copy waits for the GPU
        seconds.append(time.perf_counter() - start)
        if on_gpu and index == 0:
            torch.cuda.reset_peak_memory_stats()
    first = seconds.pop(0)
    if on_gpu:  # reserved, since CUDA graphs hold memory that does not count as allocated
        peak = f"peak VRAM {torch.cuda.max_memory_reserved() / GIB:.2f} GiB"
    else:
        usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        peak = f"peak RAM of the process {usage / GIB:.2f} GiB"
    median = statistics.median(seconds)
    print(f"{label}: {median:.3f} s ({min(seconds):.3f} to {max(seconds):.3f}; first {first:.1f}), {peak}", flush=True)
    return median


def time_variant(name: str, variant: str, sizes: list[Size], device: torch.device, repeats: int) -> dict[Size, float]:
    """Build `stock` or one of `VARIANTS`, and time it at each size."""
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    if variant == "stock":
        rollout = partial(stock_clip, name, full_size_stock(name, device), steps=reference_steps(name))
    else:
        predictor = full_size_predictor(name, device, offload=False, **VARIANTS[variant])

        def rollout(context: Tensor) -> Tensor:
            return predictor.predict(context[None], HORIZON, FPS)

    return {
        size: median_seconds(f"{name} {size} {variant}", partial(rollout, context_of(size)), device, repeats)
        for size in sizes
    }


def time_model(name: str, sizes: list[Size], variants: list[str], repeats: int) -> Iterator[Target]:
    """Print seconds and peak memory. Without a GPU only genpd is timed, and no target applies."""
    if not torch.cuda.is_available():
        print(f"No GPU: {platform.machine()} CPU, {torch.get_num_threads()} threads")
        time_variant(name, "genpd", sizes, torch.device("cpu"), repeats)
        return
    print(torch.cuda.get_device_name())
    seconds = {variant: time_variant(name, variant, sizes, torch.device("cuda"), repeats) for variant in variants}
    stock = seconds.pop("stock", None)
    if not seconds:
        return
    if stock and SMALL in sizes and name in MAX_GPU_TIME_RATIO:
        best, variant = min((times[SMALL], variant) for variant, times in seconds.items())
        yield f"{name} ({variant}) time ratio at {SMALL}", best / stock[SMALL], MAX_GPU_TIME_RATIO[name]
    if LARGE in sizes and name in MAX_GPU_SECONDS:
        best, variant = min((times[LARGE], variant) for variant, times in seconds.items())
        yield f"{name} ({variant}) seconds at {LARGE}", best, MAX_GPU_SECONDS[name]


def main() -> int:
    """Run the measurement that the command line names, and judge its targets."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("count", "time"))
    parser.add_argument("--model", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--resolution", nargs="+", type=Size.parse, default=[SMALL, LARGE])
    parser.add_argument("--variant", nargs="+", choices=("stock", *VARIANTS), default=["stock", "genpd", "compiled"])
    parser.add_argument("--repeats", type=int, default=5, help="timed rollouts, after the warm-up")
    args = parser.parse_args()
    measure = count if args.measure == "count" else partial(time_model, variants=args.variant, repeats=args.repeats)
    missed = False
    for name in args.model:
        for what, value, most in measure(name, args.resolution):
            print(f"{'met' if value <= most else 'MISSED'}: {what} is {value:.3f}, target at most {most:.3g}")
            missed |= value > most
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
