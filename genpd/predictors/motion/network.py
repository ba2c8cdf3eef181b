"""warpnet's network. It outputs weights for measured motion rather than pixels, so it suits any size and speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from genpd.predictors.motion.cues import EVIDENCE, VELOCITIES, Cues
from genpd.predictors.motion.layers import ShakeFilter, UNet, at_half_size, zeroed
from genpd.predictors.motion.transport import coordinates, follow, sample, splat

STARTING_MIX = (0.45, 0.35, 0.0, 0.1, 0.0, 0.0, 0.1, 0.0, 0.0)  # of `Cues.velocities`, before any training
FEATURES, CARRIED = 8, 2  # channels handed from the planner to the painter: in place, and riding on objects
SLOW_CELLS = 0.03  # per step; keeps ratios of speeds finite
STILL_CELLS, NEARBY_CELLS = 0.01, 17  # where nothing nearby moves this fast, the picture keeps its tones
CHANGE_PER_STEP = 1 / 8
MAX_PRIORITY = 5.0
MAX_FADE = 0.6  # an operator must see an uncertain object, though erasing it would lower the error


class Plan(NamedTuple):
    """How a batch of tracks goes on, for all future times. Fields are (B, C, h, w); motion points back, in cells.

    Attributes:
        streaming: A velocity that stays in place, and its change per step.
        travelling: A velocity that each cell takes along, and its change per step.
        priority: Which cell is in front where travelling cells collide.
        shake: (B, 2, K + 1): whole-image displacement after 0 to K steps.
        shaken: How much of that each cell follows; a bonnet follows none.
        features: What else the planner tells the painter.
        lively: 0 where the scene around a cell is still, up to 1.
        speed: (B, 1, 1, 1): the mean measured speed.
        layers: As in `Cues`.
    """

    streaming: Tensor
    travelling: Tensor
    priority: Tensor
    shake: Tensor
    shaken: Tensor
    features: Tensor
    lively: Tensor
    speed: Tensor
    layers: Tensor


class Strokes(NamedTuple):
    """How to draw each of N future frames from the newest one, per cell.

    Attributes:
        flow: (N, 2, h, w): where to read the newest frame, in cells.
        strength: (N, 1, h, w): what to multiply the warped picture by; less than 1 where its place is uncertain.
        wash: (N, C, h, w): the coarse picture to add to that, with 1 for white.
    """

    flow: Tensor
    strength: Tensor
    wash: Tensor


class MotionNetwork(nn.Module):
    """A planner that runs once per track, and a small painter that runs once per future frame."""

    def __init__(self) -> None:
        super().__init__()
        self.planner = UNet(2 * VELOCITIES + EVIDENCE + 6, widths=(48, 64, 96), outputs=24)
        self.mixes = zeroed(nn.Conv2d(24, 4 * (VELOCITIES + 2), 1))
        self.roles = nn.Conv2d(24, 2 + FEATURES + CARRIED, 1)
        self.shake = ShakeFilter()
        self.painter = at_half_size(FEATURES + CARRIED + 12, width=32, outputs=9)

    def plan(self, cues: Cues) -> Plan:
        velocities = cues.velocities
        newest = velocities[:, 0]
        local_speed = newest.abs().sum(1, keepdim=True)
        speed = local_speed.mean((2, 3), keepdim=True)
        unit = speed + SLOW_CELLS
        disagreement = (velocities[:, 1:] - newest[:, None]).flatten(1, 2) * (4 / (local_speed + unit))
        place = coordinates(newest) / newest.new_tensor(newest.shape[:1:-1])[:, None, None] * 2 - 1
        inputs = [
            _compressed(newest / unit),
            _compressed(disagreement),
            cues.evidence,
            (local_speed + SLOW_CELLS).log() / 2,
            unit.log().expand_as(local_speed) / 2,
            ((cues.shake[..., 1:].abs().mean(-1) + 0.003).log() / 2 + 1)[..., None, None].expand_as(newest),
            place.expand_as(newest),
        ]
        hidden = self.planner(torch.cat(inputs, 1))
        mixes = self.mixes(hidden).float().contiguous().unflatten(1, (4, -1))
        priority, shaken, features = self.roles(hidden).float().contiguous().split([1, 1, FEATURES + CARRIED], 1)
        shaken = torch.sigmoid(shaken + 2)
        drift, shake = self.shake(cues.shake)

        start = (velocities * newest.new_tensor(STARTING_MIX)[:, None, None, None]).sum(1)
        options = [start / 2, *(velocities[:, 1:] - newest[:, None]).unbind(1)]
        fields = mixes[:, :, VELOCITIES:] * (speed[:, None] / 4)
        for weight, option in zip(mixes.unbind(2), options, strict=False):
            fields = torch.addcmul(fields, weight[:, :, None], option[:, None])
        start = start + shaken * drift[..., None, None]
        streaming, travelling = (
            torch.cat([start + now, change * CHANGE_PER_STEP], 1)
            for now, change in (fields.unbind(1)[i : i + 2] for i in (0, 2))
        )
        priority = (MAX_PRIORITY * torch.tanh((priority + (local_speed / unit).log1p()) / 2)).exp()
        return Plan(streaming, travelling, priority, shake, shaken, features, _lively(local_speed), speed, cues.layers)

    def paint(self, plan: Plan, steps: Tensor) -> Strokes:
        """Decide the frames that lie `steps` (B, S) ahead, in the order of `steps.flatten()`."""
        plan = Plan(*(part[:, None].expand(-1, steps.shape[1], *part.shape[1:]).flatten(0, 1) for part in plan))
        ahead = steps.reshape(-1, 1, 1, 1)
        streamed = follow(plan.streaming, ahead)
        path = ahead * torch.addcmul(plan.travelling[:, :2], plan.travelling[:, 2:], ahead / 2)
        cargo = torch.cat([path, plan.features[:, FEATURES:], torch.ones_like(plan.priority)], 1) * plan.priority
        arrived, carried, weight = splat(cargo, -path).split([2, CARRIED, 1], 1)
        share = 1 / (weight + 0.01)
        detour = (arrived - streamed * weight) * share

        reach = plan.speed * ahead
        unit = reach + SLOW_CELLS
        distance = streamed.abs().sum(1, keepdim=True)
        source = coordinates(streamed) + streamed
        beyond = torch.maximum(-source, source - (source.new_tensor(source.shape[:1:-1]) - 1)[:, None, None])
        inputs = [
            plan.features[:, : FEATURES // 2],
            sample(plan.features[:, FEATURES // 2 : FEATURES], streamed.detach()),
            carried * share,
            _compressed(
                torch.cat([streamed / unit, 2 * detour / (distance + unit), detour, beyond.relu()], 1).detach()
            ),
            (torch.cat([weight, distance, unit.expand_as(weight)], 1).detach() + 0.05).log() / 3,
            (ahead / 4 - 1).clamp(max=1.5).expand_as(weight),
        ]
        outputs = self.painter(torch.cat(inputs, 1)).float().contiguous()
        travels, gain, nudge, tones = outputs.split([1, 1, 2, 5], 1)
        flow = torch.addcmul(streamed, detour, torch.sigmoid(2 * travels - 1)) * (1 + gain / 4) + nudge * (reach / 4)
        flow = flow + plan.shaken * ShakeFilter.after(plan.shake, steps.flatten())[..., None, None]

        active = plan.lively * ahead.clamp(max=1)
        return Strokes(flow, *_toning(plan.layers, flow.detach(), tones, ahead, active))


def _lively(speed: Tensor) -> Tensor:
    for window in ((1, NEARBY_CELLS), (NEARBY_CELLS, 1)):
        speed = functional.avg_pool2d(speed, window, 1, [side // 2 for side in window], count_include_pad=False)
    return (speed / STILL_CELLS - 1).clamp(0, 1)


def _toning(layers: Tensor, flow: Tensor, tones: Tensor, ahead: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
    """Return the strength and the wash: the coarse corrections that a warp cannot make."""
    picture, lighting, _, drift = sample(layers.flatten(1, 2), flow).unflatten(1, layers.shape[1:3]).unbind(1)
    fade, haze, settles, light_stays, drifts = torch.sigmoid(2 * tones - 2).split(1, 1)
    fade = MAX_FADE * fade
    backdrop = picture + MAX_FADE * (picture.lerp(lighting, haze).lerp(layers[:, 2], settles) - picture)
    wash = backdrop - (1 - fade) * picture + light_stays * (layers[:, 1] - lighting) + drifts * ahead * drift
    return 1 - fade * active, wash * active


def _compressed(values: Tensor) -> Tensor:
    """Tame outliers, keeping small values and signs."""
    return values * (1 + values.abs()).rsqrt()
