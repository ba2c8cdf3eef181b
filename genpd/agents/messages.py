"""The bytes that a trigger sends. A message is one packet about one object, and needs no other to be understood."""

import math
import struct
import zlib

from genpd.agents.coding import decode_crop, decode_mask, encode_crop, encode_mask
from genpd.core.errors import InputError
from genpd.core.objects import AnnouncedObject

VERSION = 1
MAGIC = b"g"
MIN_MESSAGE_BYTES, MAX_MESSAGE_BYTES = 192, 2048
MAX_LIFETIME_S = 60
MAX_LABEL_BYTES = 32
MAX_SPEED = 100  # pictures a second
MASK_SHARE = 0.25  # of a message that also has a picture
BOX_STEPS = 16384  # across the picture; a box may reach well outside it
#: Magic, version, id, capture time, box, velocity, lifetime in ms, and the lengths of the label and the mask.
HEADER = struct.Struct("<cBId4h4eHBH")
CHECKSUM = struct.Struct("<I")


def encode_message(announced: AnnouncedObject, max_bytes: int = MAX_MESSAGE_BYTES) -> bytes:
    """Code an object in at most `max_bytes`, from `MIN_MESSAGE_BYTES` to `MAX_MESSAGE_BYTES`."""
    label = announced.label.encode()[:MAX_LABEL_BYTES].decode(errors="ignore").encode()
    room = max_bytes - HEADER.size - len(label) - CHECKSUM.size
    mask = encode_mask(announced.mask, room if announced.crop is None else int(MASK_SHARE * room))
    crop = b"" if announced.crop is None else encode_crop(announced.crop, room - len(mask))
    box = [round(edge * BOX_STEPS) for edge in announced.box]
    velocity = [min(max(speed, -MAX_SPEED), MAX_SPEED) for speed in announced.velocity]
    lifetime_ms = round(1000 * announced.lifetime_s)
    header = HEADER.pack(
        MAGIC, VERSION, announced.id, announced.time_s, *box, *velocity, lifetime_ms, len(label), len(mask)
    )
    body = header + label + mask + crop
    return body + CHECKSUM.pack(zlib.crc32(body))


def decode_message(message: bytes) -> AnnouncedObject:
    """Return what a message announces.

    Raises:
        InputError: If it is not a whole, undamaged message of this version.
    """
    try:
        return _parse(message)
    except (ValueError, struct.error, zlib.error) as error:
        raise InputError(f"This is not a trigger message: {error}. Pass on each of Trigger.observe's whole.") from error


def subject_of(message: bytes) -> tuple[int, float]:
    """Return the id and the capture time in a trigger's own message, without decoding its picture."""
    _, _, track, time_s, *_ = HEADER.unpack_from(message)
    return track, time_s


def _parse(message: bytes) -> AnnouncedObject:
    if not isinstance(message, bytes | bytearray | memoryview):
        raise ValueError(f"it is {type(message).__name__}, not bytes")
    if not HEADER.size + CHECKSUM.size <= len(message) <= MAX_MESSAGE_BYTES:
        raise ValueError(f"it has {len(message)} bytes")
    body, checksum = bytes(message[: -CHECKSUM.size]), bytes(message[-CHECKSUM.size :])
    magic, version, track, time_s, *numbers, lifetime_ms, label_bytes, mask_bytes = HEADER.unpack_from(body)
    if magic != MAGIC or checksum != CHECKSUM.pack(zlib.crc32(body)):
        raise ValueError("its checksum is wrong")
    if version != VERSION:
        raise ValueError(f"it has format {version}, from another version of genpd")
    left, top, right, bottom = (edge / BOX_STEPS for edge in numbers[:4])
    velocity = tuple(numbers[4:])
    if not (left < right and top < bottom and math.isfinite(time_s) and all(abs(v) <= MAX_SPEED for v in velocity)):
        raise ValueError("its time, box or velocity is impossible")
    mask_start = HEADER.size + label_bytes
    crop_start = mask_start + mask_bytes
    return AnnouncedObject(
        id=track,
        label=body[HEADER.size : mask_start].decode(),
        time_s=time_s,
        box=(left, top, right, bottom),
        mask=decode_mask(body[mask_start:crop_start]),
        crop=decode_crop(body[crop_start:]) if body[crop_start:] else None,
        velocity=velocity,
        lifetime_s=lifetime_ms / 1000,
    )
