"""A very small YOLO segmentation model that really detects: red ellipses are cars, and blue ones people.

Only colour tells its classes apart, so a wrong channel order swaps them. `python -m tests.agents.tiny_yolo` trains it
again, in under a minute of one core.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save_file

from genpd.agents.ultralytics_guard import guarded_import

with guarded_import():
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import SegmentationModel

WEIGHTS = Path(__file__).with_suffix(".safetensors")
SIDE = 96  # for `--detector.side`; it knows ellipses of 8 to 32 px at that size
COLOURS = {"car": (220, 40, 40), "person": (40, 40, 220)}
STEPS, BATCH = 600, 8


def build_network():
    convolutions = [(8, 3, 2), (16, 3, 2), (24, 3, 2), (24, 3, 1), (24, 3, 1)]
    backbone = [[-1, 1, "Conv", list(layer)] for layer in convolutions]
    head = [[[len(backbone) - 1], 1, "Segment", ["nc", 4, 8]]]
    network = SegmentationModel({"nc": len(COLOURS), "reg_max": 6, "backbone": backbone, "head": head}, verbose=False)
    network.names = dict(enumerate(COLOURS))
    return network


def save_tiny_yolo(folder) -> Path:
    """Write the trained model as Ultralytics writes a checkpoint. Returns the path, for `weights`."""
    network = build_network()
    network.load_state_dict(load_file(WEIGHTS))
    path = Path(folder) / "tiny-seg.pt"
    torch.save({"model": network.half(), "ema": None, "train_args": {"task": "segment"}}, path)
    return path


def picture(shapes, size=(SIDE, 64), grey=120):
    """Draw (label, centre, half-axes) ellipses. Returns the picture, and each pixel's shape number from 1."""
    image, instances = np.full((size[1], size[0], 3), grey, np.uint8), np.zeros(size[::-1], np.uint8)
    for number, (label, centre, axes) in enumerate(shapes, start=1):
        cv2.ellipse(image, centre, axes, 0, 0, 360, COLOURS[label], -1)
        cv2.ellipse(instances, centre, axes, 0, 0, 360, number, -1)
    return image, instances


def random_batch(rng):
    images, masks, rows = [], [], []
    for index in range(BATCH):
        classes = rng.integers(0, 2, 2)
        left = int(rng.integers(2, 60))
        centres = [(x, int(rng.integers(4, 60))) for x in (left, int(rng.integers(left + 32, 94)))]
        shapes = [
            (list(COLOURS)[kind], centre, rng.integers(4, 17, 2).tolist())
            for kind, centre in zip(classes, centres, strict=True)
        ]
        image, instances = picture(shapes, grey=rng.integers(60, 180))
        for number, kind in enumerate(classes, start=1):
            left, top, width, height = cv2.boundingRect((instances == number).astype(np.uint8))
            rows.append([index, kind, (left + width / 2) / SIDE, (top + height / 2) / 64, width / SIDE, height / 64])
        images.append(image + rng.normal(0, rng.uniform(0, 8), image.shape))
        masks.append(instances)
    rows = torch.tensor(rows).float()
    pixels = torch.from_numpy(np.stack(images)).float().permute(0, 3, 1, 2) / 255
    return {
        "img": pixels,
        "masks": torch.from_numpy(np.stack(masks)),
        "batch_idx": rows[:, 0],
        "cls": rows[:, 1:2],
        "bboxes": rows[:, 2:],
    }


def train():
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), build_network().train()
    network.args = get_cfg()
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        network.loss(random_batch(rng))[0].sum().backward()
        optimiser.step()
        schedule.step()
    save_file({name: tensor.contiguous() for name, tensor in network.half().state_dict().items()}, WEIGHTS)


if __name__ == "__main__":
    train()
