"""Textured parallelograms, which everything above the road is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from genpd.scenes.textures import Texture
from genpd.scenes.town import Array, lifted, right_of


class Layer(IntEnum):
    """The order of painting. Within a layer, far quads come first."""

    ON_ROAD = 0
    WALL = 1
    STANDING = 2


@dataclass(frozen=True)
class Quads:
    """A batch of N one-sided quads.

    Attributes:
        frame: (N, 3, 3) world vectors: the texture's top edge, its left edge pointing down, and the
            position of its top left corner.
        texture: (N,) `Texture` objects.
        colours: (N, 4, 3) RGB of the three inks, and RGB added wherever the texture covers.
        opacity: (N,) how much of the background is hidden; 0 only adds light.
        fade: (N,) scales the whole quad, so that far things do not pop into view.
        layer: (N,) a `Layer`.
        distance_m: (N,) decides the order within the layer.
        owner: (N,) the id of the road user that the quad is part of, or 0.
    """

    frame: Array
    texture: Array
    colours: Array
    opacity: Array
    fade: Array
    layer: Array
    distance_m: Array
    owner: Array

    @classmethod
    def of(
        cls,
        frame: Array,
        texture: Array | Texture,
        colours: Array,
        layer: Array | Layer,
        *,
        opacity: Array | float = 1.0,
        fade: Array | float = 1.0,
        distance_m: Array | float = 0.0,
        owner: Array | int = 0,
    ) -> "Quads":
        """Broadcast the fields against frames (..., 3, 3), and flatten them."""
        shape = frame.shape[:-2]

        def spread(value: object, dtype: type, *tail: int) -> Array:
            filled: Array = np.empty((*shape, *tail), dtype)
            filled[...] = value
            return filled.reshape(-1, *tail)

        return cls(
            frame.reshape(-1, 3, 3),
            spread(texture, object),
            spread(colours, float, 4, 3),
            spread(opacity, float),
            spread(fade, float),
            spread(layer, int),
            spread(distance_m, float),
            spread(owner, int),
        )

    @classmethod
    def join(cls, batches: Sequence["Quads"]) -> "Quads":
        """Concatenate batches."""
        return cls(*(np.concatenate([getattr(b, name) for b in batches]) for name in _FIELDS))

    def take(self, rows: Array) -> "Quads":
        """Return the chosen quads."""
        return Quads(*(getattr(self, name)[rows] for name in _FIELDS))


_FIELDS = [field.name for field in fields(Quads)]


def frames(across: Array, down: Array, centre: Array) -> Array:
    """Return frames (..., 3, 3) from edge vectors and centres, all (..., 3)."""
    frame = np.empty((*centre.shape[:-1], 3, 3))
    frame[..., 0, :] = across
    frame[..., 1, :] = down
    frame[..., 2, :] = centre - (across + down) / 2
    return frame


def centres_of(frame: Array) -> Array:
    """Return the centres (N, 3) of frames (N, 3, 3)."""
    return frame[:, 2] + (frame[:, 0] + frame[:, 1]) / 2


def flat_frames(centre: Array, forward: Array, width_m: Array | float, length_m: Array | float) -> Array:
    """Return frames that lie on the ground, from centres and unit forward vectors (N, 2)."""
    across = right_of(forward) * np.reshape(width_m, (-1, 1))
    return frames(lifted(across), lifted(-forward * np.reshape(length_m, (-1, 1))), lifted(centre))


def first_ink(colour: Array) -> Array:
    """Return colours (..., 4, 3) for a texture that uses one ink, of colour (..., 3)."""
    return colour[..., None, :] * np.array([[1.0], [0.0], [0.0], [0.0]])


def fade_by(distance_m: Array, reach_m: Array | float) -> Array:
    """Return 1 for near things, falling to 0 over the last fifth of `reach_m`."""
    return np.clip(5 * (1 - distance_m / reach_m), 0, 1)


BLACK = np.zeros((4, 3))
