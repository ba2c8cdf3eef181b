"""Draws the future from the newest frame alone: its scenery warped, and each mover whole on top. Nothing is faded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from genpd.core.size import Size
from genpd.predictors.motion.fields import NEIGHBOURS, inpaint, resize, size_of, warp
from genpd.predictors.motion.mover import Mover
from genpd.predictors.motion.thumbnail import CELL

MARGIN = 3  # working pixels that are carried around a mover's outline
TAIL = 8  # and over which one that the edge of the picture cuts off is continued, as it thins out
MIN_SCALE, MAX_SCALE, GROWTH_NOISE = 0.9, 1.6, 0.004
ROW_DISTANCE = 3.0
MASKED = 255


class WarpField(NamedTuple):
    """Where everything is at one time.

    Attributes:
        flow: (h, w, 2): where each cell's scenery is in the newest frame, in cells.
        placements: For each mover, its scale and then its shift (x, y), in working pixels from the top left corner.
    """

    flow: np.ndarray
    placements: Sequence[tuple[float, np.ndarray]]


class Canvas:
    """A uint8 picture (H, W, 3), taken apart into layers.

    Attributes:
        covers: In the order of drawing, a mover's number and how much of each working pixel to take, from 0 to 1, with
            a border of `TAIL`. Silhouettes follow all outlines, so that the background in one hides no other mover.
        holes: uint8 at the working size: `MASKED` where a mover hid the scenery.
        scenery: The picture, with those holes filled from either side. It is RGBA, which OpenCV warps much quicker.
        fronts: For each mover, the picture to cut it from.
        boxes: For each mover, its top left and bottom right corners, in working pixels.
        disturbed: Masks (h, w) of the cells whose predicted flow is not the scenery's.
    """

    def __init__(
        self, pixels: np.ndarray, small: np.ndarray, movers: Sequence[Mover], blobs: Sequence[np.ndarray]
    ) -> None:
        self.pixels, self.movers = pixels, movers
        self.working = size_of(small)
        masks = [self._mask(mover) for mover in movers]
        silhouettes = [mover.silhouette * MASKED for mover in movers if len(movers) > 1]
        self.covers = [(index, _cover(mask)) for group in (masks, silhouettes) for index, mask in enumerate(group)]
        self.boxes = [_corners(cv2.dilate(mask, NEIGHBOURS)) for mask in masks]
        taken = np.max(masks, axis=0) if movers else np.zeros(self.working[::-1], np.uint8)
        self.holes = cv2.erode(taken, NEIGHBOURS)
        self.scenery = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        self.fronts = [pixels] * len(movers)
        for index in reversed(range(len(movers))):
            if any((masks[index] & later).any() for later in masks[index + 1 :]):  # it must not carry a copy of those
                self.fronts[index] = cv2.cvtColor(self.scenery, cv2.COLOR_RGBA2RGB)
            self._fill(small, taken, masks[index], self.boxes[index])
        self.disturbed = [self._disturbed(mover, mask) for mover, mask in zip(movers, masks, strict=True)]
        self.disturbed += [cv2.dilate(blob, NEIGHBOURS, iterations=2) > 0 for blob in blobs]

    def undisturbed(self, flows: np.ndarray) -> np.ndarray:
        """Return flows (N, h, w, 2) in which the cells under each mover and blob move as those around it do."""
        if not self.disturbed:
            return flows
        count, height, width, _ = flows.shape
        channels = np.ascontiguousarray(flows.transpose(1, 2, 0, 3)).reshape(height, width, -1)
        known = ~np.any(self.disturbed, axis=0)
        for cells in self.disturbed:
            left, top, across, down = cv2.boundingRect(cells.view(np.uint8))
            box = np.s_[max(0, top - 3) : top + down + 3, max(0, left - 3) : left + across + 3]
            around = inpaint(channels[box], known[box])
            np.copyto(channels[box], around, where=cells[box][..., None])
        return np.ascontiguousarray(channels.reshape(height, width, count, 2).transpose(2, 0, 1, 3))

    def field(self, flow: np.ndarray, steps: float, change: np.ndarray | None = None) -> WarpField:
        """Place the movers `steps` ahead. They follow any `change` (h, w, 2) that was made to the scenery's `flow`."""
        placements = []
        for mover in self.movers:
            scale = math.exp(min(max(mover.growth * steps, math.log(MIN_SCALE)), math.log(MAX_SCALE)))
            # In perspective, what shrinks also slows down. What grows is not sped up, lest it leave too soon.
            centre = mover.centre + mover.velocity * steps / (1 - 2 * min(mover.growth + GROWTH_NOISE, 0) * steps)
            if change is not None:
                centre = _followed(centre, change)
            placements.append((scale, centre - scale * mover.centre))
        return WarpField(flow, placements)

    def draw(self, field: WarpField) -> np.ndarray:
        """Return a new picture (H, W, 3)."""
        picture = cv2.cvtColor(warp(self.scenery, field.flow), cv2.COLOR_RGBA2RGB)
        return self._add_movers(picture, self.fronts, field, None)

    def unseen(self, field: WarpField) -> np.ndarray:
        """Return bool (H, W): where `draw` shows what lay beyond the edge of the picture, or behind a mover."""
        blanks = [np.zeros_like(self.holes)] * len(self.movers)
        small = self._add_movers(warp(self.holes, field.flow, MASKED), blanks, field, MASKED)
        return resize(small, size_of(self.pixels)) > MASKED // 2

    def _add_movers(
        self, picture: np.ndarray, fronts: Sequence[np.ndarray], field: WarpField, outside: int | None
    ) -> np.ndarray:
        zoom = np.divide(size_of(picture), self.working)
        for index, cover in self.covers:
            front, box, (scale, shift) = fronts[index], self.boxes[index], field.placements[index]
            corners = ((box + (box == [(0, 0), self.working]) * [[-TAIL], [TAIL]]) * scale + shift) * zoom
            (left, top), (right, bottom) = corners.clip(0, size_of(picture)).round().astype(int)
            patch = picture[top:bottom, left:right]
            if patch.size:
                offset = shift * zoom - (left, top)
                alpha = _placed(cover, scale * zoom, offset - TAIL * scale * zoom, size_of(patch), 0)
                moved = _placed(front, (scale, scale), offset, size_of(patch), outside)
                patch[:] = cv2.blendLinear(moved, patch, alpha, 1 - alpha)
        return picture

    def _mask(self, mover: Mover) -> np.ndarray:
        """Return what a mover carries: its outline and a margin, but no part of another."""
        mask = cv2.fillConvexPoly(np.zeros_like(mover.silhouette), mover.outline, MASKED)
        mask = cv2.dilate(mask, np.ones((2 * MARGIN + 1,) * 2, np.uint8))
        for other in self.movers:
            mask[other.silhouette > mover.silhouette] = 0
        return mask

    def _fill(self, small: np.ndarray, taken: np.ndarray, mask: np.ndarray, box: np.ndarray) -> None:
        """Continue the rows of the scenery through a hole: roads, kerbs and horizons mostly run across."""
        (left, top), (right, bottom) = (box + np.array([[-CELL, -1], [CELL, 1]])).clip(0, self.working)
        region = np.s_[top:bottom, left:right]
        filling = cv2.convertScaleAbs(inpaint(small[region], taken[region] == 0, ROW_DISTANCE))
        zoom = np.divide(size_of(self.pixels), self.working)
        start, end = (np.array([(left, top), (right, bottom)]) * zoom).round().astype(int)
        patch = self.scenery[start[1] : end[1], start[0] : end[0]]
        if patch.size:
            is_hole = resize(self.holes[region] & mask[region], size_of(patch)) // MASKED
            cv2.copyTo(resize(cv2.cvtColor(filling, cv2.COLOR_RGB2RGBA), size_of(patch)), is_hole, patch)

    @staticmethod
    def _disturbed(mover: Mover, mask: np.ndarray) -> np.ndarray:
        return cv2.dilate(resize(mask, size_of(mover.cells)) | mover.cells, NEIGHBOURS) > 0


def _corners(mask: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(mask)
    return np.array([(left, top), (left + width, top + height)])


def _cover(mask: np.ndarray) -> np.ndarray:
    cover = cv2.copyMakeBorder(
        cv2.boxFilter(mask // MASKED, cv2.CV_32F, (3, 3)), TAIL, TAIL, TAIL, TAIL, cv2.BORDER_REPLICATE
    )
    ramp = np.linspace(0, 1, TAIL, dtype=np.float32)
    for side in (cover, cover[:, ::-1], cover.T, cover.T[:, ::-1]):
        side[:, :TAIL] *= ramp
    return cover


def _followed(point: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return the place, in working pixels, from which a backward `flow` in cells points at `point`."""
    place = point
    for _ in range(3):
        x, y = (place / CELL - 0.5).clip(0, np.subtract(size_of(flow), 1))
        place = point - CELL * np.array([cv2.getRectSubPix(part, (1, 1), (x, y)).item() for part in cv2.split(flow)])
    return place


def _placed(
    image: np.ndarray, scale: Sequence[float] | np.ndarray, offset: np.ndarray, size: Size, outside: int | None
) -> np.ndarray:
    """Scale an image from its top left corner and move it by `offset`, onto one of `size`."""
    placement = np.array([[scale[0], 0, offset[0] + (scale[0] - 1) / 2], [0, scale[1], offset[1] + (scale[1] - 1) / 2]])
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, placement, size, None, cv2.INTER_LINEAR, border, outside or 0)
