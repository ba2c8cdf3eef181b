"""warpnet's network. It outputs weights for measured motion rather than pixels, so it suits any size and speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from genpd.predictors.motion.cues import EVIDENCE, VELOCITIES, Cues
from genpd.predictors.motion.layers import CALM_CELLS, ShakeFilter, UNet, at_half_size, zeroed
from genpd.predictors.motion.transport import coordinates, follow, sample, splat

STARTING_MIX = (0.45, 0.35, 0.0, 0.1, 0.0, 0.0, 0.1, 0.0, 0.0)  # of `Cues.velocities`, before any training
FEATURES, CARRIED = 8, 2  # channels handed from the planner to the painter: in place, and riding on objects
PAINTER_OUTPUTS = {  # and their channels
    "travels": 1,  # take the travelling flow rather than the streaming one
    "gain": 1,  # lengthen the flow
    "nudge": 2,  # add to it
    "fade": 1,  # weaken detail finer than a cell
    "haze": 1,  # weaken coarser detail
    "settles": 1,  # lean towards what this place has looked like through the track
    "light_stays": 1,  # leave lighting with the camera, as headlights and vignetting do
    "drifts": 1,  # continue the change in exposure
}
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
        self.painter = at_half_size(FEATURES + CARRIED + 12, width=32, outputs=sum(PAINTER_OUTPUTS.values()))

    def use_bfloat16(self) -> None:
        """Halve the convolutions' precision, to that which they were trained in. Geometry stays in float32."""
        for part in (self.planner, self.mixes, self.roles, self.painter):
            part.bfloat16()

    def plan(self, cues: Cues) -> Plan:
        local_speed = cues.velocities[:, 0].abs().sum(1, keepdim=True)
        speed = local_speed.mean((2, 3), keepdim=True)
        hidden = self.planner(_planner_inputs(cues, local_speed, speed).to(self.mixes.weight.dtype))
        mixes = self.mixes(hidden).float().contiguous().unflatten(1, (4, -1))
        priority, shaken, features = self.roles(hidden).float().contiguous().split([1, 1, FEATURES + CARRIED], 1)
        shaken = torch.sigmoid(shaken + 2)
        drift, shake = self.shake(cues.shake)

        measured = (cues.velocities * speed.new_tensor(STARTING_MIX)[:, None, None, None]).sum(1)
        corrections = mixes[:, :, VELOCITIES:] * (speed[:, None] / 4)
        options = [measured / 2, *(cues.velocities[:, 1:] - cues.velocities[:, :1]).unbind(1)]
        for weight, option in zip(mixes[:, :, :VELOCITIES].unbind(2), options, strict=True):
            corrections = torch.addcmul(corrections, weight[:, :, None], option[:, None])
        steady = measured + shaken * drift[..., None, None]
        streaming, travelling = (
            torch.cat([steady + pair[:, 0], pair[:, 1] * CHANGE_PER_STEP], 1) for pair in corrections.split(2, 1)
        )
        faster = (local_speed / (speed + SLOW_CELLS)).log1p()  # what moves faster is usually nearer
        priority = (MAX_PRIORITY * torch.tanh((priority + faster) / 2)).exp()
        return Plan(streaming, travelling, priority, shake, shaken, features, _lively(local_speed), speed, cues.layers)

    def paint(self, plan: Plan, steps: Tensor, fading: float = 1.0) -> Strokes:
        """Decide the frames `steps` (B, S) ahead, in the order of `steps.flatten()`. `fading` scales all fading."""
        plan = Plan(*(part[:, None].expand(-1, steps.shape[1], *part.shape[1:]).flatten(0, 1) for part in plan))
        ahead = steps.reshape(-1, 1, 1, 1)
        streamed = follow(plan.streaming, ahead)
        travel = _travel(plan, ahead, streamed)
        inputs = _painter_inputs(plan, ahead, streamed.detach(), travel).to(self.mixes.weight.dtype)
        outputs = self.painter(inputs).float().contiguous()
        travels, gain, nudge, *tones = outputs.split(list(PAINTER_OUTPUTS.values()), 1)
        flow = torch.addcmul(streamed, travel.detour, torch.sigmoid(2 * travels - 1))
        flow = flow * (1 + gain / 4) + nudge * (plan.speed * ahead / 4)
        flow = flow + plan.shaken * ShakeFilter.after(plan.shake, steps.flatten())[..., None, None]
        return Strokes(flow, *_toning(plan, flow.detach(), torch.cat(tones, 1), ahead, fading))


class _Travel(NamedTuple):
    """What arrives at each future cell: its flow less the streamed one, its features, and its total priority."""

    detour: Tensor
    features: Tensor
    weight: Tensor


def _travel(plan: Plan, ahead: Tensor, streamed: Tensor) -> _Travel:
    path = ahead * torch.addcmul(plan.travelling[:, :2], plan.travelling[:, 2:], ahead / 2)
    cargo = torch.cat([path, plan.features[:, FEATURES:], torch.ones_like(plan.priority)], 1) * plan.priority
    paths, features, weight = splat(cargo, -path).split([2, CARRIED, 1], 1)
    share = 1 / (weight + 0.01)  # where nothing arrives, there is no detour
    return _Travel((paths - streamed * weight) * share, features * share, weight)


def _planner_inputs(cues: Cues, local_speed: Tensor, speed: Tensor) -> Tensor:
    """Bring the cues to a size of about 1. Motion is given relative to the track's own speed."""
    newest, unit = cues.velocities[:, 0], speed + SLOW_CELLS
    disagreement = (cues.velocities[:, 1:] - newest[:, None]).flatten(1, 2) * (4 / (local_speed + unit))
    unrest = (cues.shake[..., 1:].abs().mean(-1) + CALM_CELLS).log() / 2 + 1
    place = coordinates(newest) / newest.new_tensor(newest.shape[:1:-1])[:, None, None] * 2 - 1
    inputs = [
        _compressed(newest / unit),
        _compressed(disagreement),
        cues.evidence,
        (local_speed + SLOW_CELLS).log() / 2,
        unit.log().expand_as(local_speed) / 2,
        unrest[..., None, None].expand_as(newest),
        place.expand_as(newest),
    ]
    return torch.cat(inputs, 1)


def _painter_inputs(plan: Plan, ahead: Tensor, streamed: Tensor, travel: _Travel) -> Tensor:
    unit = (plan.speed * ahead + SLOW_CELLS).expand_as(travel.weight)
    distance = streamed.abs().sum(1, keepdim=True)
    source = coordinates(streamed) + streamed
    beyond_edge = torch.maximum(-source, source - (source.new_tensor(source.shape[:1:-1]) - 1)[:, None, None]).relu()
    motion = torch.cat([streamed / unit, 2 * travel.detour / (distance + unit), travel.detour, beyond_edge], 1)
    inputs = [
        plan.features[:, : FEATURES // 2],
        sample(plan.features[:, FEATURES // 2 : FEATURES], streamed),
        travel.features,
        _compressed(motion.detach()),
        (torch.cat([travel.weight, distance, unit], 1).detach() + 0.05).log() / 3,
        (ahead / 4 - 1).clamp(max=1.5).expand_as(unit),
    ]
    return torch.cat(inputs, 1)


def _lively(speed: Tensor) -> Tensor:
    for window in ((1, NEARBY_CELLS), (NEARBY_CELLS, 1)):
        speed = functional.avg_pool2d(speed, window, 1, [side // 2 for side in window], count_include_pad=False)
    return (speed / STILL_CELLS - 1).clamp(0, 1)


def _toning(plan: Plan, flow: Tensor, tones: Tensor, ahead: Tensor, fading: float) -> tuple[Tensor, Tensor]:
    """Return the strength and the wash: the coarse corrections that a warp cannot make."""
    layers, active = plan.layers, plan.lively * ahead.clamp(max=1)
    picture, lighting, _, drift = sample(layers.flatten(1, 2), flow).unflatten(1, layers.shape[1:3]).unbind(1)
    fade, haze, settles, light_stays, drifts = torch.sigmoid(2 * tones - 2).split(1, 1)
    fade = MAX_FADE * fading * fade
    backdrop = picture + MAX_FADE * fading * (picture.lerp(lighting, haze).lerp(layers[:, 2], settles) - picture)
    wash = backdrop - (1 - fade) * picture + light_stays * (layers[:, 1] - lighting) + drifts * ahead * drift
    return 1 - fade * active, wash * active


def _compressed(values: Tensor) -> Tensor:
    """Tame outliers, keeping small values and signs."""
    return values * (1 + values.abs()).rsqrt()
