"""A flat world with a painted line, and a car to drive on it. It shares no code with genpd's scenes or geometry."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

TEXELS_PER_M, TILE = 12, 512
BONNET_COLOUR = (40, 60, 140)


@cache
def textures():
    rng = np.random.default_rng(0)

    def noise(height, width, sigmas):
        spectrum = np.fft.fft2(rng.normal(size=(height, width)))
        squared = np.fft.fftfreq(height)[:, None] ** 2 + np.fft.fftfreq(width) ** 2
        layers = [np.fft.ifft2(spectrum * np.exp(-2 * (np.pi * sigma) ** 2 * squared)).real for sigma in sigmas]
        return sum(layer / layer.std() for layer in layers).astype(np.float32)

    return noise(TILE, TILE, (2, 7, 20)), noise(128, 1024, (1.5, 5))


@dataclass
class World:
    focal_px: float = 170
    height_m: float = 1.6
    tilt_rad: float = 0.03
    ahead_m: float = 0.0
    roughness: float = 12
    bends: tuple = ((3.0, 30.0), (0.4, 11.0))  # the line's amplitudes, and its wavelengths over 2 pi, in metres
    has_bonnet: bool = False
    size: tuple = (256, 160)

    def line_y(self, x):
        return sum(amplitude * (1 - np.cos(x / length)) for amplitude, length in self.bends)

    def rays(self, columns, rows, pitch_rad=0.0):
        """Return ahead, left and down, in the car's frame."""
        left, down = (self.size[0] - 1) / 2 - columns, rows - (self.size[1] - 1) / 2
        cos, sin = math.cos(self.tilt_rad + pitch_rad), math.sin(self.tilt_rad + pitch_rad)
        return self.focal_px * cos - down * sin, left, self.focal_px * sin + down * cos

    def render(self, x, y, heading, pitch_rad=0.0):
        columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in self.size))
        ahead, left, down = self.rays(columns, rows, pitch_rad)
        reach = self.height_m / np.maximum(down, 0.5)
        cos, sin = math.cos(heading), math.sin(heading)
        far_m = ahead * reach
        ground_x = float(x) + (far_m + self.ahead_m) * cos - left * reach * sin
        ground_y = float(y) + (far_m + self.ahead_m) * sin + left * reach * cos
        tarmac, hills = textures()
        grain = cv2.remap(tarmac, ground_x * TEXELS_PER_M, ground_y * TEXELS_PER_M, 1, borderMode=cv2.BORDER_WRAP)
        bearing = (heading + np.arctan2(left, ahead)) * (1024 / math.tau)
        skyline = cv2.remap(hills, bearing, down / np.hypot(ahead, left) * 163, 1, borderMode=cv2.BORDER_WRAP)
        grey = np.where(down > 0.5, 90 + self.roughness * grain / (1 + (far_m / 20) ** 2), 160 + 20 * skyline)
        paint = np.clip((0.12 - np.abs(ground_y - self.line_y(ground_x))) / reach + 0.5, 0, 1) * (far_m < 70)
        image = grey[..., None] * (1 - paint[..., None]) + paint[..., None] * np.float32([255, 230, 0])
        if self.has_bonnet:
            image[rows > self.size[1] * (0.85 + 0.3 * (columns / self.size[0] - 0.5) ** 2)] = BONNET_COLOUR
        return image.clip(0, 255).astype(np.uint8)

    def bearing_of_line(self, image, distance_m):
        """Return the angle, to the left, at which a picture shows the line at a distance; None if it does not."""
        below = math.atan2(self.height_m, distance_m) - self.tilt_rad
        row = round((self.size[1] - 1) / 2 + self.focal_px * math.tan(below))
        yellow = np.maximum(0, image[row, :, 0].astype(int) - image[row, :, 2] - 30)
        if not yellow.any():
            return None
        ahead, left, _ = self.rays(yellow @ np.arange(len(yellow)) / yellow.sum(), row)
        return math.atan2(left, ahead)


@dataclass
class Car:
    speed_mps: float = 10.0
    wheelbase_m: float = 2.7
    lag_s: float = 0.1
    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0
    tyre_rad: float = 0.0

    @property
    def yaw_rate_rps(self):
        return self.speed_mps * math.tan(self.tyre_rad) / self.wheelbase_m

    def advance(self, steering_rad, seconds, acceleration_mps2=0.0):
        self.tyre_rad += (steering_rad - self.tyre_rad) * (1 - math.exp(-seconds / self.lag_s))
        self.speed_mps = max(0.0, self.speed_mps + acceleration_mps2 * seconds)
        middle = self.heading + self.yaw_rate_rps * seconds / 2
        self.x += self.speed_mps * math.cos(middle) * seconds
        self.y += self.speed_mps * math.sin(middle) * seconds
        self.heading += self.yaw_rate_rps * seconds


@dataclass
class Driver:
    """Steers towards where the picture shows the line, after a reaction time."""

    look_m: float = 9.0
    reaction_frames: int = 2
    wishes: deque = field(default_factory=deque)

    def steer(self, world, car, image):
        bearing = None if image is None else world.bearing_of_line(image, self.look_m)
        last = self.wishes[-1] if self.wishes else 0.0
        self.wishes.append(
            last if bearing is None else math.atan(2 * car.wheelbase_m * math.sin(bearing) / self.look_m)
        )
        return self.wishes.popleft() if len(self.wishes) > self.reaction_frames else 0.0


def drive(
    display,
    world,
    car,
    driver,
    delay_s,
    seconds,
    fps=15,
    signals=("speed_mps", "yaw_rate_rps", "steering"),
):
    """Drive in closed loop, with telemetry as late as the video. Returns the offset from the line at each frame."""
    in_flight, offsets_m, rng = deque(), [], np.random.default_rng(0)
    for index in range(round(seconds * fps)):
        now = index / fps
        true = world.render(car.x, car.y, car.heading)
        measured = {
            "speed_mps": car.speed_mps + rng.normal(0, 0.05),
            "yaw_rate_rps": car.yaw_rate_rps + rng.normal(0.01, 0.003),
        }
        in_flight.append((now, true, {name: value for name, value in measured.items() if name in signals}))
        while in_flight and in_flight[0][0] <= now - delay_s + 1e-6:
            captured_at, frame, measured = in_flight.popleft()
            display.push_signals(captured_at, **measured)
            display.push(frame, captured_at)
        display.wait()
        steering_rad = driver.steer(world, car, display.render(now).image)
        if "steering" in signals:
            display.push_signals(now, steering=math.degrees(steering_rad) * 15)
        for _ in range(4):
            car.advance(steering_rad, 1 / fps / 4)
        offsets_m.append(car.y - world.line_y(car.x))
    return np.array(offsets_m)
