"""Ultralytics YOLO instance segmentation, the paper's detector. Ultralytics is licensed under the AGPL-3.0."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from genpd.agents.detection import Detection, detection_from_mask
from genpd.agents.network_detector import MAX_OVERLAP, NetworkDetector
from genpd.agents.ultralytics_guard import guarded_import
from genpd.core.digests import file_digest
from genpd.core.errors import InputError

with guarded_import():
    from ultralytics.data.augment import LetterBox
    from ultralytics.nn.tasks import SegmentationModel, torch_safe_load
    from ultralytics.utils import nms, ops

MAX_OBJECTS = 100
MIN_STRIDE = 32
ADVICE = (
    "Download a segmentation model such as yolo11n-seg.pt from https://docs.ultralytics.com/tasks/segment "
    "and give it as `detector.weights`, or use the detector detr."
)


class Yolo(NetworkDetector):
    """Runs the network directly. Ultralytics' own predictor is what sends analytics and changes thread counts.

    Args:
        weights: A segmentation checkpoint (.pt) on this machine.
    """

    def __init__(self, weights: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if weights is None:
            raise InputError(f"genpd ships and downloads no YOLO weights. {ADVICE}")
        self.weights = Path(weights).expanduser().absolute()
        if not self.weights.is_file():
            raise InputError(f"There is no file {weights}. {ADVICE}")

    def load_weights(self) -> None:
        network = _read_network(self.weights)
        network.end2end = False  # of YOLO26's two heads, the one that Ultralytics itself uses by default
        self.network = network.float().eval().fuse(verbose=False).to(self.device)
        stride = max(MIN_STRIDE, int(self.network.stride.max()))
        self._letterbox = LetterBox(-(-self.side // stride) * stride, auto=True, stride=stride)
        self.provenance = {"weights": str(self.weights), "revision": file_digest(self.weights)}

    def find(self, image: np.ndarray) -> list[Detection]:
        # The network takes RGB. Only Ultralytics' predictor wants BGR arrays, which it then flips.
        pixels = torch.from_numpy(self._letterbox(image=image)).to(self.device).permute(2, 0, 1)[None] / 255
        (candidates, prototypes), _ = self.network(pixels)
        names = self.network.names
        (rows,) = nms.non_max_suppression(
            candidates,
            self.min_score,
            MAX_OVERLAP,
            agnostic=True,
            max_det=MAX_OBJECTS,
            nc=len(names),
            end2end=self.network.end2end,
        )
        boxes = ops.scale_boxes(pixels.shape[2:], rows[:, :4], image.shape)
        masks = ops.process_mask_native(prototypes[0], rows[:, 6:], boxes, image.shape[:2]).bool().cpu().numpy()
        return [
            detection_from_mask(mask, names[int(index)], score)
            for mask, (score, index) in zip(masks, rows[:, 4:6].tolist(), strict=True)
            if mask.any()
        ]


def _read_network(path: Path) -> Any:
    """Read a checkpoint with torch's restricted unpickler, which builds only known layers and calls nothing else."""
    with TemporaryDirectory() as folder:
        try:
            # Ultralytics rewrites some file names, and asks GitHub for a name that it then cannot find.
            checkpoint, _ = torch_safe_load(shutil.copyfile(path, Path(folder) / "model.pt"), safe_only=True)
        except Exception as error:  # a damaged pickle can fail in any way
            raise InputError(
                f"{path} is damaged, or holds more than a model and could run code ({type(error).__name__}). {ADVICE}"
            ) from error
    network = checkpoint.get("ema") or checkpoint.get("model")
    if type(network) is not SegmentationModel:
        raise InputError(f"{path} holds a {type(network).__name__}, not a segmentation model. {ADVICE}")
    return network
