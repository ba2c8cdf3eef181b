"""Compressing an object's mask and picture into a few hundred bytes. Neither decoder can be made to inflate."""

import struct
import zlib

import cv2
import numpy as np

MAX_MASK_SIDE = 1024
MAX_CROP_SIDE = 256
SHRINK = 0.8
#: Each quality is used if it takes no more than this share of the room. Small or dark objects get the best cheaply.
QUALITIES = ((85, 0.6), (60, 1.0), (30, 1.0))
TYPICAL_PIXELS_PER_BYTE = 12  # more than this does not fit at a useful quality, so it is not tried
RAW_DEFLATE = -15
SHAPE = struct.Struct("<HH")
RIFF = struct.Struct("<4sI4s4sI")  # WebP's container, which says nothing that the receiver does not know
VP8_SHAPE_OFFSET = 6


def encode_mask(mask: np.ndarray, max_bytes: int) -> bytes:
    """Code uint8 coverage (h, w) as a bitmap, at the finest resolution that fits."""
    scale = min(1.0, MAX_MASK_SIDE / max(mask.shape))
    if mask.min() == 255:
        mask = mask[:1, :1]
    while True:
        bits = _scaled(mask, scale) > 127
        changes = np.diff(bits, axis=0, prepend=False)  # only the outline is left
        data = SHAPE.pack(*bits.shape) + zlib.compress(np.packbits(changes, axis=1).tobytes(), 9, RAW_DEFLATE)
        if len(data) <= max_bytes or bits.size == 1:
            return data
        scale *= min(SHRINK, (max_bytes / len(data)) ** 0.5)


def decode_mask(data: bytes) -> np.ndarray:
    """Invert `encode_mask`. Raises ValueError, struct.error or zlib.error on anything else."""
    height, width = SHAPE.unpack_from(data)
    if not (0 < height <= MAX_MASK_SIDE and 0 < width <= MAX_MASK_SIDE):
        raise ValueError(f"its mask is {width}x{height}")
    row_bytes = -(-width // 8)
    packed = zlib.decompressobj(RAW_DEFLATE).decompress(data[SHAPE.size :], height * row_bytes + 1)
    if len(packed) != height * row_bytes:
        raise ValueError("its mask is not of the stated size")
    changes = np.unpackbits(np.frombuffer(packed, np.uint8).reshape(height, row_bytes), axis=1, count=width)
    return np.bitwise_xor.accumulate(changes, axis=0) * np.uint8(255)


def encode_crop(crop: np.ndarray, max_bytes: int) -> bytes:
    """Code uint8 RGB (h, w, 3) as a bare WebP frame, giving up quality and then resolution until it fits."""
    height, width = crop.shape[:2]
    scale = min(1.0, MAX_CROP_SIDE / max(height, width), (TYPICAL_PIXELS_PER_BYTE * max_bytes / height / width) ** 0.5)
    while True:
        small = cv2.cvtColor(_scaled(crop, scale), cv2.COLOR_RGB2BGR)
        for quality, share in QUALITIES:
            data = cv2.imencode(".webp", small, [cv2.IMWRITE_WEBP_QUALITY, quality])[1].tobytes()[RIFF.size :]
            if len(data) <= share * max_bytes or (small.shape[:2] == (1, 1) and share == 1):
                return data
        scale *= SHRINK


def decode_crop(data: bytes) -> np.ndarray:
    """Invert `encode_crop`. Raises ValueError or struct.error on anything else."""
    width, height = SHAPE.unpack_from(data, VP8_SHAPE_OFFSET)
    if max(width, height) > MAX_CROP_SIDE:
        raise ValueError(f"its picture is {width}x{height}")
    file = RIFF.pack(b"RIFF", RIFF.size - 8 + len(data), b"WEBP", b"VP8 ", len(data)) + data
    crop = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB)
    if crop is None:
        raise ValueError("its picture is not WebP")
    return crop


def _scaled(image: np.ndarray, scale: float) -> np.ndarray:
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
