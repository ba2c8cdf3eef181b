"""DETR, a detector whose weights are on the Hugging Face hub. It finds boxes, so each mask is a whole box."""

from typing import Any

import cv2
import numpy as np
import torch
from torchvision.ops import box_convert, nms
from transformers import DetrForObjectDetection

from genpd.agents.detection import UNTRACKED, Detection
from genpd.agents.network_detector import MAX_OVERLAP, NetworkDetector
from genpd.agents.weights import load_network, options_of
from genpd.predictors.pretrained.source import weights_option

IMAGENET_MEAN, IMAGENET_STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class Detr(NetworkDetector):
    """Runs a `DetrForObjectDetection`.

    Args:
        weights: A hub id or a folder.
        revision: The hub's branch, tag or commit.
    """

    hub_weights = staticmethod(weights_option)

    def __init__(self, weights: str = "facebook/detr-resnet-50", revision: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weights, self.revision = weights, revision

    @options_of("detector")
    def load_weights(self) -> None:
        network, revision = load_network(
            DetrForObjectDetection, self.weights, self.revision, "model.safetensors", torch.float32
        )
        self.network = network.to(self.device, memory_format=torch.channels_last)
        self.provenance = {"weights": self.weights, "revision": revision}

    def find(self, image: np.ndarray) -> list[Detection]:
        height, width = image.shape[:2]
        scale = self.side / max(height, width)
        size = [max(1, round(side * scale)) for side in (width, height)]
        resized = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA)
        pixels = torch.from_numpy((resized / np.float32(255) - IMAGENET_MEAN) / IMAGENET_STD)
        output = self.network(pixel_values=pixels.to(self.device).permute(2, 0, 1)[None])
        scores, classes = output.logits[0].cpu().softmax(dim=-1)[:, :-1].max(dim=-1)  # the last class is "nothing"
        boxes = box_convert(output.pred_boxes[0].cpu(), "cxcywh", "xyxy").clamp(0, 1) * torch.tensor(
            [width, height] * 2
        )
        detections = []
        for index in nms(boxes, scores, MAX_OVERLAP).tolist():
            left, top, right, bottom = box = tuple(boxes[index].round().int().tolist())
            if scores[index] >= self.min_score and left < right and top < bottom:
                label = self.network.config.id2label[int(classes[index])]
                mask = np.ones((bottom - top, right - left), bool)
                detections.append(Detection(UNTRACKED, label, float(scores[index]), box, mask))
        return detections
