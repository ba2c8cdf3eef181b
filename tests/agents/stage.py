"""Textured boxes that move over a textured road, with their true detections."""

import cv2
import numpy as np

from genpd.agents.detection import Detection, detections_from_masks
from genpd.core.size import Size

SIZE = Size(320, 200)
FPS = 20


def texture(width, height, seed, low, high):
    coarse = np.random.default_rng(seed).integers(low, high, (height // 6 + 2, width // 6 + 2, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


ROAD = texture(*SIZE, seed=0, low=20, high=70)


def shot(boxes, wall=None):
    """Draw {id: (left, top, width, height)}, perhaps behind the columns `wall`. Returns the picture and detections."""
    margin = 200
    image = cv2.copyMakeBorder(ROAD, *[margin] * 4, cv2.BORDER_CONSTANT)
    instances = np.zeros(image.shape[:2], np.int32)
    for track, (left, top, width, height) in boxes.items():
        region = np.s_[margin + top : margin + top + height, margin + left : margin + left + width]
        image[region], instances[region] = texture(width, height, track, 120, 255), track
    image, instances = (layer[margin:-margin, margin:-margin].copy() for layer in (image, instances))
    if wall:
        image[:, wall], instances[:, wall] = ROAD[:, wall], 0
    return image, detections_from_masks(instances, dict.fromkeys(boxes, "car"))


def boxed(left, top, width, height, track=0, score=0.95, label="car"):
    return Detection(track, label, score, (left, top, left + width, top + height), np.ones((height, width), bool))
