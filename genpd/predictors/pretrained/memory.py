"""Whether a model fits its device, and what to say when it does not."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import psutil
import torch
from torch import nn

from genpd.core.errors import InputError, PredictionError, is_out_of_memory

GIB = 2**30
ACTIVATION_BYTES = 3 * GIB  # an allowance for one rollout at 512x320


def resident_bytes(module: nn.Module) -> int:
    """Return the size of a module's parameters and buffers."""
    return sum(tensor.nbytes for tensor in chain(module.parameters(), module.buffers()))


def free_bytes(device: torch.device) -> int:
    """Return how much more memory this process can take on `device`."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    return psutil.virtual_memory().available + psutil.swap_memory().free


def fits(size_bytes: int, device: torch.device) -> bool:
    """Tell whether weights of this size can stay on `device`, on a GPU with room to run."""
    return size_bytes + (ACTIVATION_BYTES if device.type == "cuda" else 0) <= free_bytes(device)


def describe_fit(size_bytes: int, device: torch.device) -> str:
    """Say in a sentence whether weights of this size fit `device`, and what follows."""
    on_gpu = device.type == "cuda"
    if fits(size_bytes, device):
        verdict = "it fits" if on_gpu else "it fits, but is very slow without a GPU"
    else:
        verdict = "it does not fit, and will be offloaded, which is slow" if on_gpu else "it does not fit"
    free_gib = free_bytes(device) / GIB
    return f"The model takes {size_bytes / GIB:.1f} GiB, and {device} has {free_gib:.1f} GiB free: {verdict}."


def require_room(size_bytes: int, device: torch.device) -> None:
    """Refuse weights too large for main memory: the system would kill the process without a word."""
    if device.type == "cpu" and not fits(size_bytes, device):
        raise InputError(
            f"Loading this model takes {size_bytes / GIB:.1f} GiB of memory, and {free_bytes(device) / GIB:.1f} GiB "
            "is free. Close other programs, or use a GPU or a smaller model."
        )


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory into a message that ends with `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise PredictionError(f"The model ran out of memory. {advice}") from error
        raise
