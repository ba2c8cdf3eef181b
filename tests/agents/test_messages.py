import base64
import struct
import zlib
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd import InputError
from genpd.agents import coding
from genpd.agents.messages import HEADER, MAX_MESSAGE_BYTES, MIN_MESSAGE_BYTES, decode_message, encode_message
from genpd.core.objects import AnnouncedObject
from tests.agents.stage import texture

MASK = cv2.ellipse(np.zeros((24, 40), np.uint8), (20, 12), (18, 9), 20, 0, 360, 255, -1)
CROP = texture(40, 24, seed=1, low=0, high=60) + np.uint8([180, 60, 0])
CAR = AnnouncedObject(2**31 + 5, "car", 0.0, (-0.05, 0.25, 0.5, 0.75), MASK, CROP, (0.5, 0, 0.625, -0.125), 0.5)


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def message_of(mask, crop=b"", time_s=0.0, box=(0, 0, 99, 99), speed=0.0, version=1):
    return sealed(HEADER.pack(b"g", version, 1, time_s, *box, *[speed] * 4, 500, 0, len(mask)) + mask + crop)


@pytest.mark.parametrize(
    ("stored", "colour"),
    [
        (
            "ZwEHAAAAAAAAAAAAKUAAEAAQADAAIAA4AAAAOAAA9AEDDABjYXIIAAgAY2D4z8AAxADQAQCdASoIAAgAAQAcJaACdLoB+AADsAD+8iJf"
            "/ILlhdcjX/xIX4kL8SF/4uYAAAD7Td/V",
            (200, 40, 40),
        ),
        ("ZwEHAAAAAAAAAAAAKUAAEAAQADAAIAA4AAAAOAAA9AEDDABjYXIIAAgAY2D4z8AAxAA1Cvbs", None),
    ],
    ids=["picture", "bare mask"],
)
def test_a_stored_message_of_version_1_still_decodes(stored, colour):
    car = decode_message(base64.b64decode(stored))
    assert (car.id, car.label, car.time_s, car.lifetime_s) == (7, "car", 12.5, 0.5)
    assert (car.box, car.velocity) == ((0.25, 0.25, 0.75, 0.5), (0.5, 0, 0.5, 0))
    assert car.mask[:, 0].tolist() == [0, 0, 255, 255, 255, 255, 0, 0]
    assert car.crop is None if colour is None else car.crop.mean((0, 1)) == pytest.approx(colour, abs=4)


@pytest.mark.parametrize("time_s", [0.05, 86_400.000001, 1_798_873_378.106881])
def test_an_object_survives_the_trip_on_any_clock(time_s):
    back = decode_message(encode_message(replace(CAR, time_s=time_s), 512))
    assert (back.id, back.label, back.time_s, back.velocity, back.lifetime_s) == (
        CAR.id,
        "car",
        time_s,
        CAR.velocity,
        0.5,
    )
    assert back.box == pytest.approx(CAR.box, abs=1e-4)
    assert np.array_equal(back.mask, MASK)
    assert np.abs(back.crop - CROP.astype(int)).mean() < 10  # so red is still red


@given(st.integers(1, 400), st.integers(1, 400), st.integers(MIN_MESSAGE_BYTES, MAX_MESSAGE_BYTES), st.booleans())
def test_even_noise_with_a_long_label_fits(height, width, max_bytes, has_crop):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    announced = replace(CAR, label="aé" * 40, mask=noise[..., 0].copy(), crop=noise if has_crop else None)
    message = encode_message(announced, max_bytes)
    assert len(message) <= max_bytes
    back = decode_message(message)
    assert announced.label.startswith(back.label)
    assert (back.crop is not None) == has_crop


def test_every_cut_and_every_changed_byte_is_refused():
    message = encode_message(CAR, 512)
    for index in range(len(message)):
        for damaged in (message[:index], message[:index] + bytes([message[index] ^ 16]) + message[index + 1 :]):
            with pytest.raises(InputError):
                decode_message(damaged)


@given(st.integers(0, 300), st.binary(min_size=1, max_size=20))
def test_damage_under_a_good_checksum_is_refused_or_draws_harmlessly(offset, noise):
    body = encode_message(CAR, 512)[:-4]
    with suppress(InputError):
        announced = decode_message(sealed(body[:offset] + noise + body[offset + len(noise) :]))
        canvas = np.zeros((50, 80, 3), np.uint8)
        announced.draw(canvas, announced.time_s + 0.1)
        assert max(announced.mask.shape) <= coding.MAX_MASK_SIDE


def test_what_would_inflate_or_cannot_be_is_refused():
    dot = coding.encode_mask(MASK, 100)
    zeros = zlib.compress(bytes(1_500_000), 9, coding.RAW_DEFLATE)
    huge = cv2.imencode(".webp", np.zeros((512, 512, 3), np.uint8), [cv2.IMWRITE_WEBP_QUALITY, 1])[1].tobytes()
    refusals = {
        "mask is 65535x65535": message_of(coding.SHAPE.pack(65535, 65535) + zeros),
        "not of the stated size": message_of(coding.SHAPE.pack(8, 8) + zeros),
        "picture is 512x512": message_of(dot, huge[coding.RIFF.size :]),
        "not WebP": message_of(dot, bytes(40)),
        "10000000 bytes": bytes(10**7),
        "not bytes": "hello",
        "format 2": message_of(dot, version=2),
    }
    for reason, message in refusals.items():
        with pytest.raises(InputError, match=reason):
            decode_message(message)
    for impossible in ({"time_s": np.nan}, {"speed": np.inf}, {"box": (9, 0, 9, 5)}):
        with pytest.raises(InputError, match="impossible"):
            decode_message(message_of(dot, **impossible))
