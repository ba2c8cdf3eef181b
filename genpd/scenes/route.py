"""Where the camera's vehicle, and the one it follows, are at any time.

One lap of a dozen blocks is planned, with its turns, lane changes and stops. Laps repeat, each
starting where the last ended, so the drive climbs the grid like a staircase through new streets.
"""

import numpy as np

from genpd.scenes.town import Array, Town, right_of

_LEGS = 12
_LONGEST_STRAIGHT = 4
_PATH_STEP_M = 0.25
_TICK_S = 0.02
_CORNER_SMOOTHING_M = 6.0
_LANE_CHANGE_M = 36.0
_JERK_WINDOW_S = 1.4
_LEAD_GAP_M = 8.0
_BUMPER_M = 2.5


class Route:
    """A drive through a town, in plan coordinates."""

    def __init__(self, town: Town) -> None:
        rng = town.rng("route")
        self.has_lead = bool(rng.random() < 0.5)
        self._headway_s = rng.uniform(0.8, 1.8)
        corners, junctions, headings = _plan_lap(town, rng)
        self._path_m, self._points = _round_corners(corners)
        self._heading = np.arctan2(*np.gradient(self._points, axis=0).T)
        self._lap_shift = self._points[-1] - self._points[0]

        stop_back_m = town.stop_line_m + _BUMPER_M + self.has_lead * _LEAD_GAP_M
        stop_share = 0.55 - town.cruise_mps / 65
        stopping = rng.random(_LEGS) < stop_share
        stopping[rng.integers(2, _LEGS)] = True
        stopping[0] = False  # Too close to the lap's start to brake for.
        lines = (junctions - stop_back_m * headings)[stopping]
        stops = [int(np.abs(self._points - line).sum(axis=1).argmin()) for line in lines]
        self._travelled_m = self._timetable(town, rng, stops)
        self._ticks_s = np.arange(len(self._travelled_m)) * _TICK_S
        self._start_s = rng.uniform(0, self._ticks_s[-1])

    def distance_m(self, t_s: Array) -> Array:
        """Return the distance driven at each time."""
        laps, within_s = np.divmod(t_s + self._start_s, self._ticks_s[-1])
        return laps * self._path_m[-1] + np.interp(within_s, self._ticks_s, self._travelled_m)

    def lead_distance_m(self, t_s: Array) -> Array:
        """Return the same for the leading vehicle, which does everything a little earlier."""
        headway_s = self._headway_s * (1 + 0.45 * np.sin(0.21 * t_s + self._start_s))
        return self.distance_m(t_s + headway_s) + _LEAD_GAP_M

    def place(self, distance_m: Array) -> tuple[Array, Array]:
        """Return plan points and unit directions, both (N, 2), at distances along the route."""
        laps, within_m = np.divmod(distance_m, self._path_m[-1])
        x, z, heading = (np.interp(within_m, self._path_m, values) for values in (*self._points.T, self._heading))
        points = np.stack([x, z], axis=-1) + laps[..., None] * self._lap_shift
        return points, np.stack([np.sin(heading), np.cos(heading)], axis=-1)

    def occupied(self, t_s: Array) -> Array:
        """Return plan points (K, ..., 2) that others must keep clear of at times (...)."""
        distances = [self.distance_m(t_s) + 1.0]
        if self.has_lead:
            distances.append(self.lead_distance_m(t_s))
        return self.place(np.stack(distances))[0]

    def _timetable(self, town: Town, rng: np.random.Generator, stops: list[int]) -> Array:
        """Return the distance along the lap at every tick."""
        path_m = self._path_m
        wishes = town.cruise_mps * rng.uniform(0.65, 1.15, 2 * _LEGS)
        limit_sq = np.interp(path_m, np.linspace(0, path_m[-1], len(wishes)), wishes) ** 2
        curvature = np.abs(np.gradient(self._heading, path_m)) + 1e-6
        limit_sq = np.minimum(limit_sq, rng.uniform(1.6, 2.8) / curvature)
        limit_sq[stops] = 0.0
        gain, loss = 2 * rng.uniform(1.2, 2.4) * path_m, 2 * rng.uniform(1.8, 3.0) * path_m
        for _ in range(2):  # The second pass makes the lap end at the speed that it starts at.
            limit_sq = np.minimum.accumulate(limit_sq - gain) + gain
            limit_sq = np.minimum.accumulate((limit_sq + loss)[::-1])[::-1] - loss
            limit_sq[[0, -1]] = limit_sq[[0, -1]].min()
        speed = np.sqrt(np.maximum(limit_sq, 0))
        arrival_s = np.append(0, np.cumsum(2 * np.diff(path_m) / (speed[1:] + speed[:-1])))
        for stop in sorted(stops, reverse=True):
            wait_s = _JERK_WINDOW_S + rng.uniform(1.5, 5.0)
            arrival_s = np.concatenate([arrival_s[: stop + 1], arrival_s[stop:] + wait_s])
            path_m = np.concatenate([path_m[: stop + 1], path_m[stop:]])
        ticks_s = np.linspace(0, arrival_s[-1], round(arrival_s[-1] / _TICK_S))
        window = np.hanning(2 * round(_JERK_WINDOW_S / _TICK_S / 2) + 1)
        return _smoothed(np.interp(ticks_s, arrival_s, path_m), window)


def _plan_lap(town: Town, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return the lap's polyline, and each junction on it with the direction of approach."""
    sideways = np.array([rng.choice([-1.0, 1.0]), 0.0])
    onward = np.array([0.0, 1.0])
    headings, straight = [onward, onward], 2
    for _ in range(_LEGS - 3):
        turns = straight >= _LONGEST_STRAIGHT or rng.random() < 0.62 - town.cruise_mps / 45
        headings.append(onward + sideways - headings[-1] if turns else headings[-1])
        straight = 1 if turns else straight + 1
    headings += [onward, onward]
    junctions = np.cumsum(headings[:_LEGS], axis=0) * town.pitch_m

    offset_m = first_offset_m = 0.5 * town.lane_m
    corners = [junctions[0] - 0.5 * town.pitch_m * onward + offset_m * right_of(onward)]
    for leg, junction in enumerate(junctions):
        before, after = headings[leg], headings[leg + 1]
        turn = float(right_of(before) @ after)
        lane = rng.integers(town.lanes) if turn == 0 else (town.lanes - 1) * (turn > 0)
        wanted_m = (lane + 0.5) * town.lane_m + rng.uniform(-0.2, 0.2)
        if leg in (0, _LEGS - 1):
            wanted_m = first_offset_m
        if leg > 0:
            middle = junction - 0.55 * town.pitch_m * before
            half_change = _LANE_CHANGE_M / 2 * max(0.7, town.cruise_mps / 14) * before
            corners.append(middle - half_change + offset_m * right_of(before))
            corners.append(middle + half_change + wanted_m * right_of(before))
        offset_m = wanted_m
        corners.append(junction + offset_m * (right_of(before) + abs(turn) * right_of(after)))
    corners.append(corners[0] + junctions[-1])
    return np.array(corners), junctions, np.array(headings[:_LEGS])


def _round_corners(corners: Array) -> tuple[Array, Array]:
    """Smooth a polyline into a drivable path; return distances (N,) and points (N, 2)."""
    corner_m = _lengths(corners)
    samples_m = np.linspace(0, corner_m[-1], round(corner_m[-1] / _PATH_STEP_M))
    spread = round(_CORNER_SMOOTHING_M / _PATH_STEP_M)
    window = np.exp(-0.5 * np.linspace(-4, 4, 8 * spread + 1) ** 2)
    columns = [_smoothed(np.interp(samples_m, corner_m, axis), window) for axis in corners.T]
    points = np.array(columns).T
    return _lengths(points), points


def _lengths(points: Array) -> Array:
    return np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))


def _smoothed(values: Array, window: Array) -> Array:
    """Smooth one lap of values, which the laps before and after continue."""
    half, gain = len(window) // 2, values[-1] - values[0]
    padded = np.concatenate([values[-half - 1 : -1] - gain, values, values[1 : half + 1] + gain])
    return np.convolve(padded, window / window.sum(), mode="valid")
