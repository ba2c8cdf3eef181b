"""Paints quads from far to near, each with one perspective warp of a prefiltered texture."""

import cv2
import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.light import Light
from genpd.scenes.quads import Layer, Quads, centres_of
from genpd.scenes.sight import Sight
from genpd.scenes.textures import BORDER, reduced
from genpd.scenes.town import Array

_NEAR_M = 0.3
_TEXELS_PER_PIXEL = 1.45
_SMALLEST_AREA_PX = 0.6
_OUTLINE_PX = 1.4
_STRIP_DEPTH_RATIO = 1.3
_NARROWEST_STRIP_PX = 12
_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
# The corners as (u, v, 1), a little outside the quad to take in a magnified texture's border.
_CORNERS = np.array([[-0.012, 1.012, 1.012, -0.012], [-0.012, -0.012, 1.012, 1.012], [1, 1, 1, 1]])
_NEXT_CORNER = [1, 2, 3, 0]


def homographies(frame: Array, camera: Camera) -> Array:
    """Return matrices (N, 3, 3) that take a quad's (u, v, 1) to (column, row, 1) times depth."""
    relative = frame.copy()
    relative[:, 2] -= camera.eye
    return (relative.reshape(-1, 3) @ camera.projection.T).reshape(-1, 3, 3).transpose(0, 2, 1)


def paint(canvas: Array, quads: Quads, sight: Sight, light: Light, shown: Array | None, only: Array | None) -> None:
    """Paint quads onto a canvas.

    Args:
        canvas: float32 (H, W, 4), RGB from 0 to 255 and a spare channel. Changed in place.
        quads: What to paint.
        sight: The camera, and what its walls hide.
        light: Gives the haze.
        shown: If given, an (H, W) map that receives the index of the quad seen at each pixel.
        only: If given, boxes (M, 4) outside which the canvas may be left unfinished.
    """
    to_pixels = homographies(quads.frame, sight.camera)
    rows = np.lexsort((-quads.distance_m, quads.layer))
    rows = rows[(quads.fade[rows] > 0) & (np.linalg.det(to_pixels[rows]) > 1e-6)]
    boxes, depth_m, keep = _bounds(to_pixels[rows], sight.camera.size)
    if only is not None:
        spans = np.minimum(boxes[:, None, 2:], only[:, 2:]) - np.maximum(boxes[:, None, :2], only[:, :2])
        keep &= (spans.min(axis=2) > 0).any(axis=1)
    rows, boxes, depth_m = rows[keep], boxes[keep], depth_m[keep]
    if not len(rows):
        return
    quads, to_quad = quads.take(rows), np.linalg.inv(to_pixels[rows])
    blocked = (quads.layer == Layer.STANDING) & sight.is_blocked(boxes[:, 0], boxes[:, 2], depth_m)
    solid = quads.opacity * quads.fade > 0.5
    mixes, keeps = _colour_matrices(quads, light, sight.camera)

    quad, boxes = _strips(to_quad, boxes, quads.frame)
    textures = quads.texture[quad]
    sizes, warps = _sampling(to_quad[quad], boxes, np.array([t.size for t in textures]))
    for index, texture, size, warp, (left, top, right, bottom) in zip(
        quad.tolist(), textures, sizes.tolist(), warps, boxes.tolist(), strict=True
    ):
        texels = reduced(texture, *size)
        inks = cv2.warpPerspective(texels, warp, (right - left, bottom - top), flags=_WARP)
        inks = inks.astype(np.float32)
        if blocked[index]:
            inks *= sight.openness(left, right, depth_m[index])[:, None]
        patch = canvas[top:bottom, left:right]
        patch *= cv2.transform(inks, keeps[index])
        patch += cv2.transform(inks, mixes[index])
        if shown is not None and solid[index]:
            shown[top:bottom, left:right][inks[..., 3] > 127] = rows[index]


def _bounds(to_pixels: Array, size: tuple[int, int]) -> tuple[Array, Array, Array]:
    """Return boxes (left, top, right, bottom), least depths, and which quads are worth painting."""
    corners = (to_pixels @ _CORNERS).transpose(2, 1, 0)
    depth = corners[:, 2]
    # A corner behind the camera slides along each of its two edges to the near plane.
    start = np.concatenate([corners, corners[_NEXT_CORNER]])
    end = np.concatenate([corners[_NEXT_CORNER], corners])
    slide = np.maximum(_NEAR_M - start[:, 2], 0) / np.maximum(end[:, 2] - start[:, 2], 1e-9)
    points = start + np.minimum(slide, 1)[:, None] * (end - start)
    pixels = points[:, :2] / np.maximum(points[:, 2:], _NEAR_M / 2)
    pixels = np.where(points[:, 2:] > 0.99 * _NEAR_M, pixels, np.nan)
    low, high = np.fmin.reduce(pixels), np.fmax.reduce(pixels)
    box = np.nan_to_num(np.concatenate([low - _OUTLINE_PX, high + _OUTLINE_PX]))
    boxes = np.clip(np.ceil(box.T), 0, size * 2).astype(int)
    large = (high - low).prod(axis=0) > _SMALLEST_AREA_PX
    keep = large & (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return boxes, np.maximum(depth.min(axis=0), _NEAR_M), keep


def _strips(to_quad: Array, boxes: Array, frame: Array) -> tuple[Array, Array]:
    """Cut the boxes of receding upright quads into strips, each narrow enough for one filter size.

    Returns:
        The quad that each strip belongs to, and the strips' boxes.
    """
    left, top, right, bottom = boxes.T
    base = to_quad[:, 2, 1] * (top + bottom) / 2 + to_quad[:, 2, 2]
    first, last = (np.maximum(to_quad[:, 2, 0] * x + base, 1e-3) for x in (left, right))
    growth = np.log(last / first) + 1e-9
    upright = np.abs(frame[:, 1, ::2]).sum(axis=1) < 1e-6
    wanted = np.ceil(np.abs(growth) / np.log(_STRIP_DEPTH_RATIO)) * upright
    counts = np.maximum(np.minimum(wanted, (right - left) // _NARROWEST_STRIP_PX), 1).astype(int)

    quad = np.repeat(np.arange(len(boxes)), counts)
    step = np.arange(len(quad)) - (np.cumsum(counts) - counts)[quad]
    shares = np.expm1(growth[quad] * (step + np.array([[0], [1]])) / counts[quad])
    x = np.rint(left[quad] + (right - left)[quad] * shares / np.expm1(growth[quad]))
    strips = boxes[quad]
    strips[:, ::2] = x.T
    cut = counts[quad] > 1
    matrices = to_quad[quad[cut]]
    top_edge, bottom_edge = (matrices[:, 1] - v * matrices[:, 2] for v in _CORNERS[1, 1:3])
    tops, bottoms = (-(e[:, 0] * x[:, cut] + e[:, 2]) / e[:, 1] for e in (top_edge, bottom_edge))
    strips[cut, 1] = np.maximum(strips[cut, 1], tops.min(axis=0) - _OUTLINE_PX)
    strips[cut, 3] = np.minimum(strips[cut, 3], bottoms.max(axis=0) + _OUTLINE_PX + 1)
    keep = (strips[:, 2] > strips[:, 0]) & (strips[:, 3] > strips[:, 1])
    return quad[keep], strips[keep]


def _sampling(to_quad: Array, boxes: Array, full_sizes: Array) -> tuple[Array, Array]:
    """Return the texture size that suits each box, and the warp from its pixels to those texels."""
    centre = np.ones((len(boxes), 3, 1))
    centre[:, :2, 0] = (boxes[:, :2] + boxes[:, 2:] - 1) / 2
    at_centre = to_quad @ centre
    nearness = np.maximum(at_centre[:, 2:], 1e-4)
    uv = np.clip(at_centre[:, :2] / nearness, 0, 1)
    gradient = (to_quad[:, :2, :2] - uv * to_quad[:, 2:, :2]) / nearness
    wanted = _TEXELS_PER_PIXEL / (np.hypot(gradient[..., 0], gradient[..., 1]) + 1e-9)
    # Half-octave steps: few enough sizes to cache, close enough that a change does not show.
    sizes = np.clip(np.rint(2 ** (np.rint(2 * np.log2(wanted)) / 2)), 1, full_sizes)

    warps = to_quad.copy()
    warps[:, :2] = to_quad[:, :2] * sizes[..., None] + (BORDER - 0.5) * to_quad[:, 2:]
    warps[..., 2] += warps[..., 0] * boxes[:, :1] + warps[..., 1] * boxes[:, 1:2]
    return sizes.astype(int), warps


def _colour_matrices(quads: Quads, light: Light, camera: Camera) -> tuple[Array, Array]:
    """Return matrices from inks to the colour added, and to the share of the background kept."""
    haze = light.haze(np.hypot(*(centres_of(quads.frame) - camera.eye)[:, ::2].T))
    colours = quads.colours * (1 - haze)[:, None, None]
    colours[:, 3] += (haze * quads.opacity)[:, None] * light.horizon
    mixes = np.zeros((len(haze), 4, 5), np.float32)
    mixes[:, :3, :4] = colours.transpose(0, 2, 1) * quads.fade[:, None, None]
    keeps = np.zeros_like(mixes)
    keeps[..., 3] = (quads.opacity * quads.fade / -255)[:, None]
    keeps[..., 4] = 1
    return mixes, keeps
