"""The limit on how a warp may distort a picture, which is what keeps everything in the scenery visible."""

import numpy as np
import torch
from torch import Tensor

from genpd.predictors.motion.threads import single_threaded

# Bounds on the slopes of a backward flow. Nothing is drawn at under 1 / (1 + MAX_SQUEEZE) of its width or height, and
# a stretch of 1 would fold the picture, which shows a thing twice. Shear is of rows, then of columns.
MAX_SQUEEZE, MAX_STRETCH, MAX_SHEAR = 1 / 3, 0.9, (1.0, 0.5)
FAR_CELLS = 1e4


def bounded(flows: Tensor, fixed: Tensor | None = None) -> Tensor:
    """Hold back the parts of backward flows (N, 2, h, w) that would squeeze, fold or shear the picture too far.

    Motion is only ever reduced, towards that of the whole picture: what cannot move safely is drawn nearer to where
    it was seen. Cells that are `fixed` (h, w) to the camera, as a bonnet is, stay put and hold nothing back.
    """
    middle = flows.detach()[..., ::4, ::4].flatten(2).median(2).values[..., None, None]
    across, down = (flows - middle).unbind(1)
    across = _shrunk(across, MAX_SHEAR[0], fixed)
    down = _shrunk(down.mT, MAX_SHEAR[1], None if fixed is None else fixed.mT).mT
    flows = middle + torch.stack([across, down], 1)
    return flows if fixed is None else flows.masked_fill(fixed, 0)


def bounded_arrays(flows: np.ndarray, fixed: np.ndarray | None = None) -> np.ndarray:
    """Return `bounded` of float32 arrays (N, h, w, 2)."""
    with single_threaded(torch.device("cpu")):
        mask = None if fixed is None else torch.from_numpy(fixed > 0)
        return bounded(torch.from_numpy(flows).permute(0, 3, 1, 2), mask).permute(0, 2, 3, 1).contiguous().numpy()


def _shrunk(field: Tensor, shear: float, free: Tensor | None) -> Tensor:
    """Lower the peaks of one component, (N, rows, places along it), and then raise its troughs."""

    def envelope(values: Tensor, rise: float, fall: float) -> Tensor:
        return _lower_envelope(values if free is None else values.masked_fill(free, FAR_CELLS), rise, fall, shear)

    field = field.minimum(envelope(field.relu(), MAX_SQUEEZE, MAX_STRETCH))
    return -envelope(-field, MAX_STRETCH, MAX_SQUEEZE)


def _lower_envelope(field: Tensor, rise: float, fall: float, shear: float) -> Tensor:
    """Return the highest field under `field` that rises and falls so much at most along rows, and `shear` across."""
    for dim, slopes in ((-1, (rise, fall)), (-2, (shear, shear))):
        places = torch.arange(field.shape[dim], device=field.device, dtype=field.dtype).reshape(-1, *[1] * (-1 - dim))
        for slope in slopes:
            ramp = places * slope
            field = ((field - ramp).cummin(dim).values + ramp).flip(dim)
    return field
